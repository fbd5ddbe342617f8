"""Kernels on a device that is taken to have the faults of other drivers."""

import dataclasses
import re
from types import SimpleNamespace

import numpy as np
import pytest

import numba_vulkan as nv
from numba_vulkan import cuda
from numba_vulkan.algorithms import words
from numba_vulkan.algorithms.sorting import radix, teams
from numba_vulkan.cli import doctor, self_test
from numba_vulkan.cli.self_test import cooperation
from numba_vulkan.device import fault_probes
from numba_vulkan.runtime import open_device
from numba_vulkan.simulator import functions, subgroups
from nv_runtime.queues.commands import Commands

OLD_MAC = {"lacks_fences": True, "int64_atomics": False, "shared_int64_atomics": False}


def device_with(**faults):
    """A mask can only take features away."""
    device = open_device()
    faults = {name: frozenset(x) if isinstance(x, list) else x for name, x in faults.items()}
    device.features = dataclasses.replace(device.features, **faults)
    return device


def test_forced_fast_math_refuses_floats_at_their_line_and_leaves_integers():
    @nv.jit
    def double(a):
        a[nv.global_id(0)] *= a.dtype.type(2)

    with device_with(forces_fast_math=True, through_metal=True):
        double[1, 8](whole := np.arange(8, dtype=np.int32))
        assert whole.tolist() == list(range(0, 16, 2))
        with pytest.raises(nv.UnsupportedError, match="MVK_CONFIG_FAST_MATH_ENABLED=2") as refusal:
            double[1, 8](np.ones(8, np.float32))
    assert "*= a.dtype.type(2)" in str(refusal.value)


@nv.jit
def _total(a):
    a[0] = nv.subgroup.reduce_add(a[1])


@pytest.mark.parametrize(
    ("faults", "work"),
    [
        ({"forces_fast_math": True}, lambda: _total[1, 8](np.ones(2, np.float32))),
        ({"forces_fast_math": True}, lambda: (nv.numpy.ones(4, "f4") * 2).tolist()),
        (OLD_MAC, lambda: nv.numpy.bincount(nv.numpy.arange(3), nv.numpy.ones(3)).tolist()),
    ],
    ids=["subgroup", "expression", "algorithm"],
)
def test_a_refusal_names_a_line_of_the_users(faults, work):
    with device_with(**faults), pytest.raises(nv.UnsupportedError) as refusal:
        work()
    assert [place.file for place in refusal.value.stack] == [__file__]


def test_where_subgroups_are_misreported_warps_and_sorting_still_work():
    @cuda.jit
    def across_lanes(a, out):
        i = cuda.grid(1)
        out[0, i] = cuda.shfl_xor_sync(0xFFFFFFFF, a[i], 21)
        out[1, i] = nv.subgroup.size() + nv.subgroup.lane() + nv.subgroup.reduce_add(a[i])

    a = np.random.default_rng(0).integers(0, 2**30, 20_000, np.int32)
    with device_with(**fault_probes._WITHOUT_SUBGROUPS):
        across_lanes[2, 64](nv.to_device(a), out := nv.to_device(np.zeros((2, 128), np.int32)))
        assert out.copy_to_host().tolist() == [
            a[np.arange(128) ^ 21].tolist(),
            (1 + a[:128]).tolist(),
        ]
        assert nv.numpy.sort(nv.to_device(a)).tolist() == sorted(a)


def test_without_fences_an_atomic_that_needs_a_lock_is_named():
    @nv.jit(narrow=False)
    def tally(a, totals):
        nv.atomic.add(totals, 0, a[nv.global_id(0)])

    @nv.jit(narrow=False)
    def largest(a, totals):
        nv.atomic.max(totals, 0, a[nv.global_id(0)])

    a, totals = np.arange(64) << 30, np.zeros(1, np.int64)
    with device_with(**OLD_MAC):
        tally[1, 64](a, totals)
        assert totals[0] == a.sum()
        with pytest.raises(
            nv.UnsupportedError, match="atomic max on a 64-bit integer needs a lock"
        ):
            largest[1, 64](a, totals)


def test_without_fences_an_exception_still_arrives():
    @nv.jit
    def fail(a):
        if a[nv.global_id(0)] == 5:
            raise ValueError("five")

    with device_with(**OLD_MAC), pytest.raises(ValueError, match="five"):
        fail[1, 8](np.arange(8, dtype=np.int32))


def test_the_doctor_tells_a_refusal_from_a_wrong_result(capsys, monkeypatch):
    monkeypatch.setattr(self_test, "CHECKS", {"wide": cooperation.atomics_of_64_bits})
    with device_with(**OLD_MAC) as device:
        assert doctor._test_thoroughly(device)
    assert re.search(r"skipped wide .* needs a lock", capsys.readouterr().out)


@pytest.mark.parametrize("width", [16, 32, 64, 128])
def test_teams_rank_digits_in_subgroups_of_any_width(monkeypatch, width):
    """No device here has them all, so the simulator runs them."""
    lanes, join, take_turn, running_sum = teams._in_subgroups(width)
    count = 256 // lanes

    @nv.jit(narrow=False)
    def rank(digits, tallies, turns, sums):
        team, lane = map(int, join())
        turns[team, lane] = take_turn(tallies, team, lane, digits[team, lane])
        sums[team, lane] = running_sum(digits[team, lane], lane)

    digits = np.random.default_rng(0).choice([0, 1, 6, 96, 128, 255], (count, lanes)).astype("i4")
    tallies, (turns, sums) = np.zeros((count, 256), "i4"), np.zeros((2, count, lanes), "i4")
    monkeypatch.setattr(subgroups, "_size", lambda: width)
    monkeypatch.setattr(functions, "is_user_source", lambda path: "/intrinsics/" not in path)
    # Unlike a kernel, NumPy refuses to wrap Python's integers.
    wrapping = SimpleNamespace(int32=np.int32, uint32=lambda x: int(x) % 2**32)
    monkeypatch.setattr(teams, "np", wrapping)
    monkeypatch.setattr(teams, "bit_count", int.bit_count)
    with nv.simulate():
        rank[1, 256](digits, tallies, turns, sums)
    assert turns.tolist() == [[list(r[:k]).count(r[k]) for k in range(lanes)] for r in digits]
    assert tallies.tolist() == [np.bincount(row, minlength=256).tolist() for row in digits]
    assert sums.tolist() == digits.cumsum(1).tolist()


@pytest.mark.needs(max_invocations=256)
@pytest.mark.parametrize("width", [16, 32, 64, 128])
def test_radix_sort_builds_for_subgroups_of_any_width(monkeypatch, width):
    """Nothing is launched. This also hands the kernels to other vendors' compilers."""
    with open_device() as device:
        keys, launched = nv.to_device(np.zeros(5000, np.uint64)), []
        values, positions = (nv.device_array_like(keys) for _ in range(2))
        assert device.features  # Its probes are launched.
        monkeypatch.setattr(radix, "teams_of", lambda features: teams._in_subgroups(width))
        monkeypatch.setattr(Commands, "launch", lambda *arguments: launched.append(arguments[1]))
        coding, tile = words.coding_of(keys.dtype), radix.Tile(256, 4)
        radix.sort_rows(values, positions, keys, 5000, coding, 8, device.default_stream, tile)
    assert [pipeline.subgroup_size is not None for pipeline in launched] == [False, True]
