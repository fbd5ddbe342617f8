"""Sorts short rows in shared memory, by a bitonic network.

Each row is padded to a power of 2, and a group takes as many rows as fill its tile. Equal keys are
ordered by their positions, which makes the network stable.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.words import WORDS, Coding, groups_for, ordered
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import shared
from numba_vulkan.frontend.intrinsics.grid import group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: So many keys of 8 bytes, with their positions, fit the 16 KiB that every device has.
TILE = 1024


def sort_rows(
    values: DeviceArray,
    positions: DeviceArray,
    keys: DeviceArray,
    length: int,
    coding: Coding,
    stream: Stream,
) -> None:
    features, width_bits = keys.device.features, (length - 1).bit_length()
    threads = 32 if features.is_cpu else 512 if features.max_invocations >= 512 else 128
    groups = groups_for(keys.shape[0] // length, TILE >> width_bits)
    network = _network(max(keys.itemsize, 4), threads)
    network[groups, threads, stream](values, positions, keys, length, width_bits, coding)


@functools.cache
def _network(key_bytes: int, threads: int) -> VulkanDispatcher:
    register = WORDS[key_bytes].type

    @kernel(narrow=False)
    def sort_short_rows(
        values: Any, positions: Any, keys: Any, length: Any, width_bits: Any, coding: Any
    ) -> None:
        ranks, origins = shared.array(TILE, register), shared.array(TILE, np.uint32)
        t, width_bits = local_id(0), width_bits & 15
        width, first_row = 1 << width_bits, group_id(0) * (TILE >> width_bits)
        for k in range(TILE // threads):
            slot = k * threads + t
            column = slot & (width - 1)
            at = np.uint64((first_row + (slot >> width_bits)) * length + column)
            inside = column < length and at < np.uint64(keys.size)
            ranks[slot] = ordered(register(keys[at]), coding) if inside else coding[-1]
            origins[slot] = column
        barrier()

        for stage in range(np.int32(width_bits)):
            # The first step of a stage mirrors the upper half, so that every step sorts upwards.
            gap, mirror = np.uint32(1 << stage), np.uint32((2 << stage) - 1)
            while gap:
                for k in range(TILE // 2 // threads):
                    pair = np.uint32(k * threads + t)
                    low = np.uint32(pair + (pair & -gap))
                    high = np.uint32(low ^ mirror)
                    a, b, i, j = ranks[low], ranks[high], origins[low], origins[high]
                    if (a > b) | ((a == b) & (i > j)):
                        ranks[low], ranks[high], origins[low], origins[high] = b, a, j, i
                gap = mirror = np.uint32(gap >> 1)
                barrier()

        for k in range(TILE // threads):
            slot = k * threads + t
            start, column = (first_row + (slot >> width_bits)) * length, slot & (width - 1)
            if column < length and start < keys.size:
                if values.size:
                    values[np.uint64(start + column)] = keys[np.uint64(start + origins[slot])]
                else:
                    positions[np.uint64(start + column)] = origins[slot]

    return sort_short_rows
