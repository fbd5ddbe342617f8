"""Convolution and correlation in any number of dimensions, as in ``scipy.signal``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from numba_vulkan import numpy as xp
from numba_vulkan.algorithms.images import correlation, edges
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.numpy import ndarray
from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import stream_of, unwrap, wrap
from numba_vulkan.scipy.fft import next_fast_len

__all__ = [
    "choose_conv_method",
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "fftconvolve",
    "oaconvolve",
]

_Axes = int | Sequence[int] | None
_BOUNDARIES = {"fill": edges.CONSTANT, "wrap": edges.WRAP, "symm": edges.REFLECT}
#: Up to this many terms for each result, direct sums need less memory traffic than transforms.
_FEW_TAPS = 128


def _pair(in1: ArrayLike, in2: ArrayLike) -> tuple[ndarray, ndarray]:
    a, b = together(in1, in2)
    if a.ndim != b.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    return a, b


def _window(first: Shape, second: Shape, mode: str) -> tuple[Shape, Shape]:
    """The shape of the part of a full convolution that `mode` keeps, and where that starts."""
    pairs = list(zip(first, second, strict=True))
    if mode == "full":
        return tuple(n + m - 1 for n, m in pairs), (0,) * len(pairs)
    if mode == "same":
        return first, tuple((m - 1) // 2 for m in second)
    if mode != "valid":
        raise ValueError(f"mode must be 'valid', 'same' or 'full', not {mode!r}")
    if any(n < m for n, m in pairs) and any(n > m for n, m in pairs):
        raise ValueError(
            "For 'valid' mode, one must be at least as large as the other in every dimension"
        )
    return tuple(abs(n - m) + 1 for n, m in pairs), tuple(min(pair) - 1 for pair in pairs)


def _direct(
    a: ndarray,
    b: ndarray,
    shape: Shape,
    start: Shape,
    edge: int = edges.CONSTANT,
    beyond: complex = 0,
) -> ndarray:
    """That part of the full convolution. `a` is continued past its ends, as `edge` says."""
    if edge == edges.CONSTANT and not beyond and b.size > a.size:
        a, b = b, a
    dtype = np.promote_types(a.dtype, b.dtype)
    working = np.int64 if dtype.kind in "biu" else np.promote_types(dtype, np.float32)
    data, weights = (unwrap(x.astype(working, copy=False)) for x in (a, xp.flip(b)))
    shifts = tuple(first + 1 - taps for first, taps in zip(start, b.shape, strict=True))
    result = correlation.correlate(data, weights, shape, shifts, stream_of(a), edge, beyond)
    return wrap(result).astype(dtype, copy=False)


def choose_conv_method(in1: ArrayLike, in2: ArrayLike, mode: str = "full") -> str:
    """The method that "auto" stands for. Integers are always summed directly, and so exactly."""
    a, b = _pair(in1, in2)
    inexact = np.promote_types(a.dtype, b.dtype).kind in "fc"
    return "fft" if inexact and min(a.size, b.size) > _FEW_TAPS else "direct"


def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> ndarray:
    """The convolution, by direct sums or by Fourier transforms."""
    a, b = _pair(in1, in2)
    method = choose_conv_method(a, b, mode) if method == "auto" else method
    if method not in ("direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    if not (a.size and b.size):
        raise ValueError(f"cannot convolve arrays of shapes {a.shape} and {b.shape}")
    if method == "direct":
        return _direct(a, b, *_window(a.shape, b.shape, mode))
    dtype, result = np.promote_types(a.dtype, b.dtype), fftconvolve(a, b, mode)
    return (result if dtype.kind in "fc" else xp.rint(result)).astype(dtype, copy=False)


def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> ndarray:
    """The convolution with the conjugate of `in2`, read backwards."""
    a, b = _pair(in1, in2)
    return convolve(a, xp.flip(b).conj(), mode, method)


def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: _Axes = None) -> ndarray:
    """The convolution along `axes`, by Fourier transforms. The other axes are broadcast."""
    a, b = _pair(in1, in2)
    if not (a.size and b.size):
        return xp.empty(0, device=a.device)
    chosen = normalize_axis_tuple(range(a.ndim) if axes is None else axes, a.ndim)
    chosen = tuple(axis for axis in chosen if 1 not in (a.shape[axis], b.shape[axis]))
    first, second = (tuple(x.shape[axis] for axis in chosen) for x in (a, b))
    shape, start = _window(first, second, mode)
    if chosen:
        lengths = [next_fast_len(n + m - 1) for n, m in zip(first, second, strict=True)]
        real = "c" not in a.dtype.kind + b.dtype.kind
        there, back = (xp.fft.rfftn, xp.fft.irfftn) if real else (xp.fft.fftn, xp.fft.ifftn)
        full = back(there(a, lengths, chosen) * there(b, lengths, chosen), lengths, chosen)
    else:
        full = a * b
    kept = a.shape if mode == "same" else full.shape
    parts = [slice((n - m) // 2, (n - m) // 2 + m) for n, m in zip(full.shape, kept, strict=True)]
    for axis, extent, begin in zip(chosen, shape, start, strict=True):
        parts[axis] = slice(begin, begin + extent)
    return full[(*parts, ...)].copy("C")


def oaconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: _Axes = None) -> ndarray:
    """The same as `fftconvolve`: one long transform keeps a GPU as busy as many short ones."""
    return fftconvolve(in1, in2, mode, axes)


def _planar(
    a: ndarray, b: ndarray, mode: str, boundary: str, fillvalue: complex, late: bool
) -> ndarray:
    """With `late`, the middle of an even number of weights is the later of the two."""
    if a.ndim != 2 or not (a.size and b.size):
        raise ValueError("the inputs must both be 2-D arrays with elements")
    if boundary not in _BOUNDARIES:
        raise ValueError(f"boundary must be one of {list(_BOUNDARIES)}, not {boundary!r}")
    shape, start = _window(a.shape, b.shape, mode)
    if mode == "same" and late:
        start = tuple(taps // 2 for taps in b.shape)
    if mode == "valid":
        return _direct(a, b, shape, start)
    return _direct(a, b, shape, start, _BOUNDARIES[boundary], fillvalue)


def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: complex = 0,
) -> ndarray:
    """The convolution of two matrices, of which the first is continued as `boundary` says."""
    return _planar(*_pair(in1, in2), mode, boundary, fillvalue, late=False)


def correlate2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: complex = 0,
) -> ndarray:
    """The correlation of two matrices, of which the first is continued as `boundary` says."""
    a, b = _pair(in1, in2)
    return _planar(a, xp.flip(b).conj(), mode, boundary, fillvalue, late=True)
