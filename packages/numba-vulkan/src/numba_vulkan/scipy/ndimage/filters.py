"""Linear filters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from numba_vulkan import numpy as xp
from numba_vulkan.algorithms.images import correlation, edges
from numba_vulkan.numpy import ndarray
from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import stream_of, unwrap, wrap
from numba_vulkan.scipy.ndimage.arguments import (
    Output,
    dtype_of,
    filled,
    for_each,
    inexact,
    meaning_of,
)

_Integers = int | Sequence[int]
_Axes = _Integers | None
_Modes = str | Sequence[str]
_EDGES = {
    "reflect": edges.REFLECT,
    "constant": edges.CONSTANT,
    "nearest": edges.NEAREST,
    "mirror": edges.MIRROR,
    "wrap": edges.WRAP,
    "grid-mirror": edges.REFLECT,
    "grid-constant": edges.CONSTANT,
    "grid-wrap": edges.WRAP,
}


def _axes(image: ndarray, axes: _Axes) -> tuple[int, ...]:
    return normalize_axis_tuple(range(image.ndim) if axes is None else axes, image.ndim)


def summed(
    image: ndarray,
    weights: ndarray,
    axes: Sequence[int],
    mode: str,
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    flips: bool = False,
    skip_zeros: bool = False,
) -> ndarray:
    """The correlation, or with `flips` the convolution, in floats. `weights` lies along `axes`."""
    if weights.ndim != len(axes) or not weights.size:
        raise RuntimeError(f"weights of shape {weights.shape} do not suit {len(axes)} axes")
    weights = xp.flip(weights) if flips else weights.conj()
    # As in SciPy, the weights' axes ascend, and so do the origins' where every axis is filtered.
    origins = for_each(origin, len(axes))
    if len(axes) < image.ndim:
        origins = [offset for _, offset in sorted(zip(axes, origins, strict=True))]
    axes, shifts = sorted(axes), [0] * image.ndim
    for axis, taps, offset in zip(axes, weights.shape, origins, strict=True):
        if not -(taps // 2) <= offset <= (taps - 1) // 2:
            raise ValueError(f"Invalid origin {offset} for {taps} weights")
        shifts[axis] = taps // 2 + offset + 1 - taps if flips else -(taps // 2) - offset
    weights = xp.moveaxis(
        weights[(...,) + (None,) * (image.ndim - len(axes))], range(len(axes)), axes
    )
    dtype = np.result_type(
        inexact(image.dtype), weights.dtype if weights.dtype.kind in "fc" else bool
    )
    data, factors = (unwrap(array.astype(dtype, copy=False)) for array in (image, weights))
    result = correlation.correlate(
        data, factors, image.shape, tuple(shifts), stream_of(image), meaning_of(mode, _EDGES), cval,
        skip_zeros=skip_zeros,
    )  # fmt: skip
    return wrap(result)


def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> ndarray:
    """Each element's neighbourhood, summed with these weights."""
    image, factors = together(input, weights)
    result = summed(image, factors, _axes(image, axes), mode, cval, origin, skip_zeros=True)
    return filled(output, result, image.dtype)


def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> ndarray:
    """The same as `correlate`, with the weights read backwards."""
    image, factors = together(input, weights)
    chosen = _axes(image, axes)
    result = summed(image, factors, chosen, mode, cval, origin, flips=True, skip_zeros=True)
    return filled(output, result, image.dtype)


def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> ndarray:
    """The correlation along one axis."""
    image, factors = together(input, weights)
    return filled(
        output, summed(image, factors, _axes(image, axis), mode, cval, origin), image.dtype
    )


def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> ndarray:
    """The convolution along one axis."""
    image, factors = together(input, weights)
    result = summed(image, factors, _axes(image, axis), mode, cval, origin, flips=True)
    return filled(output, result, image.dtype)


def separably(
    input: ArrayLike, output: Output, axes: _Axes, step: Callable[..., ndarray], *options: Any
) -> ndarray:
    """Apply ``step(image, axis, *options)`` along each axis. Each option has a value for each."""
    given = image = xp.asarray(input)
    chosen, dtype = _axes(image, axes), dtype_of(output, image.dtype)
    for axis, *values in zip(
        chosen, *(for_each(each, len(chosen)) for each in options), strict=True
    ):
        if (result := step(image, axis, *values)) is not image:
            image = filled(None, result, dtype)
    return filled(output, image.copy() if image is given else image, dtype)


def on_device(weights: np.ndarray, image: ndarray) -> ndarray:
    """Weights in the precision of the image."""
    return xp.asarray(weights, np.finfo(inexact(image.dtype)).dtype, device=image.device)


def uniform_filter(
    input: ArrayLike,
    size: _Integers = 3,
    output: Output = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> ndarray:
    """The mean of each element's neighbourhood."""

    def step(image: ndarray, axis: int, size: int, mode: str, origin: int) -> ndarray:
        if size <= 1:
            return image
        ones = xp.ones(int(size), bool, device=image.device)
        return summed(image, ones, [axis], mode, cval, origin) / int(size)

    return separably(input, output, axes, step, size, mode, origin)


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> ndarray:
    """The mean of `size` neighbours along one axis."""
    if size < 1:
        raise RuntimeError("incorrect filter size")
    return uniform_filter(input, size, output, mode, cval, origin, axes=axis)


def gaussian_filter(
    input: ArrayLike,
    sigma: float | Sequence[float],
    order: _Integers = 0,
    output: Output = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: _Integers | None = None,
    axes: _Axes = None,
) -> ndarray:
    """The convolution with a Gaussian, or with its derivative of that `order`."""

    def step(
        image: ndarray, axis: int, sigma: float, order: int, mode: str, radius: int
    ) -> ndarray:
        if sigma <= 1e-15:
            return image
        radius = int(truncate * sigma + 0.5) if radius is None else radius
        if order < 0 or radius < 0:
            raise ValueError(f"order and radius must not be negative, as {order} or {radius} is")
        x = np.arange(-radius, radius + 1) / sigma
        bell = np.exp(-0.5 * x * x)
        # A Gaussian's derivatives are its products with Hermite's polynomials.
        factor = np.polynomial.HermiteE.basis(order)(x) / float(sigma) ** order
        return summed(image, on_device(factor * bell / bell.sum(), image), [axis], mode, cval)

    return separably(input, output, axes, step, sigma, order, mode, radius)


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Output = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> ndarray:
    """`gaussian_filter` along one axis."""
    return gaussian_filter(
        input, sigma, order, output, mode, cval, truncate, radius=radius, axes=axis
    )
