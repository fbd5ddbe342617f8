"""Interpolation by splines, and the geometric transforms that rest on it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from numba_vulkan import numpy as xp
from numba_vulkan.algorithms.images import edges, splines
from numba_vulkan.numpy import ndarray
from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import stream_of, unwrap, wrap
from numba_vulkan.scipy.ndimage.arguments import Output, filled, for_each, inexact, meaning_of
from numba_vulkan.scipy.ndimage.filters import on_device, separably, summed

#: How each mode continues the image when coefficients are found, and then the coefficients.
_MODES = {
    "constant": ("mirror", edges.MIRROR),
    "grid-constant": ("mirror", edges.CONSTANT),
    "nearest": ("reflect", edges.NEAREST),
    "mirror": ("mirror", edges.MIRROR),
    "reflect": ("reflect", edges.REFLECT),
    "grid-mirror": ("reflect", edges.REFLECT),
    "wrap": ("mirror", edges.MIRROR),
    "grid-wrap": ("wrap", edges.WRAP),
}
#: Coefficients have no exact continuation in two modes, so SciPy first pads the image by this much.
_MARGIN = 12
#: A B-spline of each order at 0, 1 and 2, to scale.
_SAMPLES = {2: (6, 1, 0), 3: (4, 1, 0), 4: (230, 76, 1), 5: (66, 26, 1)}


def _check_order(order: int) -> None:
    if order not in range(6):
        raise RuntimeError(f"spline order {order!r} not supported; the orders are 0 to 5")


@functools.cache
def _inverse_filter(order: int) -> np.ndarray:
    """The weights that turn samples into coefficients, as far as they matter to a float64."""
    centre, near, far = _SAMPLES[order]
    pole = np.roots([far, near, centre, near, far])
    pole = pole[(pole != 0) & (abs(pole) < 1)].real
    reach = math.ceil(math.log(2**-54) / math.log(abs(pole).max()))
    angles = np.linspace(0, np.pi, 129)
    response = centre + 2 * near * np.cos(angles) + 2 * far * np.cos(2 * angles)
    weights = np.fft.irfft(response[0] / response)
    return np.concatenate([weights[reach:0:-1], weights[: reach + 1]])


def _coefficients(
    input: ArrayLike, order: int, output: Output, mode: str, axis: int | None
) -> ndarray:
    _check_order(order)
    continued, _ = meaning_of(mode, _MODES)

    def step(image: ndarray, axis: int) -> ndarray:
        if order < 2:
            return image
        return summed(image, on_device(_inverse_filter(order), image), [axis], continued)

    image = xp.asarray(input)
    if not isinstance(output, ndarray):
        image = image.astype(np.result_type(image.dtype, output), copy=False)
    return separably(image, output, axis, step)


def spline_filter1d(
    input: ArrayLike,
    order: int = 3,
    axis: int = -1,
    output: Output = np.float64,
    mode: str = "mirror",
) -> ndarray:
    """The coefficients of the spline through the elements along one axis."""
    return _coefficients(input, order, output, mode, axis)


def spline_filter(
    input: ArrayLike, order: int = 3, output: Output = np.float64, mode: str = "mirror"
) -> ndarray:
    """The coefficients of the spline through the elements."""
    return _coefficients(input, order, output, mode, None)


def _folded(x: ndarray, extent: int, mode: str) -> ndarray:
    """Coordinates along one axis, brought to where `mode` has them, or NaN for the given value."""
    last = extent - 1
    if mode == "constant":
        return xp.where((x < 0) | (x > last), math.nan, x)
    if mode in ("wrap", "mirror") and not last:
        return x * 0
    if mode == "wrap":  # The last element stands in the place of the first.
        return xp.where(x < 0, last + xp.fmod(x, last), xp.where(x > last, xp.fmod(x, last), x))
    if mode == "mirror":
        return xp.where((x < 0) | (x > last), last - abs(last - x % (2 * last)), x)
    if mode in ("reflect", "grid-mirror"):
        beyond = extent - abs(extent - (x + 0.5) % (2 * extent)) - 0.5
        return xp.where((x < 0) | (x > last), beyond, x)
    return x % extent if mode == "grid-wrap" else x


def _sampled(
    image: ndarray,
    coordinates: Sequence[ndarray],
    output: Output,
    order: int,
    mode: str,
    cval: complex,
    prefilter: bool,
) -> ndarray:
    """The spline's values at the coordinates, one array for each axis, broadcast together."""
    _check_order(order)
    _, edge = meaning_of(mode, _MODES)
    if not (image.ndim and image.size):
        raise RuntimeError(f"cannot interpolate in an array of shape {image.shape}")
    data, margin = image.astype(inexact(image.dtype), copy=False), 0
    if prefilter and order > 1:
        if mode == "nearest":
            data, margin = xp.pad(data, _MARGIN, "edge"), _MARGIN
        elif mode == "grid-constant":
            data, margin = xp.pad(data, _MARGIN, constant_values=cval), _MARGIN
        data = spline_filter(data, order, data.dtype, mode)
    folded = [_folded(x + margin, n, mode) for x, n in zip(coordinates, data.shape, strict=True)]
    points = unwrap(xp.stack(xp.broadcast_arrays(*folded)))
    result = splines.evaluate(unwrap(data), points, int(order), edge, cval, stream_of(image))
    return filled(output, wrap(result), image.dtype, rounds=True)


def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ndarray:
    """The image's values at ``coordinates[:, ...]``, by a spline of that order."""
    image, points = together(input, coordinates)
    if points.shape[:1] != (image.ndim,) or points.dtype.kind == "c":
        raise RuntimeError(f"invalid shape {points.shape} or dtype for coordinate array")
    precision = np.promote_types(inexact(points.dtype), np.finfo(inexact(image.dtype)).dtype)
    points = points.astype(precision, copy=False)
    along = [points[axis, ...] for axis in range(image.ndim)]
    return _sampled(image, along, output, order, mode, cval, prefilter)


def _grid(shape: Sequence[int], like: ndarray) -> list[ndarray]:
    """Each axis's indices, lying along that axis."""
    lines = (xp.arange(extent, dtype=np.float64, device=like.device) for extent in shape)
    return list(xp.meshgrid(*lines, indexing="ij", sparse=True))


def zoom(
    input: ArrayLike,
    zoom: float | Sequence[float],
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> ndarray:
    """The image at another size. The outer centres stay, or with `grid_mode` the edges."""
    image = xp.asarray(input)
    factors = for_each(zoom, image.ndim)
    shape = [round(extent * factor) for extent, factor in zip(image.shape, factors, strict=True)]
    along = []
    for x, old, new in zip(_grid(shape, image), image.shape, shape, strict=True):
        if grid_mode:
            along.append((x + 0.5) * (old / max(new, 1)) - 0.5)
        else:  # Rounding must not carry the last point out of the image.
            along.append(xp.minimum(x * ((old - 1) / max(new - 1, 1)), old - 1))
    return _sampled(image, along, output, order, mode, cval, prefilter)


def affine_transform(
    input: ArrayLike,
    matrix: ArrayLike,
    offset: float | Sequence[float] = 0.0,
    output_shape: Sequence[int] | None = None,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ndarray:
    """The image's values at ``matrix @ index + offset``. A further column holds the offset."""
    image, linear = xp.asarray(input), np.asarray(matrix, np.float64)
    ndim = image.ndim
    linear = np.diag(linear) if linear.ndim == 1 else linear
    if linear.shape in ((ndim, ndim + 1), (ndim + 1, ndim + 1)):
        if linear[ndim:].tolist() not in ([], [[0] * ndim + [1]]):
            raise ValueError("the last row of a homogeneous matrix must be (0, ..., 0, 1)")
        linear, offset = linear[:ndim, :ndim], linear[:ndim, ndim].tolist()
    if output_shape is None:
        output_shape = output.shape if isinstance(output, ndarray) else image.shape
    if linear.shape != (ndim, len(output_shape)):
        raise RuntimeError(f"an affine matrix of shape {linear.shape} does not suit {ndim} axes")
    grid = _grid(output_shape, image)
    along: list[Any] = [
        sum(map(operator.mul, grid, row)) + float(start)
        for row, start in zip(linear.tolist(), for_each(offset, ndim), strict=True)
    ]
    return _sampled(image, along, output, order, mode, cval, prefilter)


def shift(
    input: ArrayLike,
    shift: float | Sequence[float],
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ndarray:
    """The image, moved by this much along each axis."""
    image = xp.asarray(input)
    along = list(map(operator.sub, _grid(image.shape, image), for_each(shift, image.ndim)))
    return _sampled(image, along, output, order, mode, cval, prefilter)


def rotate(
    input: ArrayLike,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Output = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ndarray:
    """The image, turned by `angle` degrees about its centre. With `reshape` it grows to fit."""
    image = xp.asarray(input)
    plane = sorted(normalize_axis_tuple(axes, image.ndim))
    if len(plane) != 2:
        raise ValueError("axes should contain exactly two values")
    quarters = round(angle / 90)  # Taken out first, so that right angles are exact.
    turn = np.exp(1j * math.radians(angle - 90 * quarters)) * 1j ** (quarters % 4)
    matrix = np.eye(image.ndim)
    matrix[np.ix_(plane, plane)] = [[turn.real, turn.imag], [-turn.imag, turn.real]]
    old = np.array(image.shape)
    new = (abs(matrix) @ old + 0.5).astype(int) if reshape else old
    offset = ((old - 1) / 2 - matrix @ ((new - 1) / 2)).tolist()
    return affine_transform(
        image, matrix, offset, new.tolist(), output, order, mode, cval, prefilter
    )
