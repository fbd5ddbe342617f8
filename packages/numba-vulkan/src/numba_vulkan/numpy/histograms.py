"""Counting values in bins. These wait where the bins depend on the data's range."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.algorithms.binning import count_bins
from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import asarray, asnumpy, ndarray, stream_of, unwrap, wrap
from numba_vulkan.numpy.elementwise import full, where
from numba_vulkan.numpy.searching import searchsorted
from numba_vulkan.numpy.sorting import sort
from numba_vulkan.numpy.ufunc_methods import at

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

Range = tuple[float, float] | None


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> ndarray:
    """How often each of 0, 1, 2 ... occurs in `x`, or the sum of the weights of each."""
    values = asarray(x) if weights is None else together(x, weights)[0]
    if values.ndim != 1:
        raise ValueError(f"bincount takes an array with one axis, not {values.ndim}")
    if values.dtype.kind not in "biu" and (values.size or hasattr(x, "dtype")):
        raise TypeError(f"bincount counts integers, not {values.dtype}")
    if (bins := operator.index(minlength)) < 0:
        raise ValueError("'minlength' must not be negative")
    if values.size:
        # Seen as unsigned, a negative number is larger than any other, so one pass finds both.
        largest = int(values.view(f"u{values.itemsize}").max())
        if values.dtype.kind == "i" and largest > np.iinfo(values.dtype).max:
            raise ValueError("'list' argument must have no negative elements")
        bins = max(bins, largest + 1)
    if weights is not None:
        weights = asarray(weights, device=values.device)
        if weights.shape != values.shape:
            raise ValueError("The weights and list don't have the same length.")
        if weights.dtype.kind == "c":
            raise TypeError("the weights of bincount must be real")
    return _totals(values, bins, weights, np.dtype(np.float64))


def _totals(numbers: ndarray, bins: int, weights: ndarray | None, dtype: np.dtype) -> ndarray:
    """The count in each bin, or the sum of its weights in `dtype`."""
    if weights is None:
        return wrap(count_bins(unwrap(numbers), bins, stream_of(numbers)))
    sums = full((bins,), 0, dtype, device=numbers.device)
    at(np.add, sums, numbers.astype(np.int64, copy=False), weights)
    return sums


def _spread(x: ndarray) -> float:
    return float(x.max()) - float(x.min())


def _moment(x: ndarray, power: int) -> float:
    x = x.astype(np.float64)
    return float(((x - x.sum() / x.size) ** power).sum()) / x.size


def _freedman_diaconis(x: ndarray) -> float:
    in_order, quartiles = sort(x), []
    for fraction, below in (math.modf(q * (x.size - 1)) for q in (0.25, 0.75)):
        low, high = (float(in_order[min(int(below) + k, x.size - 1)]) for k in (0, 1))
        quartiles.append(low + fraction * (high - low))
    return 2 * (quartiles[1] - quartiles[0]) * x.size ** (-1 / 3)


def _doane(x: ndarray) -> float:
    if (n := x.size) <= 2 or not (variance := _moment(x, 2)):
        return 0.0
    skew = abs(_moment(x, 3)) / variance**1.5 / math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return _spread(x) / (1 + math.log2(n) + math.log2(1 + skew))


#: The width of a bin, by each rule that `bins` can name.
_WIDTHS: dict[str, Callable[[ndarray], float]] = {
    "sqrt": lambda x: _spread(x) / math.sqrt(x.size),
    "sturges": lambda x: _spread(x) / (math.log2(x.size) + 1),
    "rice": lambda x: _spread(x) / (2 * x.size ** (1 / 3)),
    "scott": lambda x: (24 * math.sqrt(math.pi) / x.size) ** (1 / 3) * math.sqrt(_moment(x, 2)),
    "fd": _freedman_diaconis,
    "doane": _doane,
    "auto": lambda x: min(max(_WIDTHS["fd"](x), _WIDTHS["sqrt"](x) / 2), _WIDTHS["sturges"](x)),
}


def _bins_by_rule(a: ndarray, rule: str, ends: np.ndarray, range: Range) -> int:
    if rule not in _WIDTHS:
        raise ValueError(f"{rule!r} is not a rule for `bins`. Use one of {', '.join(_WIDTHS)}.")
    low, high = np.histogram_bin_edges(ends, 1, range).tolist()
    inside = a.reshape(-1) if range is None else a[(a >= low) & (a <= high)]
    if not inside.size or not (width := _WIDTHS[rule](inside)):
        return 1
    return math.ceil((high - low) / (max(width, 1) if a.dtype.kind in "iu" else width))


def _ends(a: ndarray, range: Range) -> np.ndarray:
    """A stand-in on the host, from which NumPy works out the same even edges as from `a`."""
    ends = (a.min(), a.max()) if range is None and a.size else ()  # One wait serves both.
    return np.array([end.item() for end in ends], a.dtype)


def _read_range(range: Range) -> Any:
    return (
        None if range is None else [asnumpy(x)[()] if isinstance(x, ndarray) else x for x in range]
    )


def _given_edges(a: ndarray, bins: Any) -> ndarray:
    edges = asarray(bins, device=a.device)
    if edges.ndim != 1 or not edges.size:
        raise ValueError("`bins` must be 1d and not empty, when an array")
    checked = edges if isinstance(bins, ndarray) else np.asarray(bins)
    if (checked[:-1] > checked[1:]).any():
        raise ValueError("`bins` must increase monotonically, when an array")
    return edges


def _is_count(bins: Any) -> bool:
    return not isinstance(bins, list | tuple | builtins.range) and not getattr(bins, "ndim", 0)


def _real(a: ndarray) -> ndarray:
    if a.dtype.kind == "c":
        raise TypeError("a histogram takes real values. Give it their real parts, or their sizes.")
    return a.astype(np.uint8) if a.dtype.kind == "b" else a


def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Range = None, weights: ArrayLike | None = None
) -> ndarray:
    """The edges that `histogram` would use."""
    a = _real(asarray(a))
    if not _is_count(bins):
        return _given_edges(a, bins)
    ends, range = _ends(a, range), _read_range(range)
    if isinstance(bins, str):
        if weights is not None:
            raise TypeError("the number of bins cannot be estimated for weighted data")
        bins = _bins_by_rule(a, bins, ends, range)
    return asarray(np.histogram_bin_edges(ends, operator.index(bins), range), device=a.device)


def _numbered(a: ndarray, edges: ndarray) -> ndarray:
    """Each value's bin, counted from 1. Those outside get 0, or the number of edges."""
    numbers = searchsorted(edges, a, "right")
    return where(a == edges[-1], edges.size - 1, numbers)


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Range = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[ndarray, ndarray]:
    """The count or weight in each bin, and the bins' edges."""
    a = _real(asarray(a))
    edges = histogram_bin_edges(a, bins, range, weights)
    if weights is None:
        dtype = np.promote_types(a.dtype, edges.dtype)
        values, limits = (unwrap(x.astype(dtype, copy=False)) for x in (a, edges))
        counts = wrap(count_bins(values, edges.size - 1, stream_of(a), limits))
    else:
        if (weights := asarray(weights, device=a.device)).shape != a.shape:
            raise ValueError("weights should have the same shape as a.")
        counts = _totals(_numbered(a, edges), edges.size + 1, weights, weights.dtype)[1:-1].copy()
    if density:
        counts = counts / (edges[1:] - edges[:-1]).astype(np.float64) / counts.sum()
    return counts, edges


def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[ndarray, list[ndarray]]:
    """The histogram of points, given as rows or as a list of coordinates, and each axis's edges."""
    is_list = isinstance(sample, list | tuple) and not _is_count(sample[0])
    points = None if is_list else asarray(sample)
    columns = (
        together(*sample) if points is None else list(points.T if points.ndim > 1 else [points])
    )
    if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
        raise ValueError("the sample's coordinates must have one axis each, of one length")
    dtype = np.result_type(*(column.dtype for column in columns))
    columns = [_real(column.astype(dtype, copy=False)) for column in columns]
    bins = [bins] * len(columns) if _is_count(bins) else bins
    ranges: list[Any] = [None] * len(columns) if range is None else range
    if not len(columns) == len(bins) == len(ranges):
        raise ValueError("bins and range must have one entry for each dimension of the sample")

    edges, numbers = [], full(columns[0].shape, 0, np.int64, device=columns[0].device)
    for column, wanted, limits in zip(columns, bins, ranges, strict=True):
        if _is_count(wanted):
            _, (even,) = np.histogramdd(
                [_ends(column, limits)], [operator.index(wanted)], [_read_range(limits)]
            )
            wanted = even
        edges.append(_given_edges(column, wanted))
        numbers = numbers * (edges[-1].size + 1) + _numbered(column, edges[-1])
    shape = tuple(axis.size + 1 for axis in edges)
    weights = None if weights is None else asarray(weights, device=numbers.device)
    if weights is not None and weights.shape != numbers.shape:
        raise ValueError("there must be one weight for each point")
    counts = _totals(numbers, math.prod(shape), weights, np.dtype(np.float64)).reshape(shape)
    counts = counts[(slice(1, -1),) * len(shape)].astype(np.float64)
    if density:
        counts = counts / counts.sum()
        for after, axis in enumerate(reversed(edges)):
            counts = counts / (axis[1:] - axis[:-1]).reshape((-1,) + (1,) * after)
    return counts, edges


def histogram2d(
    x: ArrayLike,
    y: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[ndarray, ndarray, ndarray]:
    """The histogram of points in the plane, and the edges along x and y."""
    if not _is_count(bins) and len(bins) > 2:
        bins = [bins, bins]
    counts, (x_edges, y_edges) = histogramdd(together(x, y), bins, range, density, weights)
    return counts, x_edges, y_edges
