"""Discrete Fourier transforms, as in ``numpy.fft``. Single precision stays single."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.algorithms.fft.transform import Half, transform
from numba_vulkan.device.devices import Which
from numba_vulkan.numpy.arguments import delivered, inexact
from numba_vulkan.numpy.array import asarray, ndarray, stream_of, unwrap, wrap
from numba_vulkan.numpy.elementwise import indices_along, where
from numba_vulkan.numpy.rearranging import roll

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_Integers = int | Sequence[int] | None
_Transform = Callable[..., ndarray]
#: The power of the length that divides a forward transform.
_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _along(
    a: ArrayLike, n: int | None, axis: int, norm: str | None, inverse: bool, half: Half = None
) -> ndarray:
    array = asarray(a)
    shape, dtype = array.shape, array.dtype
    axis = normalize_axis_index(axis, len(shape))
    if n is None:
        n = 2 * (shape[axis] - 1) if half == "source" else shape[axis]
    if (n := operator.index(n)) < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if norm not in _FORWARD_POWERS:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    if half == "result" and dtype.kind == "c":
        raise TypeError(f"this transform takes real numbers, not {dtype}. Use fft.")
    if dtype.char not in "fdFD":
        array = array.astype(np.float32 if dtype.char == "e" else inexact(dtype))
    data = unwrap(array)
    scale = math.pow(n, _FORWARD_POWERS[norm] - 1 if inverse else -_FORWARD_POWERS[norm])
    return wrap(transform(data, axis, n, stream_of(data), half, inverse, scale))


def _listed(values: int | Sequence[int]) -> list[int]:
    return list(values) if type(values) is tuple else np.atleast_1d(values).tolist()


def lengths_and_axes(array: ndarray, s: _Integers, axes: _Integers) -> list[tuple[int | None, int]]:
    """A length of None is the transform's default, and -1 that of the array."""
    if axes is None:
        axes = range(-array.ndim if s is None else -len(_listed(s)), 0)
    chosen = [normalize_axis_index(axis, array.ndim) for axis in _listed(axes)]
    lengths = [None] * len(chosen) if s is None else _listed(s)
    if len(lengths) != len(chosen):
        raise ValueError("Shape and axes have different lengths.")
    pairs = zip(lengths, chosen, strict=True)
    return [(array.shape[axis] if n == -1 else n, axis) for n, axis in pairs]


def _over(
    a: ArrayLike, s: _Integers, axes: _Integers, norm: str | None, inverse: bool, half: Half = None
) -> ndarray:
    """The last of the axes is the one that `half` concerns, so it comes first or last."""
    array = asarray(a)
    steps = lengths_and_axes(array, s, axes)
    if half and not steps:
        raise IndexError("a transform of real numbers needs at least one axis")
    order = range(len(steps))
    for index in order if half == "source" else order[::-1]:
        array = _along(array, *steps[index], norm, inverse, half if index == order[-1] else None)
    return array


def _one_axis(name: str, inverse: bool, half: Half, summary: str) -> _Transform:
    def function(
        a: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        out: ndarray | None = None,
    ) -> ndarray:
        return delivered(_along(a, n, axis, norm, inverse, half), out)

    return named(function, name, summary)


def many_axes(name: str, inverse: bool, half: Half, default: _Integers, summary: str) -> _Transform:
    def function(
        a: ArrayLike,
        s: _Integers = None,
        axes: _Integers = default,
        norm: str | None = None,
        out: ndarray | None = None,
    ) -> ndarray:
        return delivered(_over(a, s, axes, norm, inverse, half), out)

    return named(function, name, summary)


def named(function: _Transform, name: str, summary: str) -> _Transform:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


fft = _one_axis("fft", False, None, "The transform along an axis, cut or padded to `n` points.")
ifft = _one_axis("ifft", True, None, "The inverse of `fft`.")
rfft = _one_axis("rfft", False, "result", "The first half of the transform of real numbers.")
irfft = _one_axis("irfft", True, "source", "The inverse of `rfft`, with `n` real results.")
hfft = _one_axis("hfft", False, "source", "The real transform of a symmetric signal's first half.")
ihfft = _one_axis("ihfft", True, "result", "The inverse of `hfft`.")

fft2 = many_axes("fft2", False, None, (-2, -1), "The transform along two axes.")
ifft2 = many_axes("ifft2", True, None, (-2, -1), "The inverse of `fft2`.")
rfft2 = many_axes("rfft2", False, "result", (-2, -1), "`fft2` of real numbers, halved.")
irfft2 = many_axes("irfft2", True, "source", (-2, -1), "The inverse of `rfft2`.")
fftn = many_axes("fftn", False, None, None, "The transform along `axes`, with lengths `s`.")
ifftn = many_axes("ifftn", True, None, None, "The inverse of `fftn`.")
rfftn = many_axes("rfftn", False, "result", None, "`fftn` of real numbers, halved.")
irfftn = many_axes("irfftn", True, "source", None, "The inverse of `rfftn`.")


def _frequencies(cycles: ndarray, n: int, d: float, dtype: DTypeLike | None) -> ndarray:
    return (cycles * (1.0 / (n * d))).astype(np.dtype(dtype), copy=False)


def _count(n: int) -> int:
    if not isinstance(n, int | np.integer):
        raise ValueError("n should be an integer")
    return int(n)


def fftfreq(
    n: int, d: float = 1.0, device: Which = None, *, dtype: DTypeLike | None = None
) -> ndarray:
    """The frequency of each result of `fft`, for `n` samples that lie `d` apart."""
    index = indices_along((_count(n),), 0, device=device)
    return _frequencies(where(index < (n + 1) // 2, index, index - n), n, d, dtype)


def rfftfreq(
    n: int, d: float = 1.0, device: Which = None, *, dtype: DTypeLike | None = None
) -> ndarray:
    """The frequency of each result of `rfft`."""
    return _frequencies(indices_along((_count(n) // 2 + 1,), 0, device=device), n, d, dtype)


def _shifted(x: ArrayLike, axes: _Integers, direction: int) -> ndarray:
    array = asarray(x)
    chosen = tuple(range(array.ndim) if axes is None else _listed(axes))
    return roll(array, tuple(direction * (array.shape[axis] // 2) for axis in chosen), chosen)


def fftshift(x: ArrayLike, axes: _Integers = None) -> ndarray:
    """Move the zero frequency to the middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: ArrayLike, axes: _Integers = None) -> ndarray:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
