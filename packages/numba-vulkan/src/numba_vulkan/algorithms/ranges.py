"""Totals over ranges of an axis, which may overlap and be of any length.

The axis is totalled in blocks, those again in blocks, and so on. A long range is then its ragged
ends, and a range of whole blocks one level up.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.scan import REGROUPABLE, part_totals
from numba_vulkan.algorithms.words import GROUP, flat, groups_for
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher

_BITS = 5
_BLOCK = 1 << _BITS


@planned
def reduce_ranges(
    ufunc: np.ufunc,
    array: DeviceArray,
    axis: int,
    starts: DeviceArray,
    stops: DeviceArray,
    stream: Stream,
) -> DeviceArray:
    """Combine each ``starts[k]:stops[k]`` of an axis. The int64 ranges lie inside, none empty."""
    shape, inner = array.shape, math.prod(array.shape[axis + 1 :])
    out = empty((*shape[:axis], starts.size, *shape[axis + 1 :]), array.dtype, array.device)
    if not out.size:
        return out
    levels = [(flat(array, stream), shape[axis])]
    while ufunc in REGROUPABLE and levels[-1][1] > 2 * _BLOCK:
        values, length = levels[-1]
        blocks = length // _BLOCK
        levels.append((part_totals(ufunc, values, length, inner, _BLOCK, blocks, stream), blocks))
    launch = _range_kernel(ufunc)[groups_for(out.size), GROUP, stream]
    totals, starts, stops = flat(out, stream), flat(starts, stream), flat(stops, stream)
    for level, (values, length) in reversed(list(enumerate(levels))):
        launch(totals, values, starts, stops, length, inner, _BITS * level, level + 1 < len(levels))
    return out


@functools.cache
def _range_kernel(combine: np.ufunc) -> VulkanDispatcher:
    @kernel(narrow=False)
    def total_ranges(
        totals: Any, values: Any, starts: Any, stops: Any, length: Any, inner: Any, shift: Any,
        has_blocks: Any,
    ) -> None:  # fmt: skip
        i = global_id(0)
        if i >= totals.size:
            return
        piece, column = divmod(i, inner)
        row, which = divmod(piece, starts.size)
        low, high = max(-(-starts[which] >> shift), 0), min(stops[which] >> shift, length)
        if low >= high:
            return
        first = row * length * inner + column
        if has_blocks and high - low > 2 * _BLOCK:
            total, blocks_start, blocks_end = totals[i], -(-low & -_BLOCK), high & -_BLOCK
        else:
            total, blocks_start, blocks_end = values[first + low * inner], high, high
            low += 1
        for k in range(low, blocks_start):
            total = combine(total, values[first + k * inner])
        for k in range(blocks_end, high):
            total = combine(total, values[first + k * inner])
        totals[i] = total

    return total_ranges
