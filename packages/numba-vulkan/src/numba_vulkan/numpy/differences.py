"""Functions of neighbouring elements: differences, integrals, interpolation and convolution."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from numba_vulkan.algorithms.interpolation import interpolated
from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import (
    Axes,
    along,
    as_axes,
    check_cast,
    inexact,
    lined_up,
    together,
)
from numba_vulkan.numpy.array import asarray, ndarray, stream_of, wrap
from numba_vulkan.numpy.array import unwrap as unwrap_memory
from numba_vulkan.numpy.creation import empty_like, zeros
from numba_vulkan.numpy.elementwise import where
from numba_vulkan.numpy.joining import concatenate
from numba_vulkan.numpy.lib.stride_tricks import sliding_window_view
from numba_vulkan.numpy.mathematics import by_parts
from numba_vulkan.numpy.shapes import broadcast_to, moveaxis, with_axes

__all__ = ["convolve", "correlate", "diff", "ediff1d", "gradient", "interp", "trapezoid", "unwrap"]


def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> ndarray:
    a = asarray(a)
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if not a.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = together(*(part for part in (prepend, a, append) if part is not None))
        a = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    differ = ufuncs.not_equal if a.dtype == bool else ufuncs.subtract
    for _ in range(n):
        a = differ(a[along(axis, 1)], a[along(axis, 0, -1)])
    return a


def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> ndarray:
    a = asarray(ary).ravel()
    parts = [part for part in (to_begin, a[1:] - a[:-1], to_end) if part is not None]
    return concatenate(parts, None, dtype=a.dtype) if len(parts) > 1 else asarray(parts[0])


def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axes = None, edge_order: int = 1
) -> ndarray | tuple[ndarray, ...]:
    f = asarray(f)
    axes = as_axes(axis, f.ndim)
    spacings = varargs or (1.0,)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    f = f.astype(inexact(f.dtype), copy=False)
    slopes = tuple(empty_like(f) for _ in axes)
    for k, spacing, slope in zip(axes, spacings, slopes, strict=True):
        if f.shape[k] <= edge_order:
            raise ValueError(
                "Shape of array too small to calculate a numerical gradient, at least "
                "(edge_order + 1) elements are required."
            )
        _differentiate(moveaxis(f, k, -1), spacing, edge_order, moveaxis(slope, k, -1))
    return slopes[0] if len(slopes) == 1 else slopes


def _differentiate(f: ndarray, spacing: ArrayLike, edge_order: int, out: ndarray) -> None:
    """The slope, along the last axis, of the parabola through each three neighbours."""
    if np.ndim(spacing) == 0:
        h = spacing if isinstance(spacing, int | float) else together(f, spacing)[1]
        out[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * h)
        edges = [(h, h)] * 2
    else:
        x = together(f, spacing)[1]
        if x.shape != f.shape[-1:]:
            raise ValueError("distances must be scalars, or match the length of their dimension")
        gaps = diff(x if x.dtype.kind in "fc" else x.astype(np.float64))
        left, right = gaps[:-1], gaps[1:]
        before, after = (f[..., 1:-1] - f[..., :-2]) / left, (f[..., 2:] - f[..., 1:-1]) / right
        out[..., 1:-1] = (before * right + after * left) / (left + right)
        edges = [(ends[:1], ends[1:2]) for ends in (gaps, gaps[::-1])]
    for sign, (near, far) in zip((1, -1), edges, strict=True):
        g = f[..., ::sign]
        slope = (g[..., 1:2] - g[..., :1]) / near
        if edge_order == 2:
            slope = slope - ((g[..., 2:3] - g[..., 1:2]) / far - slope) * near / (near + far)
        out[..., ::sign][..., :1] = slope * sign


def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: float = 1.0, axis: int = -1) -> ndarray:
    y = asarray(y)
    axis = normalize_axis_index(axis, y.ndim)
    widths: ndarray | float = dx
    if x is not None:
        x = together(y, x)[1]
        widths = lined_up(diff(x), axis, y.ndim) if x.ndim == 1 else diff(x, axis=axis - y.ndim)
    return ((y[along(axis, 1)] + y[along(axis, 0, -1)]) * widths / 2.0).sum(axis - y.ndim)


def unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> ndarray:
    p = asarray(p)
    jumps, dtype = diff(p, axis=axis), np.result_type(p.dtype, period)
    half = period // 2 if dtype.kind in "iu" else period / 2
    shortest = (jumps + half) % period - half
    if 2 * half == period:
        # A jump of exactly half a period keeps its direction.
        shortest = where((shortest == -half) & (jumps > 0), half, shortest)
    small = abs(jumps) < (period / 2 if discont is None else discont)
    result = p.astype(dtype)
    later = result[along(axis % p.ndim, 1)]
    later[...] = later + where(small, 0, shortest - jumps).cumsum(axis)
    return result


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: complex | None = None,
    right: complex | None = None,
    period: float | None = None,
) -> ndarray:
    x, xp, fp = together(x, xp, fp)
    for given in (x, xp):
        check_cast(given.dtype, np.dtype(np.float64), "safe")
    xp = xp.astype(np.float64, copy=False)
    fp = fp.astype(np.result_type(fp.dtype, np.float64), copy=False)
    if xp.ndim != 1 or fp.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length.")
    if not len(xp):
        raise ValueError("array of sample points is empty")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, xp = x.astype(np.float64) % period, xp % period
        order = xp.argsort()
        xp, fp = xp[order], fp[order]
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    points, places = unwrap_memory(x.ravel()), unwrap_memory(xp)

    def line(values: ndarray) -> ndarray:
        return wrap(interpolated(points, places, unwrap_memory(values), stream_of(points)))

    result = by_parts(line, fp).reshape(x.shape)
    result = result if left is None else where(x < xp[:1].reshape(()), left, result)
    return result if right is None else where(x > xp[-1:].reshape(()), right, result)


def _signals(a: ArrayLike, v: ArrayLike) -> list[ndarray]:
    signals = [with_axes(signal, 1) for signal in together(a, v)]
    if any(signal.ndim > 1 or not signal.size for signal in signals):
        raise ValueError("a and v must each have one dimension, and cannot be empty")
    return signals


def _slide(long: ndarray, short: ndarray, mode: str) -> ndarray:
    """The product of `short` with each window of `long`. The windows are never copied."""
    m, dtype = len(short), np.result_type(long.dtype, short.dtype)
    margins = {"valid": (0, 0), "same": (m // 2, (m - 1) // 2), "full": (m - 1, m - 1)}
    if mode not in margins:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    before, after = margins[mode]
    if not before:
        return (sliding_window_view(long, m) * short).sum(-1, dtype)
    padded = zeros(before + len(long) + after, long.dtype, device=long.device)
    real = zeros(padded.shape, bool, device=long.device)
    padded[before : before + len(long)], real[before : before + len(long)] = long, True
    # The margins are left out, since zero times an infinite weight is not zero.
    products = where(sliding_window_view(real, m), sliding_window_view(padded, m) * short, False)
    return products.sum(-1, dtype)


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> ndarray:
    long, short = sorted(_signals(a, v), key=len, reverse=True)
    return _slide(long, short[::-1], mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> ndarray:
    a, v = _signals(a, v)
    return _slide(a, v.conj(), mode) if len(a) >= len(v) else _slide(v.conj(), a, mode)[::-1]
