"""Gaussian elimination with partial pivoting: solutions and determinants."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numba.core import types
from numba.extending import overload

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.linalg.staging import cleared_flag, copy, load
from numba_vulkan.algorithms.linalg.triangular import (
    THREADS,
    solve_lower,
    solve_upper,
    team_for,
)
from numba_vulkan.algorithms.matmul import SUBTRACT, Sizes, multiply, multiply_add
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.stacks import Stack, as_array, bind, narrowing, new_stack, place
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit

#: The columns that one launch eliminates.
_PANEL = 32
_INT32 = np.dtype(np.int32)


@planned
def solve(a: DeviceArray, b: DeviceArray, stream: Stream) -> tuple[DeviceArray, DeviceArray]:
    """The `x` of ``a @ x = b``, and a flag that is set if a matrix is singular.

    Their leading axes must be equal.
    """
    count, (size, columns) = math.prod(b.shape[:-2]), b.shape[-2:]
    work = new_stack((count, size + columns, size), a).transposed()
    x = as_array(work.at(0, size), b.shape)
    load(work, a, stream)
    load(work.at(0, size), b, stream)
    _, singular = _eliminate(work, count, size, size + columns, stream)
    if x.size:
        solve_upper(work, work.at(0, size), count, size, columns, stream)
    return x, singular


@planned
def determinants(a: DeviceArray, stream: Stream) -> tuple[DeviceArray, ...]:
    """The values, their signs, and their magnitudes' logarithms, which never overflow."""
    count, size = math.prod(a.shape[:-2]), a.shape[-1]
    work = new_stack((count, size, size), a).transposed()
    load(work, a, stream)
    pivots, _ = _eliminate(work, count, size, size, stream)
    dtypes = a.dtype, a.dtype, np.finfo(a.dtype).dtype
    results = [empty((count,), dtype, a.device) for dtype in dtypes]
    launch = bind(_multiplying_diagonal(narrowing(work)), -(-count // THREADS), THREADS, stream)
    launch(work, pivots, size, *results)
    return tuple(result.reshape(a.shape[:-2]) for result in results)


def _eliminate(
    a: Stack, count: int, size: int, columns: int, stream: Stream
) -> tuple[DeviceArray, DeviceArray]:
    """Make the matrices upper triangular, along with the columns beyond `size`.

    Returns how far down each row's pivot was found, and the flag for a singular matrix.
    """
    device, narrow = stream.device, narrowing(a)
    pivots, singular = empty((count, size), _INT32, device), cleared_flag(stream)
    features, threads, each = device.features, THREADS, 1
    if size > THREADS and not features.is_cpu:
        most = min(features.max_invocations, features.max_shared_bytes // 32, 1024)
        threads = min(1 << most.bit_length() - 1, 256 if size <= 256 else 1024)
    while each * threads < size:  # Each number of rows for a thread is a kernel of its own.
        each *= 4
    factoring = _panel_factoring(threads, each, narrow)
    factors = new_stack((count, min(_PANEL, size), size), a.data).transposed()
    for first in range(0, size if count else 0, _PANEL):
        width, rows, panel = min(_PANEL, size - first), size - first, a.at(first, first)
        team = min(team_for(rows), threads)
        launch = bind(factoring, -(-count * team // threads), threads, stream)
        launch(factors, panel, pivots, singular, first, width, team)
        copy(panel, factors, (count, width, width), stream)
        if right := columns - first - width:
            beside = panel.at(0, width)
            team = 2 * team_for(width)
            launch = bind(_swapping(narrow), -(-count * right * team // THREADS), THREADS, stream)
            launch(beside, pivots, first, width, right, team)
            solve_lower(factors, beside, count, width, right, stream, unit=True)
        if rows > width:
            sizes = Sizes(count, rows - width, right, width)
            multiply(panel.at(width, width), factors.at(width, 0), beside, sizes, stream, SUBTRACT)
    return pivots, singular


@functools.cache
def _panel_factoring(threads: int, each: int, narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow, fastmath={"contract"})
    def factor_panel(
        factors: Stack,
        a: Stack,
        pivots: np.ndarray,
        singular: np.ndarray,
        first: int,
        width: int,
        team: int,
    ) -> None:
        """Each thread keeps its rows to itself until the end. A swap only changes their places.

        Results go to an array of their own, and last, so no barrier has to order global memory.
        """
        sizes = shared.array(threads, a.data.real.dtype)  # type: ignore[attr-defined]
        found = shared.array(threads, np.int32)
        pivot_rows = shared.array(threads, a.data.dtype)
        values, places = local.array((each, _PANEL), a.data.dtype), local.array(each, np.int32)
        thread = local_id(0)
        lane, matrix = thread & (team - 1), global_id(0) // team
        leader, busy = thread - lane, matrix < len(pivots)
        own = (pivots.shape[1] - first - lane + team - 1) // team if busy else 0
        for i in range(own):
            places[i] = lane + i * team
            for column in range(width):
                values[i, column] = a.data[place(a, matrix, places[i], column)]

        distance, is_singular = 0, False
        for step in range(width):
            largest, where = sizes.dtype.type(-1), step
            for i in range(own):
                size = abs(values[i, step].real) + abs(values[i, step].imag)
                if places[i] >= step and size > largest:
                    largest, where = size, places[i]
            sizes[thread], found[thread] = largest, where
            barrier()
            reach = team >> 1
            while reach:
                if lane < reach and sizes[thread + reach] > sizes[thread]:
                    sizes[thread], found[thread] = sizes[thread + reach], found[thread + reach]
                reach >>= 1
                barrier()

            where = found[leader]
            distance = where - step if lane == step else distance
            for i in range(own):
                if places[i] == where:
                    places[i] = step
                    for column in range(step, width):
                        pivot_rows[leader + column] = values[i, column]
                elif places[i] == step:
                    places[i] = where
            barrier()
            if busy and pivot_rows[leader + step] == sizes.dtype.type(0):
                is_singular = True
            else:
                for i in range(own):
                    if places[i] > step:
                        values[i, step] = factor = values[i, step] / pivot_rows[leader + step]
                        for column in range(step + 1, width):
                            above = pivot_rows[leader + column]
                            values[i, column] = multiply_add(-factor, above, values[i, column])

        for i in range(own):
            for column in range(width):
                factors.data[place(factors, matrix, places[i], column)] = values[i, column]
        if busy and lane < width:
            pivots[matrix, first + lane] = distance
        if is_singular:
            singular[0] = 1

    return factor_panel


@functools.cache
def _swapping(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow)
    def swap_rows(
        a: Stack, pivots: np.ndarray, first: int, width: int, columns: int, team: int
    ) -> None:
        """A team takes a column, and each thread finds what ends up in one side of one swap."""
        step, is_low = divmod(local_id(0) & (team - 1), 2)
        matrix, column = divmod(global_id(0) // team, columns)
        busy = matrix < len(pivots) and step < width
        row, value = step, a.data.dtype.type(0)
        if busy:
            origin = row = step + is_low * pivots[matrix, first + step]
            for top in range(width - 1, -1, -1):
                low = top + pivots[matrix, first + top]
                origin = low if origin == top else top if origin == low else origin
            value = a.data[place(a, matrix, origin, column)]
        barrier()
        if busy:  # A row that is in several swaps gets the same value from each.
            a.data[place(a, matrix, row, column)] = value

    return swap_rows


@functools.cache
def _multiplying_diagonal(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow)
    def multiply_diagonal(
        a: Stack,
        pivots: np.ndarray,
        size: int,
        values: np.ndarray,
        signs: np.ndarray,
        logs: np.ndarray,
    ) -> None:
        """Powers of 2 are kept apart, so that no partial product overflows."""
        matrix, real = global_id(0), logs.dtype.type
        if matrix >= len(values):
            return
        product, exponent = values.dtype.type(1), 0
        for row in range(size):
            factor, power = _split(a.data[place(a, matrix, row, row)])
            product, more = _split(product * (-factor if pivots[matrix, row] else factor))
            exponent += power + more
        magnitude = abs(product)
        values[matrix] = _scaled(product, exponent) if magnitude else real(0)
        signs[matrix] = product / magnitude if magnitude else real(0)
        logs[matrix] = math.log(magnitude) + real(exponent) * real(_LOG_OF_2)

    return multiply_diagonal


_LOG_OF_2 = math.log(2)


def _scaled(value: complex, power: int) -> complex:
    return value * 2.0**power


@overload(_scaled, target="vulkan", strict=False)
def _scaled_in_kernels(value: types.Type, power: types.Type) -> Callable[..., complex]:
    if isinstance(value, types.Complex):
        return lambda value, power: complex(_scaled(value.real, power), _scaled(value.imag, power))
    return lambda value, power: math.ldexp(value, np.int32(power))  # type: ignore[arg-type]


@jit
def _split(value: complex) -> tuple[complex, int]:
    """A number whose larger part lies between 1 and 2, and the power of 2 that it lacks."""
    power = math.frexp(max(abs(value.real), abs(value.imag)))[1] - 1
    return _scaled(value, -power), power
