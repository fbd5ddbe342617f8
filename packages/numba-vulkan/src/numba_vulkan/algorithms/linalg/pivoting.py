"""Choosing the pivot rows of a panel: a few columns, from the diagonal down.

A team of threads holds a row each in registers, and eliminates with partial pivoting. A panel with
more rows than a workgroup has threads holds a tournament: each heat of rows sends its pivot rows on
to the next round. That takes a launch for each round, where a search of all the rows would take one
for each column.
"""

from __future__ import annotations

import functools

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.linalg.staging import cleared_flag
from numba_vulkan.algorithms.linalg.triangular import THREADS, team_for
from numba_vulkan.algorithms.stacks import Stack, bind, multiply_add, narrowing, new_stack, place
from numba_vulkan.arrays.array import empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import atomic, local, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit

#: The most columns in a panel.
PANEL = 32
#: The most rows in a heat. A GPU's workgroup has registers for about that many rows of float64.
_MOST_ROWS = 512
#: A bid has its thread's number in its low bits.
_LANES = 512
_INT32 = np.dtype(np.int32)


class Pivots:
    """What is found for the panels of some matrices, one panel after another."""

    def __init__(self, a: Stack, count: int, size: int, stream: Stream) -> None:
        self._a, self._count, self._size, self._stream = a, count, size, stream
        device, width = stream.device, min(size, PANEL)
        most = min(_MOST_ROWS, _MOST_ROWS * 8 // a.data.itemsize, device.features.max_invocations)
        self.heat = THREADS if device.features.is_cpu else 1 << most.bit_length() - 1
        #: Both triangles of the latest panel, as they lie once its pivot rows are on top. If it has
        #: more rows than a heat, this is only the top square.
        self.factors = new_stack((count, width, min(size, self.heat)), a.data).transposed()
        #: For each row of a top square: the row that takes its place, and where it goes itself
        #: unless it stays in the square. Both count from the panel's top.
        self.moves = empty((count, size, 2), _INT32, device)
        self.singular = cleared_flag(stream)
        room = size // self.heat * PANEL + PANEL if size > self.heat else 0
        self._rounds = [empty((count, room, 2), _INT32, device) for _ in range(1 + bool(room))]

    def find(self, first: int) -> None:
        """For the panel whose top left element is at this place on the diagonal."""
        a, rows = self._a.at(first, first), self._size - first
        width, held = min(rows, PANEL), max(team_for(min(self._size, PANEL)), 4)
        entrants, winners, qualified = self._rounds[0], self._rounds[-1], False
        while rows:
            threads = THREADS if rows <= THREADS else self.heat
            team = max(team_for(rows), held) if rows <= THREADS else threads
            heats = -(-rows // team)
            playing = _playing(threads, held, narrowing(a, self.factors))
            launch = bind(playing, -(-self._count * heats * team // threads), threads, self._stream)
            results, start = (winners, 0) if heats > 1 else (self.moves, first)
            launch(self.factors, results, self.singular, start, a, entrants, qualified, rows,
                   width, heats, team)  # fmt: skip
            rows = (heats - 1) * width + min(rows - (heats - 1) * team, width) if heats > 1 else 0
            entrants, winners, qualified = winners, entrants, True


@jit
def _grade(value: complex) -> np.int32:
    """The leading 22 bits of the magnitude, which are 0 for zero alone."""
    magnitude = local.array(1, type(value.real))
    magnitude[0] = abs(value.real) + abs(value.imag)
    return np.int32(max(magnitude.view(np.uint32)[-1] >> 9 & 2**22 - 1, magnitude[0] != 0))


@functools.cache
def _playing(threads: int, held: int, narrow: bool | str) -> VulkanDispatcher:
    """A thread holds `held` columns."""
    longer = held + 1

    @kernel(narrow=narrow, fastmath={"contract"})
    def choose_pivots(
        factors: Stack, moves: np.ndarray, singular: np.ndarray, start: int,
        a: Stack, entrants: np.ndarray, qualified: bool,
        rows: int, width: int, heats: int, team: int,
    ) -> None:  # fmt: skip
        """The rows are those that `entrants` lists if they have `qualified`, and else the first."""
        bids, winners = shared.array(threads, np.int32), shared.array(threads, np.int32)
        pivot_rows = shared.array((threads // held, held), a.data.dtype, 16)
        # Registers have no index, so what is left of a row moves up in them at each step.
        left = local.array(held, a.data.dtype)
        # This one belongs in memory. Mesa would put up to 256 bytes in registers too, which fills
        # all of Apple's and ends its compiler.
        done = local.array(longer, a.data.dtype)
        thread, zero = local_id(0), a.data.dtype.type(0)
        lane = thread & (team - 1)
        matrix, heat = divmod(np.uintp(global_id(0)) // np.uintp(team), np.uintp(heats))
        leader, row = thread - lane, np.intp(heat) * team + lane
        pivot_row = pivot_rows[np.uintp(leader // held)]
        playing = entered = matrix < len(moves) and row < rows
        if playing and qualified:
            row = entrants[matrix, row, 0]
        corner = np.intp(place(a, np.intp(matrix), row, 0)) if playing else a.start
        for column in range(held):
            left[column] = a.data[np.uintp(corner + min(column, width - 1) * a.column)]
        bids[thread] = 0
        barrier()

        rank = width
        for step in range(width):
            bid = np.int32(_grade(left[0]) * _LANES + (_LANES - 1 - lane) if playing else -1)
            atomic.max(bids, np.uintp(leader + step), bid)
            barrier()
            if bid == bids[np.uintp(leader + step)]:
                rank, playing = step, False
                winners[np.uintp(leader + step)] = row
                for column in range(held):
                    pivot_row[column] = left[column]
            barrier()
            if playing:
                factor = left[0] / pivot_row[0] if pivot_row[0] != zero else zero
                done[np.uintp(step)] = factor
                for column in range(1, held):
                    left[column - 1] = multiply_add(-factor, pivot_row[column], left[column])

        if rank < width:
            moves[matrix, start + np.intp(heat) * width + rank, 0] = row
        if heats > 1 or not entered:
            return
        goal = lane
        if lane < width:
            goal = _vacancy(winners[leader : leader + width], lane)
            moves[matrix, start + lane, 1] = goal
        if rank < width:
            goal = rank
            if left[0] == zero:
                singular[0] = 1
        elif qualified:
            return
        corner = np.intp(place(factors, np.intp(matrix), goal, 0))
        for column in range(held):
            if column < rank:
                factors.data[np.uintp(corner + column * factors.column)] = done[column]
            if rank + column < width:
                factors.data[np.uintp(corner + (rank + column) * factors.column)] = left[column]

    return choose_pivots


@jit
def _vacancy(winners: np.ndarray, row: int) -> int:
    """The place below the top square that one of its rows takes, or `row` if that is a winner."""
    for winner in winners:
        if winner == row:
            return row
    while row < len(winners):
        row = winners[row]
    return row
