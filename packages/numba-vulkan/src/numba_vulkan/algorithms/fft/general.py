"""A pass of any radix by one small kernel, so that a new length compiles nothing.

Each thread works out single results of a stage, as plain sums. That is several times the arithmetic
of butterflies, which does not show until arrays are large.
"""

from __future__ import annotations

import functools

import numpy as np

from numba_vulkan.algorithms.fft.passes import Pass, Source, Target, locate, long_root, read, write
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.stacks import bind, multiply_add, narrowing
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import shared
from numba_vulkan.frontend.intrinsics.grid import group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher

_THREADS = 128
#: A long sum is made of runs of this many terms, which keeps its rounding errors small.
_RUN = 16


def capacity(itemsize: int) -> int:
    """The points that a workgroup holds, twice over, in the shared memory that every device has."""
    return 16384 // (2 * itemsize)


def run(source: Source, target: Target, work: Pass, table: DeviceArray, stream: Stream) -> None:
    points, radix = capacity(table.itemsize), work.radix
    # Few lines are spread over many workgroups, as long as each has work for its threads.
    lines = min(max(work.lines // 512, -(-_THREADS // radix)), points // radix)
    transform = _transforming(points, narrowing(source.stack, target.stack))
    launch = bind(transform, -(-work.lines // lines), _THREADS, stream)
    launch(source, target, work, table, lines)


@functools.cache
def _transforming(points: int, narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow, fastmath={"contract"})
    def transform_lines(
        source: Source, target: Target, work: Pass, table: np.ndarray, most: int
    ) -> None:
        tile = shared.array((2, points), table.dtype)
        first, radix = group_id(0) * most, work.radix
        lines = min(most, work.lines - first)
        for cell in range(local_id(0), lines * radix, _THREADS):
            point, line = divmod(cell, lines)
            matrix, column, row, phase = locate(work, first + line)
            value = read(source, work.length, matrix, row + point * work.spacing, column)
            if work.done > 1:
                value *= long_root(table, radix, work, phase * point * (work.spacing // work.done))
            tile[0, cell] = value
        barrier()

        turn, done = 0, 1
        while done < radix:
            left, factor = radix // done, 2
            while left % factor:
                factor += 1
            factor = 4 if left % 4 == 0 else factor
            for cell in range(local_id(0), lines * radix, _THREADS):
                point, line = divmod(cell, lines)
                block, phase = divmod(point, done * factor)
                at = (block * done + phase % done) * lines + line
                step, power = phase * (left // factor), 0
                total, apart = tile[turn, at], radix // factor * lines
                for start in range(1, factor, _RUN):
                    part = table.dtype.type(0)
                    for _ in range(min(_RUN, factor - start)):
                        at += apart
                        power += step - radix if power + step >= radix else step
                        part = multiply_add(tile[turn, np.uintp(at)], table[np.uintp(power)], part)
                    total += part
                tile[1 - turn, cell] = total
            turn, done = 1 - turn, done * factor
            barrier()

        for cell in range(local_id(0), lines * radix, _THREADS):
            point, line = divmod(cell, lines)
            matrix, column, row, phase = locate(work, first + line)
            row = (row - phase) * radix + phase + point * work.done
            write(target, matrix, row, column, tile[turn, cell])

    return transform_lines
