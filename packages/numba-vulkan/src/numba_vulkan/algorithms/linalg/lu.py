"""Gaussian elimination, a panel of columns at a time."""

from __future__ import annotations

import functools
import math

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.linalg.pivoting import PANEL, Pivots
from numba_vulkan.algorithms.linalg.staging import cleared_flag, copy, identity, load
from numba_vulkan.algorithms.linalg.triangular import (
    THREADS,
    solve_lower,
    solve_upper,
    substituted,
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
    stack_of,
)
from numba_vulkan.algorithms.tiled_products import SUBTRACT
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local
from numba_vulkan.frontend.intrinsics.grid import global_id, local_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit

#: A panel's terms are too few for a quick product. So the rest of a matrix of more than `_SMALL`
#: rows is brought up to date only after a block of this many columns. Such a block's panels
#: are taller than a heat, so their multipliers lie in the matrix.
_BLOCK, _SMALL = 256, 1024
#: Up to this many unknowns fit one thread's registers.
_TINY = 8


@planned
def solve(a: DeviceArray, b: DeviceArray | None, stream: Stream) -> tuple[DeviceArray, DeviceArray]:
    """The `x` of ``a @ x = b`` in C order, and a flag that is set if a matrix is singular.

    Their leading axes must be equal. With no `b`, `x` is the inverse.
    """
    result = empty(a.shape if b is None else b.shape, a.dtype, a.device)
    if not a.size:
        return result, cleared_flag(stream)
    count, size, columns = shape = math.prod(a.shape[:-2]), a.shape[-1], result.shape[-1]
    if not columns:
        work = new_stack((count, size, size), a).transposed()
        load(work, a, stream)
        return result, eliminate(work, count, size, size, stream).singular
    x = stack_of(result, shape, stream)
    if size <= PANEL:
        pivots = in_one_panel(a, stream)
        sides = pivots.factors if b is None else stack_of(b, shape, stream)
        team, narrow = 1 if size <= _TINY else team_for(size), narrowing(x, sides, pivots.factors)
        solving = _solving_alone(narrow) if size <= _TINY else _solving(narrow)
        launch = bind(solving, -(-count * columns * team // THREADS), THREADS, stream)
        launch(x, sides, b is None, pivots.factors, pivots.moves, columns, team)
        return result, pivots.singular
    sides = identity(size, a.dtype, stream) if b is None else stack_of(b, shape, stream)
    work = new_stack((count, size + columns, size), a).transposed()
    load(work, a, stream)
    copy(work.at(0, size), sides, shape, stream)
    pivots = eliminate(work, count, size, size + columns, stream)
    solve_upper(work, work.at(0, size), count, size, columns, stream)
    copy(x, work.at(0, size), shape, stream)
    return result, pivots.singular


def in_one_panel(a: DeviceArray, stream: Stream) -> Pivots:
    """Matrices of up to `PANEL` rows are factored by finding their pivots."""
    count, size = math.prod(a.shape[:-2]), a.shape[-1]
    pivots = Pivots(stack_of(a, (count, size, size), stream), count, size, stream)
    pivots.find(0)
    return pivots


def eliminate(a: Stack, count: int, size: int, columns: int, stream: Stream) -> Pivots:
    """Make the matrices upper triangular, along with the columns beyond `size`."""
    pivots, exchanging, start = Pivots(a, count, size, stream), _exchanging(narrowing(a)), 0
    while start < size and count:
        stop = start + _BLOCK if size - start > _SMALL else size
        reach = stop if stop < size else columns
        for first in range(start, stop, PANEL):
            width, panel = min(PANEL, size - first), a.at(first, first)
            pivots.find(first)
            groups = -(-count * (columns - start) * PANEL // THREADS)
            bind(exchanging, groups, THREADS, stream)(
                panel, pivots.factors, pivots.moves, first, width, start - first, reach - first,
                columns - start,
            )  # fmt: skip
            if below := size - first - width:
                rows = pivots.factors.at(width, 0)
                if size - first > pivots.heat:
                    rows = panel.at(width, 0)
                    solve_lower(panel.transposed(), rows.transposed(), count, width, below, stream)
                if right := reach - first - width:
                    sizes, beside = Sizes(count, below, right, width), panel.at(0, width)
                    multiply(panel.at(width, width), rows, beside, sizes, stream, SUBTRACT)
        if stop < size:
            beside, right = a.at(start, stop), columns - stop
            solve_lower(a.at(start, start), beside, count, _BLOCK, right, stream, unit=True)
            sizes = Sizes(count, size - stop, right, _BLOCK)
            multiply(a.at(stop, stop), a.at(stop, start), beside, sizes, stream, SUBTRACT)
        start = stop
    return pivots


@functools.cache
def _exchanging(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow)
    def exchange_rows(
        a: Stack, factors: Stack, moves: np.ndarray, first: int, width: int,
        left: int, reach: int, columns: int,
    ) -> None:  # fmt: skip
        """Bring a panel's pivot rows to its top, and finish their columns from 0 to `reach`.

        A team takes one of the `columns` that start at `left`, which is not positive.
        """
        row = local_id(0) % PANEL
        matrix, column = divmod(global_id(0) // PANEL, columns)
        busy, column = matrix < len(moves) and row < width, column + left
        rising = sinking = a.data.dtype.type(0)
        if busy:
            rising = a.data[place(a, matrix, moves[matrix, first + row, 0], column)]
            sinking = a.data[place(a, matrix, row, column)]
        # Its barriers also keep the reads above from the writes below.
        leader, matrix = local_id(0) - row, min(matrix, len(moves) - 1)
        solved = substituted(factors, matrix, width, leader, row, rising, True, False)
        if busy:
            if 0 <= column < width:
                rising = factors.data[place(factors, matrix, row, column)]
            elif width <= column < reach:
                rising = solved
            a.data[place(a, matrix, row, column)] = rising
            vacancy = moves[matrix, first + row, 1]
            if vacancy != row:
                a.data[place(a, matrix, vacancy, column)] = sinking

    return exchange_rows


@jit
def _side(b: Stack, inverts: bool, matrix: int, row: int, column: int) -> complex:
    if inverts:
        return b.data.dtype.type(1 if row == column else 0)
    return b.data[place(b, matrix, row, column)]


@functools.cache
def _solving(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow)
    def solve_factored(
        x: Stack, b: Stack, inverts: bool, a: Stack, moves: np.ndarray, columns: int, team: int
    ) -> None:
        """A team takes a column of `b`, which is the identity if it `inverts`."""
        count, size, _ = moves.shape
        row = local_id(0) & (team - 1)
        matrix, column = divmod(global_id(0) // team, columns)
        busy, value = matrix < count and row < size, x.data.dtype.type(0)
        if busy:
            value = _side(b, inverts, matrix, moves[matrix, row, 0], column)
        leader, matrix, last = local_id(0) - row, min(matrix, count - 1), size - 1
        value = substituted(a, matrix, size, leader, row, value, True, False)
        upper = Stack(a.data, a.start + last * (a.row + a.column), a.matrix, -a.row, -a.column)
        from_end = last - row if row < size else row
        value = substituted(upper, matrix, size, leader, from_end, value, False, False)
        if busy:
            x.data[place(x, matrix, row, column)] = value

    return solve_factored


@functools.cache
def _solving_alone(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow, fastmath={"contract"})
    def solve_tiny(
        x: Stack, b: Stack, inverts: bool, a: Stack, moves: np.ndarray, columns: int, team: int
    ) -> None:
        """As `solve_factored`, with one thread for a column."""
        count, size, _ = moves.shape
        matrix, column = divmod(global_id(0), columns)
        if matrix >= count:
            return
        found = local.array(_TINY, x.data.dtype)
        for i in range(_TINY):
            if i < size:
                found[i] = _side(b, inverts, matrix, moves[matrix, i, 0], column)
                for j in range(_TINY):
                    if j < i:
                        found[i] = multiply_add(-a.data[place(a, matrix, i, j)], found[j], found[i])
        for i in range(_TINY - 1, -1, -1):
            if i < size:
                for j in range(_TINY):
                    if i < j < size:
                        found[i] = multiply_add(-a.data[place(a, matrix, i, j)], found[j], found[i])
                found[i] /= a.data[place(a, matrix, i, i)]
        for i in range(_TINY):
            if i < size:
                x.data[place(x, matrix, i, column)] = found[i]

    return solve_tiny
