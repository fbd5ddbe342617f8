"""Reductions: `requests` has NumPy's rules, `passes` the plan and `kernel` the code."""

from __future__ import annotations

import numpy as np

from numba_vulkan.algorithms.elementwise.expressions import as_array, loaded
from numba_vulkan.algorithms.reduce.requests import Axes, How, normalized, reduced
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream

__all__ = ["reduce"]


def reduce(
    how: How, array: DeviceArray, axes: Axes, stream: Stream, dtype: np.dtype | None = None
) -> DeviceArray:
    """``how.reduce(array, axes, dtype)``, queued at once. `how` may be "argmin" or "argmax"."""
    wanted = None if dtype is None else np.dtype(dtype)
    return as_array(reduced(how, loaded(array), normalized(axes, array.ndim), stream, wanted))
