"""Products of float16 and bfloat16 matrices on matrix cores, summed in float32.

A workgroup walks along the inner dimension a slab at a time. Its threads bring the next slab of
each operand into registers, 16 bytes at a time, while its warps multiply the one in shared memory.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numba_vulkan.algorithms.choices import Choice
from numba_vulkan.algorithms.elementwise import assign
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.stacks import Stack, narrowing, stack_of, unstacked
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.arrays.creation import to_device
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local, matrix, shared
from numba_vulkan.frontend.intrinsics.grid import group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.frontend.target.bundles import Tile
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit
from nv_autotune.forks import autotune
from nv_compiler import Features

#: The elements and the words in a run of 16 bytes.
_RUN, _WORDS = 8, 4
_THREADS = 128


class Tiling(NamedTuple):
    """A workgroup has 2 x 2 warps, each of which sums `side` x `side` results."""

    side: int
    #: How many terms a slab holds.
    depth: int

    def grid(self, count: int, rows: int, columns: int) -> tuple[int, int, int]:
        return -(-columns // (2 * self.side)), -(-rows // (2 * self.side)), count

    def fits(self, features: Features) -> bool:
        slabs = 4 * (2 * self.side + _RUN) * (self.depth + _RUN)
        return max(slabs, 4 * self.side * (2 * self.side + _RUN)) <= features.max_shared_bytes


#: From the fastest on large matrices to one that fits every device. On an H200 the first reaches
#: 313 TFLOP/s, and the third 191. Larger workgroups, and two slabs in flight, were slower.
_TILINGS = (Tiling(64, 64), Tiling(64, 32), Tiling(32, 64), Tiling(32, 32))
#: A processor's driver compiles slowly, and gains nothing from large tiles.
_ON_CPU = Tiling(16, 32)
#: About this many workgroups keep a large GPU busy.
_ENOUGH_GROUPS = 128


class Operand(NamedTuple):
    """Matrices whose lines start at multiples of 16 bytes. Steps count such runs."""

    words: DeviceArray
    to_matrix: int
    to_line: int


def _tilings(features: Features, itemsize: int) -> Tiling | None:
    if features.is_cpu:
        return _ON_CPU
    tiling = autotune(*_TILINGS) if features.matrix_shapes else _TILINGS[-1]
    return tiling if tiling.fits(features) else None


def _trial(stream: Stream, itemsize: int) -> Callable[[Tiling], DeviceArray]:
    shape = 1, 2048, 2048
    a = to_device(np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16), stream)
    stack = stack_of(a, shape, stream)

    def run(tiling: Tiling) -> DeviceArray:
        c = empty(shape, a.dtype, a.device)
        multiply_halves(c, stack, stack, shape[2], stream, tiling)
        return c[0, ::32]

    return run


#: For large matrices.
TILING = Choice("matmul16", _tilings, _trial, cases=[(2,)])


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


def multiply_halves(
    c: DeviceArray, a: Stack, b: Stack, terms: int, stream: Stream, tiling: Tiling | None = None
) -> bool:
    """Put ``a @ b`` into `c`, which is in C order and has three axes, unless they are too large."""
    count, rows, columns = c.shape
    if not narrowing(a, b) or count * (rows + columns + 2 * _RUN) * (terms + 64) + c.size >= 2**30:
        return False
    tiling = tiling or _tiling(stream.device, count, rows, columns)
    steps = -(-terms // tiling.depth)
    (first, a_along), (second, b_along) = (
        _operand(stack, (count, extent, terms), steps * tiling.depth, stream)
        for stack, extent in ((a, rows), (b.transposed(), columns))
    )
    product = _product(tiling, c.dtype, a_along, b_along, columns % _RUN == 0)
    launch = product[tiling.grid(count, rows, columns), _THREADS, stream]
    launch.with_options(merge=1)(c, first, second, steps)
    return True


def _tiling(device: Device, count: int, rows: int, columns: int) -> Tiling:
    """The largest that fills the device, and lies mostly within the result."""
    if device.features.is_cpu:
        return _ON_CPU
    for tiling in TILING.pick(device, 2), _TILINGS[-2]:
        groups = math.prod(tiling.grid(count, rows, columns))
        covered = groups * 4 * tiling.side**2
        full = covered <= 1.3 * count * rows * columns
        if groups >= _ENOUGH_GROUPS and full and tiling.fits(device.features):
            return tiling
    return _TILINGS[-1]


def _operand(
    stack: Stack, shape: tuple[int, int, int], padded: int, stream: Stream
) -> tuple[Operand, bool]:
    """The matrices, whose columns are the terms, and whether their lines lie along those.

    They are copied unless their lines are whole aligned runs, and the terms fill the slabs.
    """
    (count, extent, terms), data = shape, stack.data
    along = stack.column == 1
    to_line, length = (stack.row, terms) if along else (stack.column, extent)
    start = data.address + 2 * stack.start
    aligned = start % 16 == 0 and math.gcd(_RUN, stack.matrix, to_line, length) == _RUN
    forwards = min(stack.matrix, to_line) >= 0 and (along or stack.row == 1)
    if not (aligned and forwards and terms == padded):
        count = count if stack.matrix else 1
        given = unstacked(stack, (count, extent, terms))
        along = abs(stack.column) <= abs(stack.row)
        whole = (count, extent, padded) if along else (count, padded, -(-extent // _RUN) * _RUN)
        copy = empty(whole, data.dtype, data.device)
        target = copy if along else copy._permuted((0, 2, 1))
        assign(target[:, :extent, :terms], given, stream)
        if padded > terms:
            assign(target[:, :, terms:], 0, stream)
        if target.shape[1] > extent:  # It reaches no result, but the checker would see it read.
            assign(target[:, extent:, :terms], 0, stream)
        data, to_line = copy.reshape(-1), whole[2]
        stack = Stack(data, 0, whole[1] * whole[2] if stack.matrix else 0, 0, 0)
    size = (data.shape[0] - stack.start) // 2
    words = data._view((size,), (4,), np.dtype(np.uint32), offset=2 * stack.start)
    return Operand(words, stack.matrix // _RUN, to_line // _RUN), along


class _Mover(NamedTuple):
    """What brings the slabs of one operand: the kernel's callees, and their arrays' sizes."""

    aim: VulkanDispatcher
    fetch: VulkanDispatcher
    lay_out: VulkanDispatcher
    #: The runs that each thread brings, and the lines and words of a slab.
    runs: int
    shape: tuple[int, int]


def _mover(side: int, depth: int, along: bool) -> _Mover:
    """For an operand whose lines lie `along` the sum, or else across it."""
    lines, runs = (side, depth // _RUN) if along else (depth, side // _RUN)
    count, left_over = divmod(lines * runs, _THREADS)
    assert not left_over, "a tiling deals each slab out evenly"

    @jit
    def aim(operand: Operand, which: int, corner: int, extent: int, places: np.ndarray) -> None:
        # What lies beyond the edge only reaches sums that are not stored, so any value will do.
        for i in range(count):
            line, run = divmod(local_id(0) + i * _THREADS, runs)
            if along:
                line = min(corner + line, extent - 1)
            else:
                run = min(corner // _RUN + run, (extent - 1) // _RUN)
            places[i] = which * operand.to_matrix + line * operand.to_line + run

    @jit
    def fetch(operand: Operand, places: np.ndarray, step: int, held: np.ndarray) -> None:
        offset = step * (runs if along else depth * operand.to_line)
        for i in range(count):
            first = np.uintp((places[i] + offset) * _WORDS)
            for j in range(_WORDS):
                held[i, j] = operand.words[first + np.uintp(j)]

    @jit
    def lay_out(held: np.ndarray, slab: np.ndarray) -> None:
        for i in range(count):
            line, run = divmod(local_id(0) + i * _THREADS, runs)
            for j in range(_WORDS):
                slab[line, run * _WORDS + j] = held[i, j]

    # A run of padding spreads the lines over shared memory's banks.
    return _Mover(aim, fetch, lay_out, count, (lines, (runs + 1) * _WORDS))


@functools.cache
def _product(
    tiling: Tiling, dtype: np.dtype, a_along: bool, b_along: bool, in_runs: bool
) -> VulkanDispatcher:
    """With `in_runs`, the result's rows are whole runs, and are written as such."""
    (side, depth), span = tiling, 2 * tiling.side
    element: Any = dtype.type
    aim_a, fetch_a, lay_a, a_runs, a_shape = _mover(span, depth, a_along)
    aim_b, fetch_b, lay_b, b_runs, b_shape = _mover(span, depth, b_along)
    a_size, b_size = math.prod(a_shape), math.prod(b_shape)
    band_shape = side, span + _RUN
    band_size = math.prod(band_shape)
    band_runs = -(-side * span // (_RUN * _THREADS))
    room = max(a_size + b_size, band_size if in_runs else 0)

    @jit
    def gather(sums: Tile, turn: int, band: np.ndarray, results: np.ndarray) -> None:
        """Deal the sums of one row of warps out to all threads, in runs."""
        warp = local_id(0) // 32
        if warp // 2 == turn:
            matrix.store(band, 0, warp % 2 * side, sums)
        barrier()
        for i in range(band_runs):
            line, run = divmod(local_id(0) + i * _THREADS, span // _RUN)
            for j in range(_RUN):
                results[turn * band_runs + i, j] = band[line % side, run * _RUN + j]
        barrier()

    @kernel
    def product(c: np.ndarray, a: Operand, b: Operand, steps: int) -> None:
        which, top, left = group_id(2), group_id(1) * span, group_id(0) * span
        memory = shared.array(room, np.uint32)
        a_slab = memory[:a_size].reshape(a_shape)
        b_slab = memory[a_size : a_size + b_size].reshape(b_shape)
        a_places, b_places = local.array(a_runs, np.int32), local.array(b_runs, np.int32)
        a_held = local.array((a_runs, _WORDS), np.uint32)
        b_held = local.array((b_runs, _WORDS), np.uint32)
        aim_a(a, which, top, c.shape[1], a_places)
        aim_b(b, which, left, c.shape[2], b_places)
        warp = local_id(0) // 32
        row, column = warp // 2 * side, warp % 2 * side
        if a_along:
            x = matrix.window(a_slab.view(element), row, 0, (side, depth))
        else:
            x = matrix.window(a_slab.view(element).T, row, 0, (side, depth))
        if b_along:
            y = matrix.window(b_slab.view(element).T, 0, column, (depth, side))
        else:
            y = matrix.window(b_slab.view(element), 0, column, (depth, side))

        sums = matrix.zeros((side, side), np.float32)
        fetch_a(a, a_places, 0, a_held)
        fetch_b(b, b_places, 0, b_held)
        for step in range(steps):
            lay_a(a_held, a_slab)
            lay_b(b_held, b_slab)
            barrier()
            # The last slabs are fetched twice, which spares the loop a branch.
            fetch_a(a, a_places, min(step + 1, steps - 1), a_held)
            fetch_b(b, b_places, min(step + 1, steps - 1), b_held)
            sums = matrix.multiply_add(x, y, sums)
            barrier()

        if not in_runs:
            matrix.store(c[which], top + row, left + column, sums)
            return
        # A thread's sums lie scattered, so each row of warps gathers them in shared memory first.
        band = memory[:band_size].view(np.float32).reshape(band_shape)
        results = local.array((2 * band_runs, _RUN), element)
        gather(sums, 0, band, results)
        gather(sums, 1, band, results)
        # A write to `c` before a barrier would make every barrier wait for global memory.
        for i in range(2 * band_runs):
            line, run = divmod(local_id(0) + i % band_runs * _THREADS, span // _RUN)
            at, first = np.uintp(top + i // band_runs * side + line), np.uintp(left + run * _RUN)
            if line < side and at < c.shape[1] and first < c.shape[2]:
                for j in range(_RUN):
                    c[which, at, first + np.uintp(j)] = results[i, j]

    return product
