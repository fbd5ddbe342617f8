"""Numerical ranges and grids. They are expressions of an index, so they fuse with their uses."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.arrays.layout import as_shape
from numba_vulkan.device.devices import Which
from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import (
    ShapeLike,
    device_among,
    inexact,
    operands,
    setting,
    together,
)
from numba_vulkan.numpy.array import asarray, empty_array, ndarray
from numba_vulkan.numpy.elementwise import indices_along, where
from numba_vulkan.numpy.shapes import broadcast_arrays, moveaxis

__all__ = ["arange", "fromfunction", "geomspace", "indices", "linspace", "logspace", "meshgrid"]


def arange(
    start: float | ndarray | None = None,
    stop: float | ndarray | None = None,
    step: float | ndarray | None = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Which = None,
) -> ndarray:
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    if stop is None:
        start, stop = 0, start
    if dtype is None and type(start) is type(stop) is type(step) is int and (start, step) == (0, 1):
        return indices_along((max(stop, 0),), 0, np.int64, device)
    device = device_among(start, stop, step) if device is None else device
    given = [setting(v) for v in (0 if start is None else start, stop, 1 if step is None else step)]
    dtype = np.result_type(np.intp, *given) if dtype is None else np.dtype(dtype)
    first, end, stride = (value.item() for value in given)
    count = _count(first, end, stride)
    head = np.array([first, first + stride][:count], dtype)
    if count <= 2:
        return asarray(head, device=device)
    if dtype.kind == "b":
        raise TypeError(
            "arange() is only supported for booleans when the result has at most length 2."
        )
    # As in NumPy, the step is the distance of the first two elements after rounding.
    head = head.astype(np.float32) if dtype == np.float16 else head
    index = indices_along((count,), 0, head.dtype, device)
    return (index * np.subtract(head[1], head[0]) + head[0]).astype(dtype, copy=False)


def _count(first: float, end: float, stride: float) -> int:
    if all(isinstance(value, int) for value in (first, end, stride)):
        return max(0, -int((first - end) // stride))
    steps = (end - first) / stride
    if not math.isfinite(steps):
        raise ValueError("arange: cannot compute length")
    if steps == 0:  # The quotient may have underflowed.
        return int(first != end and (end > first) == (stride > 0))
    return max(0, math.ceil(steps))


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Which = None,
) -> ndarray | tuple[ndarray, ndarray | float]:
    samples, step = _spaced(start, stop, num, endpoint, device)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        samples = ufuncs.floor(samples)
    samples = _finished(samples, dtype, axis)
    return (samples, step) if retstep else samples


def _spaced(
    start: ArrayLike, stop: ArrayLike, num: int, endpoint: bool, device: Which = None
) -> tuple[ndarray, ndarray | float]:
    """Even samples along a new first axis, and the step between them."""
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    if np.isscalar(start) and np.isscalar(stop):
        dtype = inexact(np.result_type(start, stop))
        first, last = dtype.type(start), dtype.type(stop)
    else:
        ends = operands(start, stop)
        dtype = inexact(np.result_type(*(end.dtype for end in ends)))
        device = device_among(*ends) if device is None else device
        first, last = (asarray(end, dtype, device=device) for end in ends)
    span, gaps = last - first, num - 1 if endpoint else num
    index = indices_along((num, *span.shape), 0, np.int64, device)
    if gaps <= 0:
        return where(index == 0, first, last), math.nan
    step = span / gaps
    samples = index.astype(dtype) * step + first
    return where(index == gaps, last, samples), step


def _finished(samples: ndarray, dtype: DTypeLike | None, axis: int) -> ndarray:
    samples = samples if dtype is None else samples.astype(dtype, copy=False)
    return moveaxis(samples, 0, axis) if axis else samples


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> ndarray:
    if not np.isscalar(base):
        start, stop, base = broadcast_arrays(start, stop, base)
    return _finished(ufuncs.power(base, _spaced(start, stop, num, endpoint)[0]), dtype, axis)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> ndarray:
    first, last = together(start, stop)
    if ((first == 0) | (last == 0)).any():
        raise ValueError("Geometric sequence cannot include zero")
    wide = np.result_type(first.dtype, last.dtype, np.dtype(dtype), 1.0)
    first, last = first.astype(wide), last.astype(wide)
    # Turned so that it starts on the positive real axis, where the logarithm is real.
    turn = ufuncs.sign(first)
    powers = _spaced(ufuncs.log10(first / turn), ufuncs.log10(last / turn), num, endpoint)[0]
    index = indices_along(powers.shape, 0, np.int64, powers.device)
    samples = where(index == (num - 1 if endpoint else num), last, 10.0**powers * turn)
    return _finished(where(index == 0, first, samples), dtype, axis)


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[ndarray, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grids = tuple(
        x.reshape([x.size if k == axis else 1 for k in range(len(xi))])
        for x, axis in zip(together(*xi), axes, strict=True)
    )
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


def indices(
    dimensions: ShapeLike, dtype: DTypeLike = int, sparse: bool = False
) -> ndarray | tuple[ndarray, ...]:
    shape = as_shape(dimensions)
    if sparse:
        return meshgrid(*(arange(n, dtype=dtype) for n in shape), sparse=True, indexing="ij")
    result = empty_array((len(shape), *shape), np.dtype(dtype))
    for axis in range(len(shape)):
        result[axis] = indices_along(shape, axis, result.dtype)
    return result


def fromfunction(
    function: Callable[..., ndarray],
    shape: ShapeLike,
    *,
    dtype: DTypeLike = float,
    **kwargs: object,
) -> ndarray:
    shape = as_shape(shape)
    return function(
        *(indices_along(shape, k, np.dtype(dtype)) for k in range(len(shape))), **kwargs
    )
