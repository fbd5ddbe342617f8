"""Warps have 32 lanes, whatever the device's subgroups have."""

import numpy as np
import pytest

from numba_vulkan import cuda

pytestmark = [
    pytest.mark.filterwarnings("ignore::numba.core.errors.NumbaPerformanceWarning"),
    pytest.mark.usefixtures("with_both_sets_of_passes"),
]
rng = np.random.default_rng(0)
FULL = 0xFFFFFFFF
LANES = np.arange(32)


def mask_of(flags):
    return (flags << LANES[: flags.shape[-1]]).sum(axis=-1)


@cuda.jit(device=True)
def warp_sum(value):
    offset = cuda.warpsize // 2
    while offset:
        value += cuda.shfl_down_sync(FULL, value, offset)
        offset //= 2
    return value


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_block_sum_by_shuffles(dtype):
    @cuda.jit
    def block_sums(x, out):
        partial = cuda.shared.array(32, dtype)
        warp, value = cuda.threadIdx.x // 32, warp_sum(x[cuda.grid(1)])
        if cuda.laneid == 0:
            partial[warp] = value
        cuda.syncthreads()
        if warp == 0:
            value = warp_sum(partial[cuda.laneid] if cuda.laneid < 3 else dtype(0))
            if cuda.laneid == 0:
                out[cuda.blockIdx.x] = value

    x = (rng.integers(0, 1000, (5, 96)) << 30).astype(dtype)
    out = np.zeros(5, dtype)
    block_sums[5, 96](x.ravel(), out)
    np.testing.assert_array_equal(out, x.sum(axis=1))


def test_shuffles_in_a_block_of_two_axes():
    @cuda.jit
    def shuffle(x, out):
        i = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        out[0, i] = cuda.shfl_sync(FULL, x[i], 37)
        out[1, i] = cuda.shfl_up_sync(FULL, x[i], 3)
        out[2, i] = cuda.shfl_down_sync(FULL, x[i], 11)
        out[3, i] = cuda.shfl_xor_sync(FULL, x[i], 21)

    x, out = rng.random((2, 32)), np.zeros((4, 64))
    shuffle[1, (4, 16)](x.ravel(), out)
    up, down = np.where(LANES < 3, LANES, LANES - 3), np.where(LANES > 20, LANES, LANES + 11)
    for got, source in zip(out, [np.full(32, 5), up, down, LANES ^ 21], strict=True):
        np.testing.assert_array_equal(got, x[:, source].ravel())


def test_votes_and_matches():
    @cuda.jit
    def vote(x, out):
        i = cuda.grid(1)
        odd = x[i] & 1
        out[0, i] = cuda.ballot_sync(FULL, odd)
        out[1:4, i] = cuda.all_sync(FULL, odd), cuda.any_sync(FULL, odd), cuda.eq_sync(FULL, odd)
        out[4, i] = cuda.match_any_sync(FULL, x[i])
        out[5, i], out[6, i] = cuda.match_all_sync(FULL, x[i])
        out[7, i] = cuda.lanemask_lt()

    x = np.stack([np.full(32, 7), rng.integers(0, 3, 32) << 40, rng.integers(0, 4, 32)])
    out = np.zeros((8, 96), int)
    vote[1, 96](x.ravel(), out)
    odd, same = x & 1, (x == x[:, :1]).all(1)
    by_warp = [mask_of(odd), odd.all(1), odd.any(1), odd.all(1) | ~odd.any(1)]
    np.testing.assert_array_equal(out[:4], np.repeat(by_warp, 32, axis=1))
    np.testing.assert_array_equal(out[4], mask_of(x[:, :, None] == x[:, None, :]).ravel())
    np.testing.assert_array_equal(out[5:7], np.repeat([same * FULL, same], 32, axis=1))
    np.testing.assert_array_equal(out[7], np.tile(2**LANES - 1, 3))


def test_compaction_in_a_warp_that_some_lanes_have_left():
    @cuda.jit
    def keep_positive(x, out, count):
        i = cuda.grid(1)
        present = cuda.ballot_sync(FULL, i < len(x))
        if i >= len(x):
            return
        keeping = cuda.ballot_sync(present, x[i] > 0)
        if x[i] > 0:
            leader, start = cuda.ffs(keeping) - 1, 0
            if cuda.laneid == leader:
                start = cuda.atomic.add(count, 0, cuda.popc(keeping))
            start = cuda.shfl_sync(keeping, start, leader)
            out[start + cuda.popc(keeping & cuda.lanemask_lt())] = x[i]

    x, out, count = rng.normal(size=201), np.zeros(201), np.zeros(1, np.int32)
    keep_positive[4, 64](x, out, count)
    np.testing.assert_array_equal(np.sort(out[: count[0]]), np.sort(x[x > 0]))


def test_syncwarp_orders_shared_memory():
    @cuda.jit
    def scan(x):
        line = cuda.shared.array(64, np.int32)
        i = cuda.threadIdx.x
        line[i] = x[i]
        for step in (1, 2, 4, 8, 16):
            cuda.syncwarp()
            earlier = line[i - step] if cuda.laneid >= step else 0
            cuda.syncwarp(FULL)
            line[i] += earlier
        x[i] = line[i]

    x = rng.integers(0, 100, (2, 32), np.int32)
    expected = x.cumsum(axis=1)
    scan[1, 64](x.reshape(-1))
    np.testing.assert_array_equal(x, expected)
