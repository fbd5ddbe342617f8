"""The Cholesky factorisation."""

from __future__ import annotations

import functools
import math

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.linalg.staging import cleared_flag, copy, load
from numba_vulkan.algorithms.linalg.triangular import (
    BLOCK,
    THREADS,
    solve_lower,
    team_for,
)
from numba_vulkan.algorithms.matmul import SUBTRACT, Sizes, multiply, multiply_add
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.stacks import Stack, as_array, bind, narrowing, new_stack, place
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher


@planned
def cholesky(a: DeviceArray, stream: Stream) -> tuple[DeviceArray, DeviceArray]:
    """The factors, and a flag that is set if a matrix is not positive definite.

    Only the lower triangles count, of the matrices and of the factors.
    """
    count, size = math.prod(a.shape[:-2]), a.shape[-1]
    work = new_stack((count, size, size), a).transposed()
    factors, failed = as_array(work, a.shape), cleared_flag(stream)
    load(work, a, stream)
    scratch = new_stack((count, min(BLOCK, size), min(BLOCK, size)), a).transposed()
    for first in range(0, size if count else 0, BLOCK):
        width, corner = min(BLOCK, size - first), work.at(first, first)
        if first:
            done, sizes = work.at(first, 0), Sizes(count, size - first, width, first)
            multiply(corner, done, done.transposed(), sizes, stream, SUBTRACT, conjugate=2)
        team = team_for(width)
        launch = bind(_factoring(narrowing(work)), -(-count * team // THREADS), THREADS, stream)
        launch(scratch, corner, failed, count, width, team)
        copy(corner, scratch, (count, width, width), stream)
        if below := size - first - width:
            rows = corner.at(width, 0).transposed()
            solve_lower(corner, rows, count, width, below, stream, conjugate=True)
    return factors, failed


@functools.cache
def _factoring(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow, fastmath={"contract"})
    def factor_block(
        factors: Stack, a: Stack, failed: np.ndarray, count: int, size: int, team: int
    ) -> None:
        """Each thread of a team takes a row. Results go elsewhere, and last, as in `lu`."""
        columns, values = shared.array(THREADS, a.data.dtype), local.array(BLOCK, a.data.dtype)
        thread = local_id(0)
        row, matrix = thread & (team - 1), global_id(0) // team
        leader, own = thread - row, row + 1 if matrix < count and row < size else 0
        for column in range(own):
            values[column] = a.data[place(a, matrix, row, column)]
        fails = False
        for step in range(size):
            if step < own:
                columns[thread] = values[step]
            barrier()
            if step < own:
                square = columns[leader + step].real
                fails |= square <= 0
                factor = values[step] / square
                for column in range(step + 1, own):
                    other = columns[leader + column].conjugate()
                    values[column] = multiply_add(-factor, other, values[column])
                root = math.sqrt(square)
                values[step] = root if step == row else values[step] / root
            barrier()
        for column in range(size if own else 0):
            factors.data[place(factors, matrix, row, column)] = values[min(column, row)]
        if fails:
            failed[0] = 1

    return factor_block
