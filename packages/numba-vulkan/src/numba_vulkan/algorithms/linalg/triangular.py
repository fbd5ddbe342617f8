"""Solving with triangular matrices."""

from __future__ import annotations

import functools
import math

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.linalg.staging import load
from numba_vulkan.algorithms.matmul import Sizes, multiply
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.stacks import (
    Stack,
    bind,
    multiply_add,
    narrowing,
    new_stack,
    place,
    stack_of,
    unstacked,
)
from numba_vulkan.algorithms.tiled_products import SUBTRACT
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: The side of a block on the diagonal, and the threads of a workgroup that takes such blocks.
BLOCK, THREADS = 64, 128
#: Substitution mostly waits for memory, so it loads this many elements before it uses any.
_AHEAD = 8


def team_for(size: int) -> int:
    """The threads that work on `size` rows: a power of 2, so that teams fill a workgroup."""
    return 1 << (size - 1).bit_length()


@planned
def solve_triangular(
    a: DeviceArray, b: DeviceArray, stream: Stream, lower: bool, unit: bool
) -> DeviceArray:
    """The `x` of ``a @ x = b``, reading one triangle of `a`. The leading axes must be equal.

    With `unit`, the diagonal is taken for ones.
    """
    count, (size, columns) = math.prod(b.shape[:-2]), b.shape[-2:]
    x = new_stack((count, columns, size), b).transposed()
    result = unstacked(x, b.shape)
    if result.size:
        load(x, b, stream)
        solve = solve_lower if lower else solve_upper
        solve(stack_of(a, (count, size, size), stream), x, count, size, columns, stream, unit)
    return result


def solve_upper(
    a: Stack, b: Stack, count: int, size: int, columns: int, stream: Stream, unit: bool = False
) -> None:
    """Read backwards, an upper triangle is a lower one."""
    a = a.at(size - 1, size - 1)._replace(row=-a.row, column=-a.column)
    solve_lower(a, b.at(size - 1, 0)._replace(row=-b.row), count, size, columns, stream, unit)


def solve_lower(
    a: Stack,
    b: Stack,
    count: int,
    size: int,
    columns: int,
    stream: Stream,
    unit: bool = False,
    conjugate: bool = False,
) -> None:
    """Overwrite `b` with the solution. With `conjugate`, it is that for the conjugate of `a`."""
    if size <= BLOCK:
        team = team_for(size)
        groups = -(-count * columns * team // THREADS)
        launch = bind(_substitution(narrowing(a, b)), groups, THREADS, stream)
        launch(a, b, count, size, columns, team, unit, conjugate)
        return
    half = -(-size // (2 * BLOCK)) * BLOCK
    rest, sizes = b.at(half, 0), Sizes(count, size - half, columns, half)
    solve_lower(a, b, count, half, columns, stream, unit, conjugate)
    multiply(rest, a.at(half, 0), b, sizes, stream, SUBTRACT, int(conjugate))
    solve_lower(a.at(half, half), rest, count, size - half, columns, stream, unit, conjugate)


@kernel(fastmath={"contract"})
def substituted(
    a: Stack, matrix: int, size: int, leader: int, row: int, value: complex, unit: bool, flip: bool
) -> complex:
    """A team solves one lower triangle: each thread gives a row of `b`, and gets that of `x`.

    All of a workgroup's threads must call it.
    """
    solved, factors = shared.array(THREADS, a.data.dtype), local.array(_AHEAD, a.data.dtype)
    last = min(row, size - 1)
    for start in range(0, size, _AHEAD):
        for i in range(_AHEAD):
            factor = a.data[place(a, matrix, last, min(start + i, last))]
            factors[i] = factor.conjugate() if flip else factor
        for i in range(_AHEAD):
            if row == start + i:
                solved[np.uintp(leader + row)] = value = value if unit else value / factors[i]
            barrier()
            if row > start + i:
                value = multiply_add(-factors[i], solved[np.uintp(leader + start + i)], value)
    return value


@functools.cache
def _substitution(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow)
    def substitute(
        a: Stack, b: Stack, count: int, size: int, columns: int, team: int, unit: bool, flip: bool
    ) -> None:
        """A team takes a column of `b`, and each of its threads a row."""
        row = local_id(0) & (team - 1)
        matrix, column = divmod(global_id(0) // team, columns)
        busy = matrix < count and row < size
        value = b.data[place(b, matrix, row, column)] if busy else b.data.dtype.type(0)
        leader = local_id(0) - row
        value = substituted(a, min(matrix, count - 1), size, leader, row, value, unit, flip)
        if busy:
            b.data[place(b, matrix, row, column)] = value

    return substitute
