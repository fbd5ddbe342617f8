"""The arguments of one ufunc call: where they live, and which signature takes them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_vulkan.algorithms.elementwise import assign
from numba_vulkan.algorithms.elementwise.expressions import Number
from numba_vulkan.arrays import DeviceArray, layout, to_device
from numba_vulkan.arrays.array import unchecked
from numba_vulkan.arrays.interop.views import foreign_array, is_masked
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.streams import Stream, StreamLike, current_stream, stream_on

Array = DeviceArray | np.ndarray
#: Python's numbers stay as they are until a signature is chosen, since they take the type of the
#: arrays beside them.
Operand = Array | bool | int | float | complex
#: An array of the kind that the caller passed, or a NumPy scalar.
Result = object
PYTHON_NUMBERS = (bool, int, float, complex)


def is_modern(value: object) -> bool:
    """Whether it is an array of `numba_vulkan.numpy`, which lies above this layer."""
    return hasattr(type(value), "_as_argument")


def operand(value: Any) -> Operand:
    return value if type(value) in PYTHON_NUMBERS else _array(value)


def _array(value: Any) -> Array:
    if isinstance(value, DeviceArray):
        return value
    if is_masked(value):
        raise TypeError("a masked array cannot go to the device: pass its filled() values")
    foreign = foreign_array(value)
    return np.asarray(value) if foreign is None else foreign


def shape_of(value: Operand) -> Shape:
    return getattr(value, "shape", ())


def dtype_of(value: Operand) -> np.dtype:
    dtype = value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_number(value: Operand) -> bool:
    return not isinstance(value, DeviceArray) and not shape_of(value)


def choose(
    name: str, candidates: Sequence[Sequence[np.dtype]], values: Sequence[Operand], lossy: bool
) -> int:
    """The position of the first candidate among those that need the mildest conversions.

    With `lossy`, host arrays may as a last resort be narrowed within their kind.
    """
    ranks = [max(_rank(v, d, lossy) for v, d in zip(values, c, strict=False)) for c in candidates]
    if min(ranks) < _REFUSED:
        return ranks.index(min(ranks))
    given = ", ".join(str(dtype_of(value)) for value in values)
    known = " or ".join(f"({', '.join(map(str, c[: len(values)]))})" for c in candidates)
    raise TypeError(
        f"{name} takes {known}, and ({given}) does not convert safely. Add a signature, or "
        "convert the arguments first; a device array does not support .astype(), but "
        "np.positive(array, dtype=..., casting='unsafe') converts it on the device."
    )


_EXACT, _NUMBER, _SAFE, _LOSSY, _REFUSED = range(5)


def _rank(value: Operand, wanted: np.dtype, lossy: bool) -> int:
    given = dtype_of(value)
    if given == wanted:
        return _EXACT
    whole = given.kind in "iu" or type(value) is int
    if whole and wanted.kind in "iu":
        if is_number(value):
            fits = np.iinfo(wanted).min <= int(value) <= np.iinfo(wanted).max  # type: ignore[arg-type]
            return _NUMBER if fits else _REFUSED
    elif not shape_of(value) and (whole or given.kind in "bfc"):
        return (
            _NUMBER if np.can_cast(np.int64 if whole else given, wanted, "same_kind") else _REFUSED
        )
    if np.can_cast(given, wanted):
        return _SAFE
    on_host = not isinstance(value, DeviceArray)
    return _LOSSY if lossy and on_host and np.can_cast(given, wanted, "same_kind") else _REFUSED


class Call:
    """Brings one call's operands to the device, and its results to where the caller expects them.

    New results are device arrays if any input is one, and otherwise NumPy's.
    """

    def __init__(
        self, inputs: Sequence[Any], outs: Sequence[Any], stream: StreamLike, where: Any = True
    ) -> None:
        for out in outs:
            shared = out is None or isinstance(out, np.ndarray) or foreign_array(out) is not None
            if not shared:
                raise TypeError(f"an output must be an array, not {type(out).__name__}")
        self.inputs = [operand(value) for value in inputs]
        self.outs = [None if out is None else _array(out) for out in outs]
        self.where = None if where is True else operand(where)
        self._given = outs
        self._modern = next(filter(is_modern, inputs), None)
        self._on_device = any(isinstance(value, DeviceArray) for value in self.inputs)
        values = (*self.inputs, self.where, *self.outs)
        resident = [value for value in values if isinstance(value, DeviceArray)]
        #: What new arrays take as their own stream.
        self._bound = stream or (resident[0].stream if resident else 0)
        self.stream: Stream = stream_on(resident[0].device if resident else None, self._bound)
        if not self._bound and any(map(is_modern, (*inputs, *outs))):
            self.stream = current_stream(self.stream.device)
        for array in resident:
            if array.device is not self.stream.device:
                raise ValueError(
                    f"an operand is on {array.device}, and the call runs on another device, "
                    f"{self.stream.device}. Copy it there with to_device."
                )
        self._results: list[DeviceArray] = []

    def upload(self, value: Operand, dtype: np.dtype | None = None) -> DeviceArray:
        """`value` on the device. It takes `dtype` only if it comes from the host."""
        if isinstance(value, DeviceArray):
            return value
        host = np.asarray(value, dtype_of(value) if dtype is None else dtype)
        default = self.stream is self.stream.device.default_stream and not self._bound
        return to_device(host, 0 if default else self.stream, device=self.stream.device)

    def converted(self, value: Operand, dtype: np.dtype) -> DeviceArray:
        """`value` on the device, in `dtype`."""
        array = self.upload(value, dtype)
        if array.dtype == dtype:
            return array
        assign(copy := self.allocate(array.shape, dtype), array, self.stream)
        return copy

    def input(self, value: Operand, dtype: np.dtype | None) -> DeviceArray | Number:
        """`value` as an expression takes it: a number, or an array on the device."""
        if not isinstance(value, Array):
            return value if dtype is None or dtype.kind not in "SUV" else self.upload(value, dtype)
        if isinstance(value, np.ndarray) and not value.ndim and value.dtype.kind not in "SUV":
            return np.asarray(value, dtype)[()]
        array = self.upload(value, dtype)
        if array.dtype.kind == "V" and not getattr(array._kind.type, "aligned", True):
            return array.copy(stream=self.stream)
        return array

    def allocate(self, shape: Shape, dtype: np.dtype, order: str = "C") -> DeviceArray:
        storage = Storage.allocate(self.stream.device, math.prod(shape) * dtype.itemsize)
        strides = layout.packed_strides(shape, dtype.itemsize, order)
        return unchecked(storage, storage.address, shape, strides, dtype, self._bound)

    def output(self, index: int, shape: Shape, dtype: np.dtype, order: str = "C") -> DeviceArray:
        """The device array to write for an output. They must be asked for in order."""
        if (out := self.outs[index]) is None:
            return self.adopt(self.allocate(shape, dtype, order))
        if out.shape != shape:
            raise ValueError(f"the output has shape {out.shape}, but the result has {shape}")
        if not is_writable(out):
            raise ValueError("the output array is read-only")
        if isinstance(out, DeviceArray) and out.size and layout.may_overlap_itself(out):
            raise ValueError(
                "the output array is broadcast, so several of its elements are one. Use its copy()."
            )
        self._results.append(self.upload(out))
        return self._results[-1]

    def adopt(self, array: DeviceArray) -> DeviceArray:
        """Take a new array as the next result."""
        array.stream = self._bound
        self._results.append(array)
        return array

    def download(self, array: DeviceArray) -> np.ndarray:
        host = array.copy_to_host(stream=self.stream)
        if self._bound:
            self.stream.synchronize()
        return host

    def delivered(self, lone_on_host: bool = False) -> list[Result]:
        """The results. With `lone_on_host`, a `DeviceArray` without axes becomes a NumPy scalar."""
        found: list[Result] = []
        for array, given in zip(self._results, self._given, strict=True):
            if isinstance(given, np.ndarray):
                given[...] = self.download(array)
            if given is not None:
                found.append(given)
            elif self._modern is not None:
                found.append(self._modern._over(array))
            elif self._on_device and (array.shape or not lone_on_host):
                found.append(array)
            else:
                found.append(self.download(array)[()])
        return found

    def results(self) -> Result | tuple[Result, ...]:
        """One result, or a tuple of several."""
        found = self.delivered()
        return found[0] if len(found) == 1 else tuple(found)


def is_writable(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.writeable
    return array._is_writable()


def given_outputs(positional: Sequence[Any], out: Any, count: int) -> tuple[Any, ...]:
    """The `count` outputs of a call, with None for each that is to be allocated."""
    if positional and out is not None:
        raise ValueError("cannot specify argument 'out' as both positional and keyword")
    outs = tuple(positional) or (out if isinstance(out, tuple) else () if out is None else (out,))
    if len(outs) not in (0, count):
        raise ValueError(f"expected {count} output arrays, got {len(outs)}")
    return outs or (None,) * count
