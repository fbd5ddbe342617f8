"""Packing booleans into bytes, and back."""

from __future__ import annotations

import functools
import operator

import numpy as np
from numpy import base_repr, binary_repr
from numpy.typing import ArrayLike

from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import zeros
from numba_vulkan.numpy.ranges import arange
from numba_vulkan.numpy.shapes import moveaxis, with_axes

__all__ = ["base_repr", "binary_repr", "packbits", "unpackbits"]


def _lines(a: ndarray, axis: int | None) -> ndarray:
    return a.ravel() if axis is None else moveaxis(with_axes(a, 1), axis, -1)


def _shifts(bitorder: str) -> range:
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    return range(7, -1, -1) if bitorder == "big" else range(8)


def _with_length(lines: ndarray, length: int) -> ndarray:
    """Cut, or filled up with zeros."""
    if length <= lines.shape[-1]:
        return lines[..., :length]
    longer = zeros((*lines.shape[:-1], length), lines.dtype, device=lines.device)
    longer[..., : lines.shape[-1]] = lines
    return longer


def packbits(a: ArrayLike, /, axis: int | None = None, bitorder: str = "big") -> ndarray:
    a = asarray(a)
    if a.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    lines = _lines(a, axis)
    count = -(-lines.shape[-1] // 8)
    bits = _with_length(lines, 8 * count)
    packed = functools.reduce(
        operator.or_,
        (
            (bits[..., k::8] != 0) * np.uint8(1 << shift)
            for k, shift in enumerate(_shifts(bitorder))
        ),
    )
    return moveaxis(packed, -1, axis or 0)


def unpackbits(
    a: ArrayLike, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> ndarray:
    a = asarray(a)
    if a.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    lines = _lines(a, axis)
    total = 8 * lines.shape[-1]
    if count is not None and count < -total:
        raise ValueError("-count larger than number of elements")
    order = _shifts(bitorder)
    shifts = arange(order.start, order.stop, order.step, np.uint8, device=a.device)
    bits = (lines[..., None] >> shifts & 1).reshape((*lines.shape[:-1], total))
    return moveaxis(bits if count is None else _with_length(bits, count), -1, axis or 0)
