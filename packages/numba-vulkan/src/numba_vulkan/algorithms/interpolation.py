"""Linear interpolation in a table, with the search and the arithmetic in one kernel."""

from __future__ import annotations

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.grid import global_id


@kernel(narrow=False)
def interpolate(
    points: np.ndarray, places: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    i = global_id(0)
    if i >= len(points):
        return
    x, low, high = np.float64(points[i]), 0, len(places) - 1
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if places[middle] <= x else (low, middle - 1)
    high = min(low + 1, len(places) - 1)
    x0, x1, y0, y1 = places[low], places[high], values[low], values[high]
    if x != x:
        out[i] = x
    elif low == high or x <= x0 or y0 == y1:
        out[i] = y0
    else:
        slope = (y1 - y0) / (x1 - x0)
        y = slope * (x - x0) + y0
        # From an infinite value the line is NaN, and from its other end it may not be.
        out[i] = y if y == y else slope * (x - x1) + y1


def interpolated(
    points: DeviceArray, places: DeviceArray, values: DeviceArray, stream: Stream
) -> DeviceArray:
    """All are vectors. `places` ascend, and beyond them the nearest value holds."""
    out = empty(points.shape, np.dtype(np.float64), points.device)
    if out.size:
        interpolate.forall(out.size, local_size=128, stream=stream)(points, places, values, out)
    return out
