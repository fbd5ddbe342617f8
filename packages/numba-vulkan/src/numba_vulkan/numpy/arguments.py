"""The arguments that NumPy's functions have in common: operands, axes, shapes and ``out``."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike

from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.base.bfloat import is_bfloat16
from numba_vulkan.device.devices import Device
from numba_vulkan.numpy.array import asarray, asnumpy, ndarray
from numba_vulkan.numpy.results import output

Axes: TypeAlias = int | tuple[int, ...] | None
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


T = TypeVar("T")
RESIDENT = (ndarray, DeviceArray)


def device_among(*values: object) -> Device | None:
    return next((value.device for value in values if isinstance(value, RESIDENT)), None)


def unmoved(value: ArrayLike) -> ndarray | np.ndarray:
    """An array on the side where the value is, so that checking it moves nothing."""
    return asarray(value) if isinstance(value, RESIDENT) else np.asarray(value)


def together(*values: ArrayLike) -> list[ndarray]:
    """The values as arrays. Those from the host go to the device that holds the others."""
    device = device_among(*values)
    return [v if isinstance(v, ndarray) else asarray(v, device=device) for v in values]


def operands(*values: ArrayLike) -> list[ndarray]:
    """As `together`, but Python's numbers take the type of the arrays that they meet."""
    arrays = iter(together(*(value for value in values if not _is_weak(value))))
    mixed = [value if _is_weak(value) else next(arrays) for value in values]
    dtype = np.result_type(*(v.dtype if isinstance(v, ndarray) else v for v in mixed))
    device = device_among(*mixed)
    return [v if isinstance(v, ndarray) else asarray(v, dtype, device=device) for v in mixed]


def _is_weak(value: object) -> bool:
    return type(value) in (int, float, complex)


def setting(value: object) -> np.ndarray:
    """An argument that the host must read, such as a width or a list of quantiles."""
    return asnumpy(value) if isinstance(value, RESIDENT) else np.asarray(value)


def on_host(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Call a function of NumPy's, with a download in place of each argument on a device."""

    def downloaded(value: object) -> object:
        return value.get() if isinstance(value, ndarray) else value

    return function(*map(downloaded, args), **{key: downloaded(v) for key, v in kwargs.items()})


def as_axes(axis: Axes, ndim: int) -> tuple[int, ...]:
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def one_axis(a: ndarray, axis: int | None, scalars: bool = True) -> tuple[ndarray, int]:
    """The array and its axis, from 0 up. It is flattened for None, or if it is a 0-d one."""
    a = a.ravel() if a.ndim != 1 and (axis is None or (scalars and not a.ndim)) else a
    return a, normalize_axis_index(0 if axis is None else axis, a.ndim)


def count_along(a: ndarray, axis: Axes) -> int:
    """How many elements a reduction over these axes takes for each result."""
    return math.prod(a.shape[k] for k in as_axes(axis, a.ndim))


def along(axis: int, start: int | None, stop: int | None = None) -> tuple[slice, ...]:
    """The key that slices one axis, which must not be negative."""
    return (slice(None),) * axis + (slice(start, stop),)


def lined_up(vector: ndarray, axis: int, ndim: int) -> ndarray:
    """A vector as a view that broadcasts along `axis` of an array."""
    return vector.reshape((vector.size,) + (1,) * (ndim - axis - 1))


def inexact(dtype: np.dtype) -> np.dtype:
    """The floats in which such numbers are averaged, solved for or transformed."""
    refuse_times(dtype)
    if is_bfloat16(dtype):
        return np.dtype(np.float32)
    return dtype if dtype.kind in "fc" else np.dtype(np.float64)


def refuse_times(dtype: np.dtype) -> None:
    """As floats they would lose their unit, and "not a time" would count as a number."""
    if dtype.kind in "mM":
        raise TypeError(
            f"on a device this function takes numbers, not {dtype}. Count in a unit first, as in "
            "(a - a.min()) / np.timedelta64(1, 's')."
        )


def delivered(result: ndarray, out: ndarray | None, casting: str = "same_kind") -> ndarray:
    """`result`, or `out` with the result in it."""
    if out is None:
        return result
    target = output(out)
    if target.shape != result.shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {result.shape}")
    check_cast(result.dtype, target.dtype, casting)
    target[...] = result
    return out


def check_cast(source: np.dtype, target: np.dtype, casting: str) -> None:
    if not np.can_cast(source, target, casting):  # type: ignore[arg-type]
        raise TypeError(
            f"Cannot cast array data from {source!r} to {target!r} according to the rule "
            f"{casting!r}"
        )
