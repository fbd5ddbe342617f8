"""Accesses whose memory is chosen as the kernel runs, or is narrower than the device's words."""

import numpy as np
import pytest

import numba_vulkan as nv
from kernel_checks import run

pytestmark = pytest.mark.usefixtures("with_both_sets_of_passes")

TABLE = np.arange(32, dtype=np.float32) * 4


def test_a_variable_may_hold_an_array_of_any_memory():
    @nv.jit(narrow=False)
    def kernel(given, which, out):
        tile, own = nv.shared.array(32, np.float32), nv.local.array(32, np.float32)
        t = nv.local_id(0)
        tile[t] = given[t] * 2
        for j in range(len(given)):
            own[j] = given[j] * 3
        nv.barrier()
        source = given if which == 0 else tile if which == 1 else own if which == 2 else TABLE
        for j in range(len(given)):
            out[t] += source[j]

    for which in range(4):
        kernel[1, 32](np.arange(32, dtype=np.float32), which, out := np.zeros(32, np.float32))
        assert out.tolist() == [496 * (which + 1)] * 32


def test_a_load_that_every_thread_skips_is_not_made():
    @nv.jit(narrow=False)
    def kernel(x, indices, out):
        total = np.float32(0)
        for j in indices:
            total = total * np.float32(2) + (x[j] if j < len(x) else np.float32(0))
        out[nv.global_id(0)] = total

    for threads in 1, 32:
        out = np.zeros(threads, np.float32)
        kernel[1, threads](np.ones(8, np.float32), np.uint32([1, 2**31 - 5] * 9), out)
        assert out.tolist() == [sum(2 * 4**n for n in range(9))] * threads


def test_of_racing_narrow_stores_one_wins_whole(small_device):
    def kernel(bytes_, shorts, seen):
        t = nv.local_id(0)
        tile = nv.shared.array(4, np.uint8)
        bytes_[t % 3] = shorts[t % 2] = tile[t % 4] = 1 << (t // 4)
        nv.barrier()
        seen[t] = tile[t % 4]

    bytes_, shorts, seen = np.full(4, 77, "u1"), np.full(2, 77, "u2"), np.zeros(32, "i4")
    run(kernel, bytes_, shorts, seen, threads=32)
    assert bytes_[3] == 77
    assert {*bytes_[:3], *shorts, *seen} <= {1 << n for n in range(8)}


@pytest.mark.parametrize("first", [1_700_000_000, 2**31])
def test_an_index_may_be_a_difference_of_large_numbers(first):
    @nv.jit(narrow=False)
    def kernel(times, out):
        tile, own = nv.shared.array(16, np.int32), nv.local.array(16, np.int32)
        for j in range(16):
            tile[j], own[j] = out[0] + j, out[1] + j
        nv.barrier()
        if times[0] >= first:
            out[0] = tile[times[0] - first]
        if times[1] >= first:
            out[1] = own[times[1] - first]

    kernel[1, 1](np.array([first + 5, first + 6]), out := np.int32([100, 200]))
    assert out.tolist() == [105, 206]
