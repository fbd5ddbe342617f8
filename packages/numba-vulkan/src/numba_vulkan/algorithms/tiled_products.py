"""The kernels of large matrix products, on a device's ordinary arithmetic.

A workgroup walks along the inner dimension, a slab at a time through shared memory, and each thread
sums a block of the result in registers.
"""

from __future__ import annotations

import functools

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.stacks import Stack, multiply_add, place
from numba_vulkan.frontend.intrinsics import local, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit

#: What is done with a product: the result is set to it, or it is added or subtracted.
SET, ADD, SUBTRACT = range(3)
#: How an operand's elements lie: anyhow, or in aligned runs of 16 bytes along or across the sum.
ANYHOW, ALONG, ACROSS = range(3)


@jit
def _combined(old: complex, product: complex, how: int) -> complex:
    return old + product if how == ADD else old - product


@jit
def _spot(thread: int, index: int, threads: int, run: int) -> int:
    """Where in the tile a thread has its row or column of this index."""
    return (index // run * threads + thread) * run + index % run


@jit
def _share(
    stack: Stack, lie: int, run: int, side: int, depth: int, threads: int
) -> tuple[int, ...]:
    """Which elements of a slab a thread brings: runs that follow the operand's memory.

    That is the first row and term, their steps from run to run, and those within a run.
    """
    thread = local_id(0)
    if lie == ALONG or (lie == ANYHOW and abs(stack.column) <= abs(stack.row)):
        runs = depth // run
        return thread // runs, thread % runs * run, threads // runs, 0, 0, 1
    runs = side // run
    return thread % runs * run, thread // runs, 0, threads // runs, 1, 0


@jit
def _fetch(
    stack: Stack,
    corner: int,
    share: tuple[int, ...],
    run: int,
    rows: int,
    terms: int,
    values: np.ndarray,
) -> None:
    """Read a thread's share of the slab at `corner`, with zeros beyond `terms` unless it is -1.

    A row beyond `rows` only reaches sums that are not stored, so the last one stands in for it.
    """
    row, term, row_step, term_step, row_run, _ = share
    last = rows - (run if row_run else 1)
    for i in range(len(values) // run):
        own_row, own_term = min(row + i * row_step, last), term + i * term_step
        # Counted in runs, which shows the compiler that these are aligned.
        first = corner // run + (own_row * stack.row + own_term * stack.column) // run
        for j in range(run):
            values[i * run + j] = 0
        if terms < 0 or own_term < terms:
            for j in range(run):
                values[i * run + j] = stack.data[np.uintp(first * run) + np.uintp(j)]


@jit
def _lay_out(
    slabs: np.ndarray, turn: int, share: tuple[int, ...], run: int, values: np.ndarray, flip: bool
) -> None:
    row, term, row_step, term_step, row_run, term_run = share
    for i in range(len(values) // run):
        for j in range(run):
            value = values[i * run + j]
            down, across = term + i * term_step + j * term_run, row + i * row_step + j * row_run
            slabs[turn, np.uintp(down), np.uintp(across)] = value.conjugate() if flip else value


@functools.cache
def product_kernel(
    rows: int,
    columns: int,
    down: int,
    across: int,
    depth: int,
    order: str,
    ahead: int,
    run: int,
    a_lie: int,
    b_lie: int,
    c_lie: int,
    how: int,
    narrow: bool | str,
) -> VulkanDispatcher:
    threads, height, width = down * across, rows * down, columns * across
    a_run, b_run = (1 if lie == ANYHOW else run for lie in (a_lie, b_lie))
    # A thread's rows and columns come in runs, each of which it reads in one access.
    row_run, column_run = min(run, rows), min(run, columns)
    c_run = column_run if c_lie == ALONG else 1
    by_columns, winds = "columns" in order, "winding" in order
    lines, length = (columns, rows) if by_columns else (rows, columns)

    @kernel(narrow=narrow, fastmath={"contract"})
    def product(
        c: Stack,
        a: Stack,
        b: Stack,
        m: int,
        n: int,
        terms: int,
        parts: int,
        each: int,
        conjugate: int,
    ) -> None:
        """`b` comes transposed. Each part of `each` terms has a matrix of `c` to itself."""
        # One slab is filled while the other is read. The padding is against bank conflicts.
        a_slabs = shared.array((2, depth, height + run), c.data.dtype, 16)
        b_slabs = shared.array((2, depth, width + run), c.data.dtype, 16)
        a_values = local.array(height * depth // threads, c.data.dtype)
        b_values = local.array(width * depth // threads, c.data.dtype)
        a_part, b_part = local.array(rows, c.data.dtype), local.array(columns, c.data.dtype)
        a_next, b_next = local.array(rows, c.data.dtype), local.array(columns, c.data.dtype)
        totals = local.array((rows, columns), c.data.dtype)

        rest, left = divmod(np.uintp(group_id(0)), np.uintp((n + width - 1) // width))
        layer, top = divmod(rest, np.uintp((m + height - 1) // height))
        matrix, part = divmod(layer, np.uintp(parts))
        top_row, left_column, first = (
            np.intp(top) * height,
            np.intp(left) * width,
            np.intp(part) * each,
        )
        a_corner = np.intp(place(a, np.intp(matrix), top_row, first))
        b_corner = np.intp(place(b, np.intp(matrix), left_column, first))
        a_share = _share(a, a_lie, a_run, height, depth, threads)
        b_share = _share(b, b_lie, b_run, width, depth, threads)
        m_left, n_left, terms_left = m - top_row, n - left_column, min(each, int(terms - first))
        # 32 neighbouring threads make a block of 4 x 8, so that they read few places of a slab.
        thread = local_id(0)
        x = thread // 2 % 8 + thread // 32 % (across // 8) * 8
        y = thread % 2 + thread // 16 % 2 * 2 + thread // (4 * across) * 4

        for i in range(rows):
            for j in range(columns):
                totals[i, j] = 0

        def read(turn: int, k: int) -> None:
            for i in range(rows):
                a_next[i] = a_slabs[turn, k, _spot(y, i, down, row_run)]
            for j in range(columns):
                b_next[j] = b_slabs[turn, k, _spot(x, j, across, column_run)]

        def step(turn: int, k: int) -> None:
            """Read a term, and add it, or if the tile reads `ahead` the one before it."""
            if not ahead:
                read(turn, k)
            for i in range(rows):
                a_part[i] = a_next[i]
            for j in range(columns):
                b_part[j] = b_next[j]
            if ahead:
                read(turn, k)
            for line in range(lines):
                for spot in range(length):
                    along = length - 1 - spot if winds and line % 2 else spot
                    i, j = along if by_columns else line, line if by_columns else along
                    totals[i, j] = multiply_add(a_part[i], b_part[j], totals[i, j])

        # The short slab comes first, so that the loop's loads need no tests. Its last turn fetches
        # the last slab again, or one term if there is only a short one.
        slabs, held, turn = (terms_left - 1) // depth + 1, (terms_left - 1) % depth + 1, 0
        _fetch(a, a_corner, a_share, a_run, m_left, held, a_values)
        _fetch(b, b_corner, b_share, b_run, n_left, held, b_values)
        _lay_out(a_slabs, 0, a_share, a_run, a_values, conjugate == 1)
        _lay_out(b_slabs, 0, b_share, b_run, b_values, conjugate == 2)
        a = Stack(a.data, a.start, a.matrix, a.row, a.column if slabs > 1 else 0)
        b = Stack(b.data, b.start, b.matrix, b.row, b.column if slabs > 1 else 0)
        a_corner += held * a.column
        b_corner += held * b.column
        barrier()
        if ahead:
            read(0, 0)
        # Each turn fetches a slab, and multiplies the one before while that travels.
        for slab in range(slabs):
            _fetch(a, a_corner, a_share, a_run, m_left, -1, a_values)
            _fetch(b, b_corner, b_share, b_run, n_left, -1, b_values)
            a_corner += depth * a.column if slab + 2 < slabs else 0
            b_corner += depth * b.column if slab + 2 < slabs else 0
            for k in range(depth - ahead):
                step(turn, k + ahead)
            turn ^= 1
            _lay_out(a_slabs, turn, a_share, a_run, a_values, conjugate == 1)
            _lay_out(b_slabs, turn, b_share, b_run, b_values, conjugate == 2)
            barrier()
            if ahead:
                step(turn, 0)

        corner = np.intp(place(c, np.intp(layer), top_row, left_column)) // c_run

        def visit_results(stores: bool) -> None:
            for i in range(rows):
                row = _spot(y, i, down, row_run)
                for j in range(0, columns, c_run):
                    column = _spot(x, j, across, column_run)
                    index = corner + row * (c.row // c_run) + column // c_run * c.column
                    if (row < m_left) & (column < n_left):
                        for k in range(c_run):
                            at = np.uintp(index * c_run) + np.uintp(k)
                            if stores:
                                c.data[at] = totals[i, j + k]
                            else:
                                totals[i, j + k] = _combined(c.data[at], totals[i, j + k], how)

        # All loads come before any store, or each would have to wait for the one before.
        if how != SET:
            visit_results(False)
        visit_results(True)

    return product


@functools.cache
def parts_kernel(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow)
    def add_parts(
        c: Stack, sums: Stack, size: int, rows: int, columns: int, parts: int, how: int
    ) -> None:
        if global_id(0) < size:
            rest, column = divmod(global_id(0), columns)
            matrix, row = divmod(rest, rows)
            total, at = c.data.dtype.type(0), place(c, matrix, row, column)
            for part in range(parts):
                total += sums.data[place(sums, matrix * parts + part, row, column)]
            c.data[at] = total if how == SET else _combined(c.data[at], total, how)

    return add_parts
