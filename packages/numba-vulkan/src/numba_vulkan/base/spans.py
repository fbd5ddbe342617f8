"""The addresses that a device array covers."""

from __future__ import annotations

from typing import Protocol

import numpy as np


class Addressed(Protocol):
    """A device array, which this layer cannot import."""

    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...


def span(array: Addressed) -> tuple[int, int]:
    """The address of the array's first byte, and of the one after its last."""
    reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
    start = array.address + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + array.dtype.itemsize


def overlap(a: Addressed, b: Addressed) -> bool:
    (start, end), (other_start, other_end) = span(a), span(b)
    return start < other_end and other_start < end
