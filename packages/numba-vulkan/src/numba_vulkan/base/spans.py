"""The addresses that a device array covers."""

from __future__ import annotations

from typing import Any


def span(array: Any) -> tuple[int, int]:
    """The address of the array's first byte, and of the one after its last."""
    reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
    start = array.address + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + array.dtype.itemsize


def overlap(a: Any, b: Any) -> bool:
    (start, end), (other_start, other_end) = span(a), span(b)
    return start < other_end and other_start < end
