"""Finding values among sorted ones, and counting how many fall in each bin."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.words import GROUP, WORDS, absent, coding_of, flat, groups_for, ordered
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import atomic, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, global_size, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher

_COUNT = np.dtype(np.int64)
#: Up to this many bins are counted in shared memory first.
_SHARED_BINS = 2048
#: Groups beyond this many only add to the contention for the counts.
_ENOUGH_GROUPS = 4096
_MOST_EACH = 512


@planned
def search(table: DeviceArray, values: DeviceArray, right: bool, stream: Stream) -> DeviceArray:
    """``np.searchsorted`` for two arrays of one dtype: booleans, integers or floats."""
    out, coding = empty(values.shape, _COUNT, values.device), coding_of(values.dtype)
    if size := out.size:
        word = WORDS[values.itemsize]
        launch = _search_sorted[groups_for(size), GROUP, stream]
        table, values = flat(table, stream, word), flat(values, stream, word)
        launch(flat(out, stream), table, values, right, coding)
    return out


@kernel(narrow=False)
def _count_before(table: Any, size: Any, key: Any, right: Any, coding: Any) -> Any:
    """How many of the first `size` words come before `key`, or with `right` not after it."""
    low = 0
    while size > 0:
        half = size >> 1
        middle = ordered(type(key)(table[np.uint64(low + half)]), coding)
        passes = (middle < key) | (right & (middle == key))
        low, size = (low + half + 1, size - half - 1) if passes else (low, half)
    return low


@kernel(narrow=False)
def _search_sorted(out: Any, table: Any, values: Any, right: Any, coding: Any) -> None:
    i = global_id(0)
    if i < out.size:
        key = ordered(type(coding[0])(values[i]), coding)
        out[i] = _count_before(table, table.size, key, right, coding)


@planned
def count_bins(
    values: DeviceArray, bins: int, stream: Stream, edges: DeviceArray | None = None
) -> DeviceArray:
    """How many values fall in each bin. Those that fall in none are left out.

    A value is its bin's number, unless there are ascending `edges` of its dtype. Then a bin holds
    its lower edge, and the last one its upper edge too.
    """
    counts = empty((bins,), _COUNT, values.device)
    counts.fill(0, stream)
    if (size := values.size) and bins:
        word, coding = WORDS[values.itemsize], coding_of(values.dtype)
        words = flat(values, stream, word)
        groups = min(groups_for(size, 8 * GROUP), _ENOUGH_GROUPS)
        groups = max(groups, groups_for(size, _MOST_EACH * GROUP))
        edges = absent(words) if edges is None else flat(edges, stream, word)
        _count_kernel(bins <= _SHARED_BINS)[groups, GROUP, stream](counts, words, edges, coding)
    return counts


@functools.cache
def _count_kernel(in_shared: bool) -> VulkanDispatcher:
    room = _SHARED_BINS if in_shared else 1

    @kernel(narrow=False)
    def count_in_bins(counts: Any, values: Any, edges: Any, coding: Any) -> None:
        tally, register, bins = shared.array(room, np.int32), type(coding[0]), counts.size
        if in_shared:
            for number in range(local_id(0), bins, GROUP):
                tally[number] = 0
            barrier()
        for i in range(global_id(0), values.size, global_size(0)):
            word = register(values[np.uint64(i)])
            found = np.uint64(word)
            if edges.size:
                key = ordered(word, coding)
                found = np.uint64(_count_before(edges, bins, key, True, coding) - 1)
                if key > ordered(register(edges[bins]), coding):
                    found = np.uint64(bins)
            if found < np.uint64(bins):
                if in_shared:
                    atomic.add(tally, found, 1)
                else:
                    atomic.add(counts, found, 1)
        if in_shared:
            barrier()
            for number in range(local_id(0), bins, GROUP):
                if tally[number]:
                    atomic.add(counts, number, tally[number])

    return count_in_bins
