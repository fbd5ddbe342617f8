"""Where an array lies in its device's memory."""

from __future__ import annotations

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from numba_vulkan.base.spans import span
from numba_vulkan.numpy.array import ndarray, unwrap

__all__ = ["byte_bounds", "normalize_axis_index", "normalize_axis_tuple"]


def byte_bounds(a: ndarray) -> tuple[int, int]:
    """The device's addresses of the array's first byte, and of the one after its last."""
    return span(unwrap(a))
