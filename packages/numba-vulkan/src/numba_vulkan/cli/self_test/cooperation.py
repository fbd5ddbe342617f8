"""Checks of threads that work together."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from numba_vulkan import (
    atomic,
    barrier,
    cuda,
    get_device,
    global_id,
    jit,
    local_id,
    shared,
    subgroup,
)
from numba_vulkan.cli.self_test.checks import GROUP, GROUPS, THREADS, Comparison, check

_BINS = 7


def _values(dtype: DTypeLike = np.int32) -> ndarray:
    return np.random.default_rng(0).integers(0, 100, THREADS).astype(dtype)


@cuda.jit
def _tally(values: ndarray, sums: ndarray, largest: ndarray) -> None:
    i = global_id(0)
    atomic.add(sums, i % _BINS, values[i])
    atomic.max(largest, i % _BINS, values[i])


def _tallies(*dtypes: type[np.number]) -> Iterator[Comparison]:
    for dtype in dtypes:
        values, (sums, largest) = _values(dtype), np.zeros((2, _BINS), dtype)
        _tally[GROUPS, GROUP](values, sums, largest)
        bins = [values[k::_BINS] for k in range(_BINS)]
        yield Comparison(f"{dtype.__name__} sums", sums, [part.sum() for part in bins])
        yield Comparison(f"{dtype.__name__} maxima", largest, [part.max() for part in bins])


@check
def atomics() -> Iterator[Comparison]:
    return _tallies(np.int32, np.float32)


@check
def atomics_of_64_bits() -> Iterator[Comparison]:
    return _tallies(np.int64, np.float64)


@jit
def _running_sums(values: ndarray) -> None:
    tile, t = shared.array(GROUP, np.int32), local_id(0)
    if global_id(0) >= len(values):
        return
    tile[t] = values[global_id(0)]
    step = 1
    while step < GROUP:
        barrier()
        earlier = tile[t - step] if t >= step else 0
        barrier()
        tile[t] += earlier
        step *= 2
    values[global_id(0)] = tile[t]


@check
def barriers() -> Iterator[Comparison]:
    values = _values()
    expected = values.reshape(GROUPS, GROUP).cumsum(1).ravel()
    # Some threads of the last group then leave before the first barrier.
    _running_sums[GROUPS, GROUP](values[:-50])
    yield Comparison("running sums", values[:-50], expected[:-50])


@jit
def _across_lanes(values: ndarray, out: ndarray) -> None:
    i = global_id(0)
    x = values[i]
    out[0, i], out[1, i] = subgroup.reduce_add(x), subgroup.inclusive_max(x)
    out[2, i], out[3, i] = subgroup.shuffle(x, 0), subgroup.any(x > 97)


@check
def subgroups() -> Iterator[Comparison]:
    features, values = get_device().features, _values()
    _across_lanes[GROUPS, GROUP](values, out := np.zeros((4, THREADS), np.int32))
    rows = values.reshape(-1, features.subgroup_size)
    whole = {"axis": 1, "keepdims": True}
    parts = rows.sum(**whole), np.maximum.accumulate(rows, 1), rows[:, :1], (rows > 97).any(**whole)  # type: ignore[call-overload]
    yield Comparison("subgroup", out, [np.broadcast_to(part, rows.shape).ravel() for part in parts])


@cuda.jit
def _warp_sums(values: ndarray) -> None:
    x = values[global_id(0)]
    for distance in (16, 8, 4, 2, 1):
        x += cuda.shfl_xor_sync(0xFFFFFFFF, x, distance)
    values[global_id(0)] = x


@check
def warps() -> Iterator[Comparison]:
    values = _values()
    expected = values.reshape(-1, 32).sum(1).repeat(32)
    _warp_sums[GROUPS, GROUP](values)
    yield Comparison("sums of warps", values, expected)
