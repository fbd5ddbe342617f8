"""Evaluating a B-spline of order 0 to 5 whose coefficients are an array's elements."""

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
#: Coordinates are kept within this, so that they fit an index.
_FARTHEST = 2**30


def evaluate(
    data: DeviceArray,
    coordinates: DeviceArray,
    order: int,
    edge: int,
    beyond: complex,
    stream: Stream,
) -> DeviceArray:
    """The values at ``coordinates[:, ...]``, which are floats. A NaN among them gives `beyond`."""
    dtype = np.promote_types(data.dtype, coordinates.dtype)
    result = empty(coordinates.shape[1:], dtype, data.device)
    if result.size:
        arrays = [aligned_line(array, stream) for array in (result, data, coordinates)]
        function = _evaluating(data.ndim, order, narrowing(*arrays))
        launch = bind(function, -(-result.size // _THREADS), _THREADS, stream)
        launch(*arrays, data.shape, edge, dtype.type(beyond))
    return result


@functools.cache
def _evaluating(ndim: int, order: int, narrow: bool | str) -> VulkanDispatcher:
    width = order + 1
    #: A spline of even order has its knots halfway between the elements.
    knot = 0.0 if order % 2 else 0.5

    @kernel(narrow=narrow, fastmath={"contract"})
    def evaluate_spline(
        result: np.ndarray,
        data: np.ndarray,
        coordinates: np.ndarray,
        extents: Shape,
        edge: int,
        beyond: complex,
    ) -> None:
        point, real = global_id(0), coordinates.dtype.type
        if point >= len(result):
            return
        weights = local.array((ndim, width), coordinates.dtype)
        indices = local.array((ndim, width), np.int32)
        for axis in range(ndim):
            x = coordinates[axis * len(result) + point] + real(knot)
            if math.isnan(x):
                result[point] = beyond
                return
            x = min(max(x, real(-_FARTHEST)), real(_FARTHEST))
            whole = np.floor(x)
            for tap in range(width):
                indices[axis, tap] = inside(np.int32(whole) - order // 2 + tap, extents[axis], edge)
                weights[axis, tap] = tap == 0
            # The recurrence of Cox and de Boor, in which each weight is shared with the next.
            for degree in range(1, width):
                carried = real(0)
                for tap in range(degree + 1):
                    kept = weights[axis, tap] * (
                        (real(tap + 1) - (x - whole)) * (real(1) / real(degree))
                    )
                    weights[axis, tap], carried = kept + carried, weights[axis, tap] - kept

        total = result.dtype.type(0)
        for taps in range(width**ndim):
            weight, at, is_beyond = real(1), 0, False
            for axis in range(ndim):
                taps, tap = divmod(taps, width)
                weight *= weights[axis, tap]
                at = at * extents[axis] + indices[axis, tap]
                is_beyond |= indices[axis, tap] < 0
            total += weight * (beyond if is_beyond else data[np.uintp(at)])
        result[point] = total

    return evaluate_spline
