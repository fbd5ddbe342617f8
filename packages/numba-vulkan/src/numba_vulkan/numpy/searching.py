"""Where an array is not zero, and where values belong among sorted ones."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.algorithms.binning import search
from numba_vulkan.algorithms.masks import selected
from numba_vulkan.numpy import elementwise
from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import asarray, empty_array, ndarray, stream_of, unwrap, wrap
from numba_vulkan.numpy.joining import concatenate
from numba_vulkan.numpy.selections import unraveled
from numba_vulkan.numpy.sorting import argsort
from numba_vulkan.numpy.tallies import tally_of

__all__ = ["argwhere", "digitize", "flatnonzero", "nonzero", "searchsorted", "where"]


def flatnonzero(a: ArrayLike) -> ndarray:
    """The indices at which the flattened array is not zero. It waits, to learn how many."""
    mask = asarray(a).astype(bool, copy=False)
    return wrap(selected(None, tally_of(mask), stream_of(mask)))


def nonzero(a: ArrayLike) -> tuple[ndarray, ...]:
    """For each axis, the indices of the elements that are not zero. It waits."""
    a = asarray(a)
    if not a.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use atleast_1d first.")
    return unraveled(flatnonzero(a), a.shape)


def argwhere(a: ArrayLike) -> ndarray:
    """A row of indices for each element that is not zero."""
    a = asarray(a)
    columns = nonzero(a if a.ndim else a.reshape(1))
    result = empty_array((columns[0].size, a.ndim), np.int64, device=a.device)
    for axis in range(a.ndim):
        result[:, axis] = columns[axis]
    return result


def where(condition: ArrayLike, x: Any = None, y: Any = None, /) -> Any:
    """``where(condition, x, y)`` picks from `x` or `y`. With a condition alone it is `nonzero`."""
    if x is not None and y is not None:
        return elementwise.where(condition, x, y)
    if x is not None or y is not None:
        raise ValueError("either both or neither of x and y should be given")
    return nonzero(condition)


def run_starts(a: ndarray, equal_nan: bool = False) -> ndarray:
    """Whether each entry along the first axis differs from the one before it."""
    differs = a[1:] != a[:-1]
    if equal_nan and a.dtype.kind not in "biu":
        differs = differs & (a[:-1] == a[:-1])  # In a sorted array, only NaN follows NaN.
    starts = empty_array(a.shape[:1], bool, device=a.device)
    starts[:1], starts[1:] = True, differs.any(axis=1) if a.ndim > 1 else differs
    return starts


def run_stops(starts: ndarray, end: int) -> ndarray:
    """For runs that start at these indices, where each stops."""
    stops = empty_array(starts.shape, np.int64, device=starts.device)
    stops[:-1], stops[-1:] = starts[1:], end
    return stops


def searchsorted(
    a: ArrayLike,
    v: ArrayLike,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> ndarray:
    """The indices at which `v` could go into the sorted `a` and leave it sorted."""
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    a, v = together(a, v)
    if a.ndim != 1:
        raise ValueError(f"the sorted array must have one axis, not {a.ndim}")
    if sorter is not None:
        sorter = asarray(sorter, device=a.device)
        if sorter.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        if sorter.shape != a.shape:
            raise ValueError("sorter.size must equal a.size")
        a = a[sorter]
    dtype = np.promote_types(a.dtype, v.dtype)
    a, v = a.astype(dtype, copy=False), v.astype(dtype, copy=False)
    if dtype.kind not in "biuf":
        a, v = _ranks(a, v, side)
    return wrap(search(unwrap(a), unwrap(v), side == "right", stream_of(a)))


def _ranks(a: ndarray, v: ndarray, side: str) -> tuple[ndarray, ndarray]:
    """The places of both in one stable sort, in which `v` stands on its side of equal values."""
    if side == "left":
        ranks = argsort(argsort(concatenate([v.reshape(-1), a])))
        return ranks[v.size :], ranks[: v.size].reshape(v.shape)
    ranks = argsort(argsort(concatenate([a, v.reshape(-1)])))
    return ranks[: a.size], ranks[a.size :].reshape(v.shape)


def digitize(x: ArrayLike, bins: Any, right: bool = False) -> ndarray:
    """The bin that each value falls in, for edges that rise or fall. It waits to see which."""
    x, bins = together(x, bins)
    if "c" in (x.dtype.kind, bins.dtype.kind):
        raise TypeError("x and bins may not be complex")
    if bins.ndim != 1:
        raise ValueError(f"bins must have one axis, not {bins.ndim}")
    side: Literal["left", "right"] = "left" if right else "right"
    if not (bins[1:] < bins[:-1]).any():
        return searchsorted(bins, x, side)
    if (bins[1:] > bins[:-1]).any():
        raise ValueError("bins must be monotonically increasing or decreasing")
    return bins.size - searchsorted(bins[::-1], x, side)
