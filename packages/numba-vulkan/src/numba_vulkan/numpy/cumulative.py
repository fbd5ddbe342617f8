"""Running sums and products."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import delivered, one_axis
from numba_vulkan.numpy.array import asarray, empty_array, ndarray
from numba_vulkan.numpy.elementwise import where
from numba_vulkan.numpy.ufunc_methods import accumulate

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "nancumprod", "nancumsum"]


def cumsum(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """The running sum along an axis, or of the flattened array."""
    return accumulate(np.add, *one_axis(asarray(a), axis), dtype, out)


def cumprod(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """The running product along an axis, or of the flattened array."""
    return accumulate(np.multiply, *one_axis(asarray(a), axis), dtype, out)


def nancumsum(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """`cumsum`, with NaN taken as 0."""
    return cumsum(_nan_as(asarray(a), 0), axis, dtype, out)


def nancumprod(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """`cumprod`, with NaN taken as 1."""
    return cumprod(_nan_as(asarray(a), 1), axis, dtype, out)


def _nan_as(a: ndarray, value: int) -> ndarray:
    return a if a.dtype.kind in "bium" else where(ufuncs.isnan(a), value, a)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
    include_initial: bool = False,
) -> ndarray:
    """The running sum along an axis, which with `include_initial` starts at 0."""
    return _cumulative(np.add, asarray(x), axis, dtype, out, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
    include_initial: bool = False,
) -> ndarray:
    """The running product along an axis, which with `include_initial` starts at 1."""
    return _cumulative(np.multiply, asarray(x), axis, dtype, out, include_initial)


def _cumulative(
    ufunc: np.ufunc,
    x: ndarray,
    axis: int | None,
    dtype: DTypeLike | None,
    out: ndarray | None,
    include_initial: bool,
) -> ndarray:
    if axis is None and x.ndim > 1:
        raise ValueError("for arrays which have more than one dimension, `axis` is required")
    x, axis = one_axis(x, axis)
    if not include_initial:
        return accumulate(ufunc, x, axis, dtype, out)
    # The totals are computed as if straight into `out`, whose dtype takes part in promotion.
    room = None if out is None else empty_array(x.shape, out.dtype, device=x.device)
    totals = accumulate(ufunc, x, axis, dtype, room)
    shape = tuple(n + (k == axis) for k, n in enumerate(x.shape))
    result, before = empty_array(shape, totals.dtype, device=x.device), (slice(None),) * axis
    result[*before, :1], result[*before, 1:] = ufunc.identity, totals
    return delivered(result, out, "unsafe")
