"""Distinct values, and arrays as sets. All but `isin` wait, to learn the result's size."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.numpy.arguments import one_axis, together
from numba_vulkan.numpy.array import asarray, empty_array, ndarray
from numba_vulkan.numpy.cumulative import cumsum
from numba_vulkan.numpy.elementwise import full, indices_along
from numba_vulkan.numpy.indexing import take
from numba_vulkan.numpy.joining import concatenate
from numba_vulkan.numpy.searching import flatnonzero, run_starts, run_stops, searchsorted
from numba_vulkan.numpy.sorting import argsort, lexsort, sort

__all__ = [
    "intersect1d",
    "isin",
    "setdiff1d",
    "setxor1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


class UniqueAllResult(NamedTuple):
    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    values: ndarray
    inverse_indices: ndarray


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct values, or slices along `axis`, in order.

    On request also where each first occurs, which one each entry is, and how often each occurs.
    """
    given = asarray(ar)
    a, along = one_axis(given, axis, scalars=False)
    order: ndarray | None
    if a.ndim > 1:
        order, starts = _sorted_slices(a, along)
        values = take(a, order[starts], along)
    else:
        order = argsort(a) if return_index or return_inverse else None
        in_order = sort(a) if order is None else a[order]
        starts = run_starts(in_order, equal_nan)
        values = in_order[starts]
    extras = []
    if return_index and order is not None:
        extras.append(order[starts])
    if return_inverse:
        inverse = empty_array(starts.shape, np.int64, device=a.device)
        inverse[order] = cumsum(starts) - 1
        extras.append(inverse.reshape(given.shape) if axis is None else inverse)
    if return_counts:
        firsts = flatnonzero(starts)
        extras.append(run_stops(firsts, starts.size) - firsts)
    return (values, *extras) if extras else values


def _sorted_slices(a: ndarray, axis: int) -> tuple[ndarray, ndarray]:
    """The order of the slices along an axis, and which of them then differ from the one before."""
    others = [k for k in range(a.ndim) if k != axis]
    rows = a._permuted([axis, *others])
    rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    order = lexsort(rows.T[::-1]) if rows.size else indices_along((len(rows),), 0, device=a.device)
    return order, run_starts(rows[order])


def unique_values(x: ArrayLike, /) -> ndarray:
    """The distinct values, in order. Each NaN counts as one of its own."""
    return unique(x, equal_nan=False)


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """`unique_values`, and the indices that make `x` of them."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """`unique_values`, where each first occurs, the indices that make `x`, and the counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> ndarray:
    """Whether each of `element` is among `test_elements`."""
    if kind not in (None, "sort", "table"):
        raise ValueError(f"Invalid kind: {kind!r}. Please use None, 'sort' or 'table'.")
    element, table = together(element, test_elements)
    kinds = {element.dtype.kind, table.dtype.kind}
    if kinds == {"i", "u"} and np.promote_types(element.dtype, table.dtype).kind == "f":
        # float64, which these promote to, would merge large neighbours.
        found = isin(element.astype(np.uint64), table[table >= 0].astype(np.uint64))
        found = found & (element >= 0)
    elif table.size:
        table = sort(table, None)
        found = take(table, searchsorted(table, element), mode="clip") == element
    else:
        found = full(element.shape, False, bool, device=element.device)
    return ~found if invert else found


def _sets(first: ArrayLike, second: ArrayLike, assume_unique: bool) -> list[ndarray]:
    return [a.reshape(-1) if assume_unique else unique(a) for a in together(first, second)]


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> ndarray:
    """The values that are in either array, in order."""
    return unique(concatenate(_sets(ar1, ar2, True)))


def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The values that are in both arrays, in order, and on request where each first occurs."""
    (first, firsts), (second, seconds) = (unique(a, True) for a in together(ar1, ar2))
    both = concatenate([first, second])
    order = argsort(both)
    twice = ~run_starts(both[order])[1:]
    earlier, later = order[:-1][twice], order[1:][twice]
    if return_indices:
        return both[earlier], firsts[earlier], seconds[later - first.size]
    return both[earlier]


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> ndarray:
    """The values of the first array that are not in the second."""
    first, second = _sets(ar1, ar2, assume_unique)
    return first[isin(first, second, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> ndarray:
    """The values that are in just one of the arrays, in order."""
    both = concatenate(_sets(ar1, ar2, assume_unique))
    values, counts = unique_counts(both)
    return values[counts == 1]
