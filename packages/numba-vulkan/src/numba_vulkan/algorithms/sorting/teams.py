"""Teams: up to 32 threads of one subgroup, which rank their digits by ballots.

A wider subgroup holds several teams. Vulkan does not say which threads share a subgroup, so teams
draw their numbers, and a thread's work follows from its team and lane alone. A group must
be made of whole subgroups. On a device without ballots each thread is a team.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.words import bit_count
from numba_vulkan.frontend.intrinsics import atomic, shared, subgroup
from numba_vulkan.frontend.intrinsics.grid import local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher

if TYPE_CHECKING:
    from nv_compiler import Features


class Teams(NamedTuple):
    """Functions for kernels. All the threads of a team call them together."""

    lanes: int
    #: ``join()`` is a barrier, and gives the thread's team and lane.
    join: VulkanDispatcher
    #: ``take_turn(tallies, team, lane, digit)`` counts each lane's digit in ``tallies[team]``, and
    #: gives how many of that digit came before it.
    take_turn: VulkanDispatcher
    #: ``running_sum(value, lane)`` adds the values of the lanes up to this one.
    running_sum: VulkanDispatcher


def teams_of(features: Features) -> Teams:
    if features.subgroup_size > 1 and {"ballot", "shuffle"} <= features.subgroup_operations:
        return _in_subgroups(features.subgroup_size)
    return _ALONE


@functools.cache
def _in_subgroups(width: int) -> Teams:
    lanes = min(width, 32)

    @kernel(narrow=False)
    def join() -> Any:
        drawn = shared.array(1, np.int32)
        if local_id(0) == 0:
            drawn[0] = 0
        barrier()
        lane, number = subgroup.lane() & (width - 1), np.int32(0)
        if lane == 0:
            number = atomic.add(drawn, 0, width // lanes)
        # The mask tells the compiler that the number is small.
        return (subgroup.shuffle(number, 0) + (lane >> 5)) & 63, lane & 31

    @kernel(narrow=False)
    def agreeing(digit: Any, bit: Any) -> Any:
        """The lanes whose digit has this bit as this lane's has."""
        is_set = (digit & bit) != 0
        votes = subgroup.ballot(is_set)[subgroup.lane() >> 5 if width > 32 else 0]
        return np.uint32(votes ^ np.uint32(0 if is_set else -1))

    @kernel(narrow=False)
    def take_turn(tallies: Any, team: Any, lane: Any, digit: Any) -> Any:
        peers = agreeing(digit, 1) & agreeing(digit, 2) & agreeing(digit, 4) & agreeing(digit, 8)
        peers &= agreeing(digit, 16) & agreeing(digit, 32) & agreeing(digit, 64)
        peers &= agreeing(digit, 128) & np.uint32((1 << lanes) - 1)
        turn = np.int32(tallies[team, digit] + bit_count(peers & np.uint32((1 << lane) - 1)))
        subgroup.barrier()
        if not np.uint32(peers & np.uint32(-2 << lane)):
            tallies[team, digit] = turn + 1
        subgroup.barrier()
        return turn

    @kernel(narrow=False)
    def running_sum(value: Any, lane: Any) -> Any:
        gap = 1
        while gap < lanes:
            lower = subgroup.shuffle_up(value, gap)
            value, gap = np.int32(value + (lower if lane >= gap else 0)), 2 * gap
        return value

    return Teams(lanes, join, take_turn, running_sum)


@kernel(narrow=False)
def _join_alone() -> Any:
    barrier()
    return local_id(0), 0


@kernel(narrow=False)
def _take_turn_alone(tallies: Any, team: Any, lane: Any, digit: Any) -> Any:
    tallies[team, digit] += 1
    return tallies[team, digit] - 1


@kernel(narrow=False)
def _own_value(value: Any, lane: Any) -> Any:
    return value


_ALONE = Teams(1, _join_alone, _take_turn_alone, _own_value)
