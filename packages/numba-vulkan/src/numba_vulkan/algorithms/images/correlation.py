"""Direct correlation with an array of weights."""

from __future__ import annotations

import functools
import math

import numpy as np

from numba_vulkan.algorithms.images.edges import inside
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.stacks import aligned_line, bind, narrowing
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher

_THREADS = 128


def correlate(
    data: DeviceArray,
    weights: DeviceArray,
    shape: Shape,
    shifts: Shape,
    stream: Stream,
    edge: int,
    beyond: complex = 0,
    *,
    skip_zeros: bool = False,
) -> DeviceArray:
    """``result[i] = sum(weights[k] * data[i + k + shifts] for each k)``, for `i` within `shape`.

    The arrays have one dtype and as many axes. With `skip_zeros`, a weight of 0 hides a NaN.
    """
    result = empty(shape, data.dtype, data.device)
    if not result.size:
        return result
    # Idle axes at each end are merged, so that the kernel for two axes serves most calls.
    axes = list(zip(shape, data.shape, weights.shape, shifts, strict=True))
    busy = [i for i, (n, m, taps, shift) in enumerate(axes) if (m, taps, shift) != (n, 1, 0)]
    first, end = (busy[0], busy[-1] + 1) if busy else (0, 0)
    rows, columns = math.prod(shape[:first]), math.prod(shape[end:])
    axes = axes[first:end]
    if rows > 1 or len(axes) < 2:
        axes.insert(0, (rows, rows, 1, 0))
    arrays = [aligned_line(array, stream) for array in (result, data, weights)]
    launch = bind(
        _correlating(len(axes), narrowing(*arrays)), -(-result.size // _THREADS), _THREADS, stream
    )
    launch(*arrays, *zip(*axes, strict=True), columns, edge, data.dtype.type(beyond), skip_zeros)
    return result


@functools.cache
def _correlating(ndim: int, narrow: bool | str) -> VulkanDispatcher:
    last = ndim - 1

    @kernel(narrow=narrow, fastmath={"contract"})
    def correlate_elements(
        result: np.ndarray,
        data: np.ndarray,
        weights: np.ndarray,
        shape: Shape,
        extents: Shape,
        taps: Shape,
        shifts: Shape,
        columns: int,
        edge: int,
        beyond: complex,
        skip_zeros: bool,
    ) -> None:
        if global_id(0) >= len(result):
            return
        corner = local.array(ndim, np.int64)
        rest, column = divmod(global_id(0), columns)
        for axis in range(last, -1, -1):
            rest, index = divmod(rest, shape[axis])
            corner[axis] = index + shifts[axis]
        total = zero = result.dtype.type(0)
        for start in range(0, len(weights), taps[last]):
            rest, line, step, is_beyond = start // taps[last], 0, extents[last], False
            for axis in range(last - 1, -1, -1):
                rest, tap = divmod(rest, taps[axis])
                index = inside(corner[axis] + tap, extents[axis], edge)
                line, step, is_beyond = (
                    line + index * step,
                    step * extents[axis],
                    is_beyond | (index < 0),
                )
            for tap in range(taps[last]):
                weight, value = weights[np.uintp(start + tap)], beyond
                index = inside(corner[last] + tap, extents[last], edge)
                if index >= 0 and not is_beyond:
                    value = data[np.uintp((line + index) * columns + column)]
                if weight != zero or not skip_zeros:
                    total += weight * value
        result[global_id(0)] = total

    return correlate_elements
