"""The methods of ``ndarray`` that are functions of the namespace, and how NumPy finds those."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Mapping
from types import GenericAlias, ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np

from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.numpy import services
from numba_vulkan.numpy.absent import explanation
from numba_vulkan.numpy.inspection import VERSIONS

if TYPE_CHECKING:
    import os
    from typing import IO

    from numpy.typing import ArrayLike

    from numba_vulkan.numpy.array import ndarray
    from numba_vulkan.numpy.index_tricks import flatiter


def _function(name: str) -> Callable[..., ndarray]:
    def method(self: ndarray, /, *args: object, **kwargs: object) -> ndarray:
        return getattr(services.namespace.value, name)(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"``{name}`` of this array."
    return method


def _in_place(name: str) -> Callable[..., None]:
    function = _function(name)

    def method(self: ndarray, /, *args: object, **kwargs: object) -> None:
        self[...] = function(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"``{name}`` this array in place."
    return method


@functools.cache
def _counterpart(function: Callable[..., object]) -> Callable[..., object]:
    """Our function at the place where NumPy has this one."""
    name = f"{function.__module__}.{function.__name__}"
    try:
        return operator.attrgetter(name.partition(".")[2])(services.namespace.value)
    except AttributeError:
        raise TypeError(explanation(name)) from None


class Methods:
    all = _function("all")
    any = _function("any")
    argmax = _function("argmax")
    argmin = _function("argmin")
    argpartition = _function("argpartition")
    argsort = _function("argsort")
    choose = _function("choose")
    clip = _function("clip")
    cumprod = _function("cumprod")
    cumsum = _function("cumsum")
    diagonal = _function("diagonal")
    dot = _function("dot")
    max = _function("max")
    mean = _function("mean")
    min = _function("min")
    nonzero = cast("Callable[..., tuple[ndarray, ...]]", _function("nonzero"))
    prod = _function("prod")
    put = _function("put")
    repeat = _function("repeat")
    round = _function("round")
    searchsorted = _function("searchsorted")
    squeeze = _function("squeeze")
    std = _function("std")
    sum = _function("sum")
    swapaxes = _function("swapaxes")
    take = _function("take")
    trace = _function("trace")
    var = _function("var")
    partition = _in_place("partition")
    sort = _in_place("sort")

    @property
    def _array(self) -> ndarray:
        return cast("ndarray", self)

    def conj(self) -> ndarray:
        a = self._array
        return services.namespace.value.conj(a) if a.dtype.kind == "c" else a

    conjugate = conj

    def compress(
        self, condition: ArrayLike, axis: int | None = None, out: ndarray | None = None
    ) -> ndarray:
        return services.namespace.value.compress(condition, self, axis, out)

    @property
    def flat(self) -> flatiter:
        return services.namespace.value.flatiter(self)

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        self.flat[:] = values

    def setflags(self, write: bool | None = None) -> None:
        if write is not None:
            self._array.flags.writeable = write

    def byteswap(self, inplace: bool = False) -> ndarray:
        a = self._array
        width = a.real.itemsize
        swapped = a.ravel().view(np.uint8).reshape(-1, width)[:, ::-1].flatten().view(a.dtype)
        if inplace:
            a[...] = swapped.reshape(a.shape)
        return a if inplace else swapped.reshape(a.shape)

    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    def tofile(self, fid: str | os.PathLike | IO, sep: str = "", format: str = "%s") -> None:
        self._array.get().tofile(fid, sep, format)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in VERSIONS:
            raise ValueError(f"Version {api_version!r} of the array API standard is not supported.")
        return services.namespace.value

    def __array_function__(
        self,
        func: Callable[..., object],
        types: Collection[type],
        args: tuple[object, ...],
        kwargs: Mapping[str, object],
    ) -> object:
        if not all(issubclass(kind, Methods | DeviceArray) or kind is np.ndarray for kind in types):
            return NotImplemented
        if not func.__module__.startswith("numpy"):
            return NotImplemented
        return _counterpart(func)(*args, **kwargs)
