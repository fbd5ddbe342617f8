"""Products of float16 and bfloat16 matrices on matrix cores, summed in float32.

A workgroup walks along the inner dimension a slab at a time. Its threads bring the next slab of
each operand into registers, 16 bytes at a time, while its warps multiply the one in shared memory.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from numba_vulkan.frontend.intrinsics import local, matrix, shared
from numba_vulkan.frontend.intrinsics.grid import group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit

#: The elements and the words in a run of 16 bytes.
_RUN, _WORDS = 8, 4


class Tiling(NamedTuple):
    """A workgroup has `down` x `across` warps, of which each sums `rows` x `columns` results."""

    rows: int
    columns: int
    down: int
    across: int
    #: How many terms a slab holds, and how many slabs shared memory does.
    depth: int
    slabs: int

    @property
    def threads(self) -> int:
        return 32 * self.down * self.across


class Operand(NamedTuple):
    """Matrices whose lines start at multiples of 16 bytes. Steps count such runs."""

    words: np.ndarray
    to_matrix: int
    to_line: int


def _mover(side: int, depth: int, threads: int, along: bool) -> tuple:
    """What brings the slabs of one operand, whose lines lie `along` the sum or else across it."""
    lines, runs = (side, depth // _RUN) if along else (depth, side // _RUN)
    count = lines * runs // threads

    @jit
    def aim(operand: Operand, which: int, corner: int, extent: int, places: np.ndarray) -> int:
        # What lies beyond the edge only reaches sums that are not stored, so any value will do.
        for i in range(count):
            line, run = divmod(local_id(0) + i * threads, runs)
            if along:
                line = min(corner + line, extent - 1)
            else:
                run = min(corner // _RUN + run, (extent - 1) // _RUN)
            places[i] = which * operand.to_matrix + line * operand.to_line + run
        return runs if along else depth * operand.to_line

    @jit
    def fetch(operand: Operand, places: np.ndarray, offset: int, held: np.ndarray) -> None:
        for i in range(count):
            first = np.uintp((places[i] + offset) * _WORDS)
            for j in range(_WORDS):
                held[i, j] = operand.words[first + np.uintp(j)]

    @jit
    def lay_out(held: np.ndarray, slabs: np.ndarray, turn: int) -> None:
        for i in range(count):
            line, run = divmod(local_id(0) + i * threads, runs)
            for j in range(_WORDS):
                slabs[turn * lines + line, run * _WORDS + j] = held[i, j]

    # A run of padding spreads the lines over shared memory's banks.
    return aim, fetch, lay_out, count, lines, (runs + 1) * _WORDS


@functools.cache
def _product(tiling: Tiling, element: type, a_along: bool, b_along: bool) -> VulkanDispatcher:
    rows, columns, down, across, depth, slabs = tiling
    height, width = rows * down, columns * across
    aim_a, fetch_a, lay_a, a_count, a_lines, a_pitch = _mover(
        height, depth, tiling.threads, a_along
    )
    aim_b, fetch_b, lay_b, b_count, b_lines, b_pitch = _mover(width, depth, tiling.threads, b_along)
    a_shape, b_shape = (slabs * a_lines, a_pitch), (slabs * b_lines, b_pitch)

    @jit(narrow="ints")
    def product(c: np.ndarray, a: Operand, b: Operand, steps: int) -> None:
        which, top, left = group_id(2), group_id(1) * height, group_id(0) * width
        a_slabs, b_slabs = shared.array(a_shape, np.uint32), shared.array(b_shape, np.uint32)
        a_places, b_places = local.array(a_count, np.int32), local.array(b_count, np.int32)
        a_held = local.array((a_count, _WORDS), np.uint32)
        b_held = local.array((b_count, _WORDS), np.uint32)
        a_step = aim_a(a, which, top, c.shape[1], a_places)
        b_step = aim_b(b, which, left, c.shape[2], b_places)
        a_view, b_view = a_slabs.view(element), b_slabs.view(element)
        warp = local_id(0) // 32
        row, column = warp // across * rows, warp % across * columns

        sums = matrix.zeros((rows, columns), np.float32)
        fetch_a(a, a_places, 0, a_held)
        fetch_b(b, b_places, 0, b_held)
        for step in range(steps):
            turn = step & (slabs - 1)
            lay_a(a_held, a_slabs, turn)
            lay_b(b_held, b_slabs, turn)
            barrier()
            following = min(step + 1, steps - 1)
            fetch_a(a, a_places, following * a_step, a_held)
            fetch_b(b, b_places, following * b_step, b_held)
            if a_along:
                x = matrix.window(a_view, turn * a_lines + row, 0, (rows, depth))
            else:
                x = matrix.window(a_view.T, row, turn * a_lines, (rows, depth))
            if b_along:
                y = matrix.window(b_view.T, 0, turn * b_lines + column, (depth, columns))
            else:
                y = matrix.window(b_view, turn * b_lines, column, (depth, columns))
            sums = matrix.multiply_add(x, y, sums)
            if slabs == 1:
                barrier()
        matrix.store(c[which], top + row, left + column, sums)

    return product
