"""Sorts long rows by digits of 8 bits, the lowest first.

For each digit, one kernel counts its values in every tile, a scan turns the counts into places,
and another kernel orders each tile in shared memory and writes it out. No group waits for another.
Where a row has few tiles, each group adds up the counts itself, which saves the scan's launches.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from numba_vulkan.algorithms.choices import Choice, size_group
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.scan import scan
from numba_vulkan.algorithms.sorting.teams import Teams, teams_of
from numba_vulkan.algorithms.words import (
    WORDS,
    Coding,
    absent,
    coding_of,
    groups_for,
    noise,
    ordered,
)
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import atomic, local, shared
from numba_vulkan.frontend.intrinsics.grid import group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher
from nv_autotune.forks import autotune

if TYPE_CHECKING:
    from nv_compiler import Features

_DIGITS = 256
_SIZES = (2**15, 2**19, 2**24)


class Tile(NamedTuple):
    threads: int
    #: Keys for each thread.
    each: int


def sort_rows(
    values: DeviceArray,
    positions: DeviceArray,
    keys: DeviceArray,
    length: int,
    coding: Coding,
    bits: int,
    stream: Stream,
    tile: Tile | None = None,
) -> None:
    device, size, tracks = keys.device, keys.shape[0], bool(positions.shape[0])
    result = "positions" if tracks else "values"
    key_bytes, teams = max(keys.itemsize, 4), teams_of(device.features)
    tile = tile or TILE.pick(device, key_bytes, result, size_group(size, _SIZES))
    rows, parts = size // length, groups_for(length, tile.threads * tile.each)
    grid = rows * parts, tile.threads, stream
    # Adding up the counts then takes a thread no longer than ordering its keys does.
    scanned = parts * 16 > tile.threads * tile.each
    count = _count_kernel(key_bytes, *tile)[grid]
    move = _move_kernel(key_bytes, *tile, teams, tracks, scanned)[grid]
    steps = (parts, 1) if scanned else (1, _DIGITS)

    # The passes go back and forth between two arrays, so that the last one fills the result.
    passes = groups_for(bits, 8)
    key_arrays = [_spare(keys) if tracks else values, _spare(keys)]
    position_arrays = [positions, _spare(positions) if tracks else positions]
    counts = empty((rows, _DIGITS * parts), WORDS[4], device)
    origins = absent(positions)
    for number in range(passes):
        left, shift = passes - 1 - number, 8 * number
        count(counts, steps, keys, length, parts, shift, coding)
        ends = scan(np.add, counts, 1, stream) if scanned else counts
        moved = key_arrays[left % 2] if left else values, position_arrays[left % 2]
        move(*moved, keys, origins, ends, length, parts, shift, coding)
        keys, origins = moved


def _spare(like: DeviceArray) -> DeviceArray:
    return empty(like.shape, like.dtype, like.device)


@kernel(narrow=False)
def _digit(word: Any, shift: Any, coding: Any) -> Any:
    key = ordered(word, coding)
    return np.uint32(key >> (shift & (63 if type(key)(-1) >> 32 else 31))) & 255


@kernel(narrow=False)
def _place_of_tile(length: Any, parts: Any, width: Any) -> Any:
    """The group's row and part of it, where the part starts, and its last slot."""
    row = np.uint32(np.uint32(group_id(0)) // np.uint32(parts))
    part = np.uint32(group_id(0) - row * parts)
    last = np.uint32(min(width, length - part * width) - 1)
    return row, part, np.uint64(row * length + part * width), last


@kernel(narrow=False)
def _load(held: Any, keys: Any, first: Any, slot: Any, step: Any, last: Any, coding: Any) -> None:
    """Fill `held` from a tile. Slots past its last get the word that sorts behind all others."""
    if slot + (len(held) - 1) * step <= last:
        for k in range(len(held)):
            held[k] = keys[first + np.uint64(slot) + np.uint64(k * step)]
    else:
        sign, _, flip, ones = coding
        for k in range(len(held)):
            at = np.uint64(slot + k * step)
            held[k] = keys[first + at] if at <= last else ones if sign else ones ^ flip


@kernel(narrow=False)
def _sum_up_to(sums: Any, digit: Any, lanes: Any) -> Any:
    """The running sum over all digits, from those that start anew every `lanes` digits."""
    total = np.int64(sums[digit])
    for earlier in range(lanes - 1, _DIGITS - 1, lanes):
        total += sums[earlier] if earlier < digit else 0
    return total


@functools.cache
def _count_kernel(key_bytes: int, threads: int, each: int) -> VulkanDispatcher:
    register = WORDS[key_bytes].type

    @kernel(narrow=False)
    def count_digits(
        counts: Any, steps: Any, keys: Any, length: Any, parts: Any, shift: Any, coding: Any
    ) -> None:
        tally, held = shared.array(_DIGITS, np.int32), local.array(each, register)
        t = local_id(0)
        row, part, first, last = _place_of_tile(length, parts, threads * each)
        _load(held, keys, first, t, threads, last, coding)
        for digit in range(t, _DIGITS, threads):
            tally[digit] = 0
        barrier()
        for k in range(each):
            atomic.add(tally, _digit(held[k], shift, coding), 1)
        barrier()
        for digit in range(t, _DIGITS, threads):
            counts[row, np.uint64(digit * steps[0] + part * steps[1])] = tally[digit]

    return count_digits


@functools.cache
def _move_kernel(
    key_bytes: int, threads: int, each: int, teams: Teams, tracks: bool, scanned: bool
) -> VulkanDispatcher:
    lanes, join, take_turn, running_sum = teams
    width, team_count = threads * each, threads // lanes
    register, tracked = WORDS[key_bytes].type, width if tracks else 1

    @kernel(narrow=False)
    def move_by_digit(
        out: Any, out_origins: Any, keys: Any, origins: Any, ends: Any, length: Any, parts: Any,
        shift: Any, coding: Any,
    ) -> None:  # fmt: skip
        """`out` is empty where only positions are wanted, and `origins` is in the first pass.

        `ends` holds the counts: `scanned` in the order of digits, or else as they are, by tiles.
        """
        stage, staged_origins = shared.array(width, register), shared.array(tracked, np.uint32)
        tallies = shared.array((team_count, _DIGITS), np.int32)
        sums, offsets = shared.array((2, _DIGITS), np.int32), shared.array(_DIGITS, np.uint32)
        held, turns = local.array(each, register), local.array(each, np.uint32)
        row, part, first, last = _place_of_tile(length, parts, width)
        for k in range(team_count * _DIGITS // threads):
            cell = k * threads + local_id(0)
            tallies[cell >> 8, cell & 255] = 0
        team, lane = join()
        t, own = team * lanes + lane, team * lanes * each + lane

        _load(held, keys, first, own, lanes, last, coding)
        for digit in range(t, _DIGITS, threads):
            if scanned:
                cell = digit * parts + part
                offsets[digit] = ends[row, np.uint64(cell - 1)] if cell else 0
            else:
                in_row = from_here = np.int32(0)
                for other in range(np.int32(parts)):
                    counted = np.int32(ends[row, np.uint64(other * _DIGITS + digit)])
                    in_row = np.int32(in_row + counted)
                    from_here = np.int32(from_here + counted * (other >= part))
                sums[1, digit], offsets[digit] = running_sum(in_row, lane), -from_here
        for k in range(each):
            digit = _digit(held[k], shift, coding)
            turns[k] = take_turn(tallies, team, lane, digit) << 8 | digit
        barrier()

        # The tallies become the slots at which each team's keys of each digit start.
        for digit in range(t, _DIGITS, threads):
            total = 0
            for other in range(team_count):
                total += tallies[other, digit]
            sums[0, digit] = running_sum(np.int32(total), lane)
        barrier()
        for digit in range(t, _DIGITS, threads):
            start = _sum_up_to(sums[0], digit, lanes)
            for other in range(team_count - 1, -1, -1):
                start -= tallies[other, digit]
                tallies[other, digit] = start
            offsets[digit] += (0 if scanned else _sum_up_to(sums[1], digit, lanes)) - start
        barrier()

        for k in range(each):
            slot = np.uint32(tallies[team, turns[k] & 255] + (turns[k] >> 8))
            stage[slot] = held[k]
            if tracks:
                at = min(np.uint32(own + k * lanes), last)
                staged_origins[slot] = origins[first + at] if origins.size else part * width + at
        barrier()
        for k in range(each):
            slot = np.uint32(k * threads + t)
            if slot <= last:
                word = stage[slot]
                at = np.uint64(row * length) + np.uint32(
                    offsets[_digit(word, shift, coding)] + slot
                )
                if not tracks or out.size:
                    out[at] = word
                if tracks:
                    out_origins[at] = staged_origins[slot]

    return move_by_digit


def _tiles(features: Features, itemsize: int, result: str, size: int) -> Tile | None:
    lanes = teams_of(features).lanes
    if features.is_cpu:
        tile = Tile(4 * lanes, autotune(8, 16) if size == _SIZES[0] else 8)
    else:
        most = 16 if features.max_shared_bytes >= 2**15 else 8
        tile = Tile(lanes * autotune(8, 4), autotune(most, most // 2))
    slot_bytes = itemsize + 4 * (result == "positions")
    needed = tile.threads * tile.each * slot_bytes + (tile.threads // lanes + 3) * 4 * _DIGITS + 64
    fits = needed <= features.max_shared_bytes and tile.threads <= features.max_invocations
    return tile if fits else None


def _trial(stream: Stream, itemsize: int, result: str, size: int) -> Callable[[Tile], DeviceArray]:
    keys, tracks = noise(size, WORDS[itemsize], stream), result == "positions"

    def run(tile: Tile) -> DeviceArray:
        values = absent(keys) if tracks else _spare(keys)
        positions = empty((size * tracks,), WORDS[4], keys.device)
        sort_rows(values, positions, keys, size, coding_of(keys.dtype), 8 * itemsize, stream, tile)
        return (positions if tracks else values)[:: size // 1000]

    return run


_CASES = [
    (size, result, n) for size in (4, 8) for result in ("values", "positions") for n in _SIZES
]
TILE = Choice("sort", _tiles, _trial, _CASES)
