"""Views with strides of one's own choice."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from numba_vulkan.arrays.layout import as_shape, integers, packed_strides
from numba_vulkan.numpy.arguments import Axes, ShapeLike
from numba_vulkan.numpy.array import asarray, ndarray

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(
    x: ArrayLike,
    shape: ShapeLike | None = None,
    strides: Sequence[int] | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> ndarray:
    """Unlike NumPy's, it refuses a view that leaves the memory of the array that `x` is part of."""
    x = asarray(x)
    lengths = x.shape if shape is None else as_shape(shape)
    if strides is None:
        strides = packed_strides(lengths, x.itemsize) if x.flags.c_contiguous else x.strides
    steps = integers(strides)
    if len(steps) != len(lengths):
        raise ValueError("mismatch in length of strides and shape")
    if any(step % x.dtype.alignment for step in steps):
        raise ValueError(f"strides of {x.dtype} must be multiples of {x.dtype.alignment} bytes")
    return x._view(lengths, steps, writeable=writeable and x.flags.writeable)


def sliding_window_view(
    x: ArrayLike,
    window_shape: ShapeLike,
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> ndarray:
    x, window = asarray(x), as_shape(window_shape)
    axes = (
        range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    )
    if len(window) != len(axes):
        raise ValueError(f"window_shape has {len(window)} elements, for {len(axes)} axes")
    places = list(x.shape)
    for k, length in zip(axes, window, strict=True):
        if length > places[k]:
            raise ValueError("window shape cannot be larger than input array shape")
        places[k] -= length - 1
    strides = (*x.strides, *(x.strides[k] for k in axes))
    return x._view((*places, *window), strides, writeable=writeable and x.flags.writeable)
