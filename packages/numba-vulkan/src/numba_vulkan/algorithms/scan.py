"""Running totals along an axis.

A long axis is cut into parts. One kernel totals each part, those totals are scanned, and another
kernel scans each part from the total before it. No group waits for another, and the order of the
operations depends on the shape alone, so floats get the same bits on every run.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from numba_vulkan.algorithms.choices import Choice, size_group
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.words import GROUP, WORDS, absent, flat, groups_for, noise
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local, shared
from numba_vulkan.frontend.intrinsics.grid import global_id, group_id, local_id, num_groups
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher
from nv_autotune.forks import autotune

if TYPE_CHECKING:
    from nv_compiler import Features

#: The operations whose operands may be grouped and ordered in any way, rounding aside.
REGROUPABLE = frozenset({
    np.add, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax, np.logaddexp, np.logaddexp2,
    np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
})  # fmt: skip
#: The most elements that one thread walks. Older lavapipe ends loops after 65,535 rounds.
LONGEST_WALK = 2**13
_SHORT_WALK = 32
#: With this many threads, each walking its own column, a GPU is busy enough.
_MANY_THREADS = 2**18
_SIZES = (2**12, 2**20, 2**24)


class Tile(NamedTuple):
    threads: int
    #: Elements for each thread. It is odd, so that threads read different banks of shared memory.
    each: int


@planned
def scan(
    ufunc: np.ufunc, array: DeviceArray, axis: int, stream: Stream, tile: Tile | None = None
) -> DeviceArray:
    """``ufunc.accumulate(array, axis)``, in the array's dtype and in C order."""
    out = empty(array.shape, array.dtype, array.device)
    if not (size := out.size):
        return out
    length, inner = array.shape[axis], math.prod(array.shape[axis + 1 :])
    target, source = flat(out, stream), flat(array, stream)
    if inner > 1 or ufunc not in REGROUPABLE or (length <= _SHORT_WALK and size < _SIZES[0]):
        _scan_columns(ufunc, target, source, length, inner, stream)
    else:
        tile = tile or TILE.pick(array.device, array.itemsize, size_group(size, _SIZES))
        _scan_rows(ufunc, target, source, length, tile, stream)
    return out


# Along the last axis, a group scans a tile: a part of a long row, or several short ones.


def _scan_rows(
    ufunc: np.ufunc, out: DeviceArray, source: DeviceArray, length: int, tile: Tile, stream: Stream
) -> None:
    width, size = tile.threads * tile.each, source.shape[0]
    total_tiles, scan_tiles = _tile_kernels(ufunc, *tile)
    parts, stretch = groups_for(length, width), max(length, width // length * length)
    if parts > 1:
        totals = empty((size // length * (parts - 1),), source.dtype, source.device)
        total_tiles[totals.shape[0], tile.threads, stream](totals, source, length, parts - 1)
        carries = empty(totals.shape, totals.dtype, totals.device)
        _scan_rows(ufunc, carries, totals, parts - 1, tile, stream)
    else:
        carries = absent(source)
    launch = scan_tiles[groups_for(size, stretch) * parts, tile.threads, stream]
    launch(out, source, carries, stretch, parts, min(length, width))


@functools.cache
def _tile_kernels(
    combine: np.ufunc, threads: int, each: int
) -> tuple[VulkanDispatcher, VulkanDispatcher]:
    width = threads * each

    @kernel(narrow=False)
    def total_tiles(totals: Any, source: Any, length: Any, parts: Any) -> None:
        partial = shared.array(threads, source.dtype)
        # Going backwards leaves in the cache what the scan reads first.
        t, tile = local_id(0), np.uint32(num_groups(0) - 1 - group_id(0))
        row = np.uint32(tile // np.uint32(parts))
        first = np.uint64(row * length + (tile - row * parts) * width + t)
        total = source[first]
        for k in range(1, each):
            total = combine(total, source[first + np.uint64(k * threads)])
        partial[t] = total
        barrier()
        if t < 16:
            for k in range(1, threads // 16):
                total = combine(total, partial[t + 16 * k])
            partial[t] = total
        barrier()
        if t == 0:
            for k in range(1, 16):
                total = combine(total, partial[k])
            totals[tile] = total

    @kernel(narrow=False)
    def scan_tiles(
        out: Any, source: Any, carries: Any, stretch: Any, parts: Any, period: Any
    ) -> None:
        """`stretch` elements make `parts` tiles, and in a tile a row starts every `period`."""
        stage = shared.array(width, source.dtype)
        totals = shared.array((2, threads), source.dtype)
        held = local.array(each, source.dtype)
        t, tile = local_id(0), group_id(0)
        row = np.int64(np.uint32(tile) // np.uint32(parts))
        part = tile - row * parts
        first = row * stretch + part * width
        last = np.uint32(min(width, stretch - part * width, source.size - first) - 1)
        for k in range(each):
            held[k] = source[np.uint64(first) + min(np.uint32(k * threads + t), last)]
        if t == 0 and part > 0:
            held[0] = combine(carries[np.uint64(tile - row - 1)], held[0])
        for k in range(each):
            stage[k * threads + t] = held[k]
        barrier()

        start = column = np.int32(np.uint32(t * each) % np.uint32(period))
        total = held[0] = stage[t * each]
        for k in range(1, each):
            column = np.int32(0 if np.int32(column + 1) == np.int32(period) else column + 1)
            value = stage[t * each + k]
            total = held[k] = combine(total, value) if column else value
        side, gap = 0, 1
        totals[0, t] = total
        barrier()
        while gap < threads:
            if column >= gap * each:  # That thread's last element is in the same row as this one's.
                total = combine(totals[side, np.uint32(t - gap)], total)
            side, gap = side ^ 1, 2 * gap
            totals[side, t] = total
            barrier()
        before = totals[side, max(t - 1, 0)]
        continuing = np.int32(period - start if start else 0)
        for k in range(each):
            stage[t * each + k] = combine(before, held[k]) if k < continuing else held[k]
        barrier()

        for k in range(each):
            slot = np.uint32(k * threads + t)
            if slot <= last:
                out[np.uint64(first) + slot] = stage[slot]

    return total_tiles, scan_tiles


def _tiles(features: Features, itemsize: int, size: int) -> Tile | None:
    if features.is_cpu:
        tile = Tile(32, autotune(15, 31) if size < _SIZES[-1] else 15)
    else:
        tile = Tile(autotune(128, 256), autotune(15, 7, 5) if itemsize > 4 else autotune(15, 7, 23))
    fits = tile.threads * (tile.each + 2) * max(itemsize, 4) <= features.max_shared_bytes
    return tile if fits and tile.threads <= features.max_invocations else None


def _trial(stream: Stream, itemsize: int, size: int) -> Callable[[Tile], DeviceArray]:
    array = noise(size, WORDS[itemsize], stream)
    return lambda tile: scan(np.add, array, 0, stream, tile)[:: size // 1000]


TILE = Choice("scan", _tiles, _trial, [(itemsize, n) for itemsize in (4, 8) for n in _SIZES])


# Along any other axis, a thread walks a part of a column, beside its neighbours.


def _scan_columns(
    ufunc: np.ufunc, out: DeviceArray, source: DeviceArray, length: int, inner: int, stream: Stream
) -> None:
    columns = source.shape[0] // length
    step, parts, carries = LONGEST_WALK, 1, absent(source)
    if ufunc in REGROUPABLE and (columns < _MANY_THREADS // 4 or length > LONGEST_WALK):
        step = min(max(source.shape[0] // _MANY_THREADS, _SHORT_WALK), LONGEST_WALK)
        parts = groups_for(length, step)
    if parts > 1:
        totals = part_totals(ufunc, source, length, inner, step, parts - 1, stream)
        carries = empty(totals.shape, totals.dtype, totals.device)
        _scan_columns(ufunc, carries, totals, parts - 1, inner, stream)
    launch = _walk_kernel(ufunc, True)[groups_for(columns * parts), GROUP, stream]
    for start in range(0, length, step * parts):
        launch(out, source, carries, length, inner, step, parts, start)


def part_totals(
    ufunc: np.ufunc,
    source: DeviceArray,
    length: int,
    inner: int,
    step: int,
    parts: int,
    stream: Stream,
) -> DeviceArray:
    """Of a flat array that stands for ``(rows, length, inner)``, a flat ``(rows, parts, inner)``.

    Each element combines `step` neighbours along the middle axis.
    """
    totals = empty((source.shape[0] // length * parts,), source.dtype, source.device)
    launch = _walk_kernel(ufunc, False)[groups_for(totals.shape[0]), GROUP, stream]
    launch(totals, source, absent(source), length, inner, step, parts, 0)
    return totals


@functools.cache
def _walk_kernel(combine: np.ufunc, running: bool) -> VulkanDispatcher:
    @kernel(narrow=False)
    def walk_columns(
        out: Any, source: Any, carries: Any, length: Any, inner: Any, step: Any, parts: Any,
        start: Any,
    ) -> None:  # fmt: skip
        i = global_id(0)
        piece = np.int64(np.uint64(i) // np.uint64(inner))
        row = np.int64(np.uint64(piece) // np.uint64(parts))
        part = piece - row * parts
        if row * length * inner >= source.size:
            return
        begin = start + part * step
        at = (row * length + begin - piece) * inner + i
        total = source[np.uint64(at)]
        if running:
            if part > 0:
                total = combine(carries[np.uint64(i - (row + 1) * inner)], total)
            elif start > 0:
                total = combine(out[np.uint64(at - inner)], total)
            out[np.uint64(at)] = total
        for _ in range(1, np.int32(min(step, length - begin))):
            at += inner
            total = combine(total, source[np.uint64(at)])
            if running:
                out[np.uint64(at)] = total
        if not running:
            out[i] = total

    return walk_columns
