"""The functions at the top of CuPy that NumPy lacks, or has with other arguments."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from numba_vulkan import numpy as xp
from numba_vulkan.device.devices import Which, get_device
from numba_vulkan.numpy import ndarray
from numba_vulkan.numpy.lib.array_utils import byte_bounds

__all__ = [
    "array",
    "asanyarray",
    "asarray",
    "byte_bounds",
    "clear_memo",
    "complex_",
    "float_",
    "fuse",
    "get_array_module",
    "memoize",
    "show_config",
]

float_, complex_ = np.float64, np.complex128
_memos: list[Any] = []


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    blocking: bool = False,
    copy: bool | None = None,
    device: Which = None,
) -> ndarray:
    """An array on the current device. A host array may be changed as soon as this returns."""
    return xp.asarray(a, dtype, order, device=get_device(device), copy=copy)


asanyarray = asarray


def array(
    obj: Any,
    dtype: DTypeLike | None = None,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    *,
    blocking: bool = False,
) -> ndarray:
    """A new array on the current device. With ``copy=False`` it is new only where it must be."""
    return xp.array(obj, dtype, copy=copy or None, order=order, ndmin=ndmin, device=get_device())


def get_array_module(*args: object) -> ModuleType:
    """This module if any of the arguments is one of its arrays, and otherwise NumPy."""
    on_device = any(isinstance(arg, ndarray) for arg in args)
    return sys.modules["numba_vulkan.cupy"] if on_device else np


def fuse(function: Callable[..., Any] | None = None, *, kernel_name: str | None = None) -> Any:
    """Leaves the function as it is, since every expression fuses."""
    return fuse if function is None else function


def memoize(for_each_device: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function keep its results until `clear_memo`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        kept = functools.cache(lambda device, /, *args, **kwargs: function(*args, **kwargs))
        _memos.append(kept)

        @functools.wraps(function)
        def remembering(*args: Any, **kwargs: Any) -> Any:
            return kept(get_device() if for_each_device else None, *args, **kwargs)

        return remembering

    return decorate


def clear_memo() -> None:
    for kept in _memos:
        kept.cache_clear()


def show_config() -> None:
    device = get_device()
    print(f"numba-vulkan stands in for CuPy, on {device.name} ({device.identity['driver']}).")
