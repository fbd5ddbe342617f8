"""The Cholesky factorisation."""

from __future__ import annotations

import functools
import math

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.linalg.staging import cleared_flag, load
from numba_vulkan.algorithms.linalg.triangular import (
    BLOCK,
    THREADS,
    solve_lower,
    team_for,
)
from numba_vulkan.algorithms.matmul import Sizes, multiply
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.stacks import (
    Stack,
    bind,
    multiply_add,
    narrowing,
    new_stack,
    place,
    unstacked,
)
from numba_vulkan.algorithms.tiled_products import SUBTRACT
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: A thread keeps a row of a block in registers.
_ROW_BYTES = 512


@planned
def cholesky(a: DeviceArray, stream: Stream) -> tuple[DeviceArray, DeviceArray]:
    """The factors, and a flag that is set if a matrix is not positive definite.

    Only the lower triangles count, of the matrices and of the factors.
    """
    count, size = math.prod(a.shape[:-2]), a.shape[-1]
    work = new_stack((count, size, size), a).transposed()
    factors, failed = unstacked(work, a.shape), cleared_flag(stream)
    load(work, a, stream)
    team = min(max(team_for(size), 4), BLOCK, _ROW_BYTES // a.itemsize)
    factoring = _factoring(team, narrowing(work))
    for first in range(0, size if count else 0, team):
        width, corner = min(team, size - first), work.at(first, first)
        if first:
            done, sizes = work.at(first, 0), Sizes(count, size - first, width, first)
            multiply(corner, done, done.transposed(), sizes, stream, SUBTRACT, conjugate=2)
        bind(factoring, -(-count * team // THREADS), THREADS, stream)(corner, failed, count, width)
        if below := size - first - width:
            rows = corner.at(width, 0).transposed()
            solve_lower(corner, rows, count, width, below, stream, conjugate=True)
    return factors, failed


@functools.cache
def _factoring(team: int, narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow, fastmath={"contract"})
    def factor_block(a: Stack, failed: np.ndarray, count: int, size: int) -> None:
        """Each thread of a team takes a row, which turns round, as registers have no index."""
        # A column from the diagonal down, and zeros to meet what has turned round.
        columns = shared.array((THREADS // team, team), a.data.dtype, 16)
        values, zero = local.array(team, a.data.dtype), a.data.dtype.type(0)
        matrix, row = divmod(global_id(0), team)
        column, busy = columns[local_id(0) // team], matrix < count and row < size
        for j in range(team):
            values[j] = a.data[place(a, matrix, row, j)] if busy and j <= row else zero
        fails = False
        for step in range(size):
            factor, is_below = values[0], busy and row >= step
            column[(row - step) & (team - 1)] = factor.conjugate() if is_below else zero
            barrier()
            if is_below:
                square = column[0].real
                fails |= square <= 0
                scaled, root = factor / square, math.sqrt(square)
                for j in range(1, team):
                    values[j] = multiply_add(-scaled, column[j], values[j])
                factor = a.data.dtype.type(root) if step == row else factor / root
            for j in range(1, team):
                values[j - 1] = values[j]
            values[team - 1] = factor
            barrier()
        for turned in range(team):
            if busy and (turned + size) % team <= row:
                a.data[place(a, matrix, row, (turned + size) % team)] = values[turned]
        if fails:
            failed[0] = 1

    return factor_block
