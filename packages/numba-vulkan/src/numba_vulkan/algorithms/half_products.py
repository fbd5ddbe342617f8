"""Products of float16 and bfloat16 matrices on matrix cores, summed in float32.

A workgroup walks along the inner dimension a slab at a time. Its threads bring the next slab of
each operand into registers, 16 bytes at a time, while its warps multiply the one in shared memory.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from numba_vulkan.algorithms.elementwise import assign
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.stacks import Stack, as_array, narrowing
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local, matrix, shared
from numba_vulkan.frontend.intrinsics.grid import group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.frontend.target.bundles import Tile
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit
from nv_compiler import Features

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
    #: How many slabs are on their way through registers: 1 or 2.
    ahead: int = 1

    @property
    def threads(self) -> int:
        return 32 * self.down * self.across

    def grid(self, count: int, rows: int, columns: int) -> tuple[int, int, int]:
        across = -(-columns // (self.columns * self.across))
        return across, -(-rows // (self.rows * self.down)), count

    def fits(self, features: Features) -> bool:
        sides = self.rows * self.down + self.columns * self.across
        nbytes = 2 * self.slabs * (sides + 2 * _RUN) * (self.depth + _RUN)
        return nbytes <= features.max_shared_bytes and self.threads <= features.max_invocations


#: From the fastest on large matrices to one that fits every device.
_TILINGS = (Tiling(64, 64, 2, 4, 32, 1), Tiling(64, 32, 2, 4, 32, 2), Tiling(32, 32, 2, 2, 32, 1))
#: A processor's driver compiles slowly, and gains nothing from large tiles.
_ON_CPU = Tiling(16, 16, 2, 2, 32, 1)
#: About this many workgroups keep a large GPU busy.
_ENOUGH_GROUPS = 128


class Operand(NamedTuple):
    """Matrices whose lines start at multiples of 16 bytes. Steps count such runs."""

    words: DeviceArray
    to_matrix: int
    to_line: int


class Side(NamedTuple):
    """An operand, with what a thread of the kernel keeps of it."""

    operand: Operand
    #: Where the thread's runs of the first slab lie, and the runs that are on their way.
    places: np.ndarray
    held: np.ndarray
    slabs: np.ndarray


def suits_cores(a: DeviceArray, b: DeviceArray) -> bool:
    """Whether `multiply_halves` can multiply these, and is the faster way."""
    offered = {name for name, *_ in a.device.features.matrix_shapes} - {"int8"}
    if not offered or a.dtype.type.__name__ not in offered:
        return False
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    count = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) if a.ndim + b.ndim > 4 else 1
    # Each workgroup sums all the terms, so a small result with many would leave the device idle.
    is_deep = terms > 2048 and count * rows * columns < 64 * terms
    return min(rows, columns, terms) >= 16 and not is_deep


def multiply_halves(c: DeviceArray, a: Stack, b: Stack, terms: int, stream: Stream) -> bool:
    """Put ``a @ b`` into `c`, which is in C order and has three axes, unless they are too large."""
    count, rows, columns = c.shape
    if not narrowing(a, b) or count * (rows + columns + 2 * _RUN) * (terms + 64) + c.size >= 2**30:
        return False
    tiling = _tiling(stream.device.features, count, rows, columns)
    steps = -(-terms // (tiling.depth * tiling.ahead)) * tiling.ahead
    (first, a_along), (second, b_along) = (
        _operand(stack, (count, extent, terms), steps * tiling.depth, stream)
        for stack, extent in ((a, rows), (b.transposed(), columns))
    )
    product = _product(tiling, c.dtype, a_along, b_along)
    launch = product[tiling.grid(count, rows, columns), tiling.threads, stream]
    launch.with_options(merge=1)(c, first, second, steps)
    return True


def _tiling(features: Features, count: int, rows: int, columns: int) -> Tiling:
    """The largest that fills the device, and lies mostly within the result."""
    if features.is_cpu:
        return _ON_CPU
    for tiling in _TILINGS[:-1]:
        groups = math.prod(tiling.grid(count, rows, columns))
        covered = groups * tiling.rows * tiling.columns * tiling.down * tiling.across
        full = covered <= 1.3 * count * rows * columns
        if groups >= _ENOUGH_GROUPS and full and tiling.fits(features):
            return tiling
    return _TILINGS[-1]


def _operand(
    stack: Stack, shape: tuple[int, int, int], padded: int, stream: Stream
) -> tuple[Operand, bool]:
    """The matrices, whose columns are the terms, and whether their lines lie along those.

    They are copied unless their lines are whole aligned runs, and the terms fill the slabs.
    """
    (count, extent, terms), bits = shape, stack.data.view(np.uint16)
    along = stack.column == 1
    to_line, length = (stack.row, terms) if along else (stack.column, extent)
    start = bits.address + 2 * stack.start
    aligned = start % 16 == 0 and math.gcd(_RUN, stack.matrix, to_line, length) == _RUN
    forwards = min(stack.matrix, to_line) >= 0 and (along or stack.row == 1)
    if not (aligned and forwards and terms == padded):
        count = count if stack.matrix else 1
        given = as_array(stack._replace(data=bits), (count, extent, terms))
        along = abs(stack.column) <= abs(stack.row)
        whole = (count, extent, padded) if along else (count, padded, -(-extent // _RUN) * _RUN)
        copy = empty(whole, bits.dtype, bits.device)
        target = copy if along else copy._permuted((0, 2, 1))[:, :extent]
        assign(target[:, :, :terms], given, stream)
        if padded > terms:
            assign(target[:, :, terms:], 0, stream)
        bits, to_line = copy.reshape(-1), whole[2]
        stack = Stack(bits, 0, whole[1] * whole[2] if stack.matrix else 0, 0, 0)
    size = (len(bits) - stack.start) // 2
    words = bits._view((size,), (4,), np.dtype(np.uint32), offset=2 * stack.start)
    return Operand(words, stack.matrix // _RUN, to_line // _RUN), along


def _mover(side: int, depth: int, threads: int, along: bool) -> tuple:
    """What brings the slabs of one operand, whose lines lie `along` the sum or else across it."""
    lines, runs = (side, depth // _RUN) if along else (depth, side // _RUN)
    count, left_over = divmod(lines * runs, threads)
    assert not left_over, "a tiling deals each slab out evenly"

    @jit
    def aim(it: Side, which: int, corner: int, extent: int) -> None:
        # What lies beyond the edge only reaches sums that are not stored, so any value will do.
        for i in range(count):
            line, run = divmod(local_id(0) + i * threads, runs)
            if along:
                line = min(corner + line, extent - 1)
            else:
                run = min(corner // _RUN + run, (extent - 1) // _RUN)
            it.places[i] = which * it.operand.to_matrix + line * it.operand.to_line + run

    @jit
    def fetch(it: Side, stage: int, step: int) -> None:
        offset = step * (runs if along else depth * it.operand.to_line)
        for i in range(count):
            first = np.uintp((it.places[i] + offset) * _WORDS)
            for j in range(_WORDS):
                it.held[stage, i, j] = it.operand.words[first + np.uintp(j)]

    @jit
    def lay_out(it: Side, stage: int, turn: int) -> None:
        for i in range(count):
            line, run = divmod(local_id(0) + i * threads, runs)
            for j in range(_WORDS):
                it.slabs[turn * lines + line, run * _WORDS + j] = it.held[stage, i, j]

    # A run of padding spreads the lines over shared memory's banks.
    return aim, fetch, lay_out, count, lines, (runs + 1) * _WORDS


@functools.cache
def _product(tiling: Tiling, dtype: np.dtype, a_along: bool, b_along: bool) -> VulkanDispatcher:
    rows, columns, down, across, depth, slabs, ahead = tiling
    element: Any = dtype.type
    height, width, threads = rows * down, columns * across, tiling.threads
    aim_a, fetch_a, lay_a, a_count, a_lines, a_pitch = _mover(height, depth, threads, a_along)
    aim_b, fetch_b, lay_b, b_count, b_lines, b_pitch = _mover(width, depth, threads, b_along)
    a_shape, b_shape = (slabs * a_lines, a_pitch), (slabs * b_lines, b_pitch)

    @jit
    def advance(a: Side, b: Side, sums: Tile, stage: int, turn: int, following: int) -> Tile:
        """Multiply the slabs that `stage` holds, and have it fetch the `following` ones."""
        warp = local_id(0) // 32
        row, column = warp // across * rows, warp % across * columns
        lay_a(a, stage, turn)
        lay_b(b, stage, turn)
        barrier()
        fetch_a(a, stage, following)
        fetch_b(b, stage, following)
        a_view, b_view = a.slabs.view(element), b.slabs.view(element)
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
        return sums

    @kernel
    def product(c: np.ndarray, first: Operand, second: Operand, steps: int) -> None:
        which, top, left = group_id(2), group_id(1) * height, group_id(0) * width
        a = Side(
            first,
            local.array(a_count, np.int32),
            local.array((ahead, a_count, _WORDS), np.uint32),
            shared.array(a_shape, np.uint32),
        )
        b = Side(
            second,
            local.array(b_count, np.int32),
            local.array((ahead, b_count, _WORDS), np.uint32),
            shared.array(b_shape, np.uint32),
        )
        aim_a(a, which, top, c.shape[1])
        aim_b(b, which, left, c.shape[2])
        for stage in range(ahead):
            fetch_a(a, stage, stage)
            fetch_b(b, stage, stage)
        sums = matrix.zeros((rows, columns), np.float32)
        for step in range(0, steps, ahead):
            # The last slabs are fetched twice, which spares the loop a branch.
            following = min(step + ahead, steps - ahead)
            sums = advance(a, b, sums, 0, step & (slabs - 1) if ahead == 1 else 0, following)
            if ahead == 2:
                sums = advance(a, b, sums, 1, slabs - 1, following + 1)
        warp = local_id(0) // 32
        matrix.store(c[which], top + warp // across * rows, left + warp % across * columns, sums)

    return product
