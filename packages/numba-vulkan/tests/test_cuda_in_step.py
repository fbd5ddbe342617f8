"""Kernels that leave out a barrier because a warp runs in step, and those that leave out none."""

import dataclasses
import warnings

import numpy as np
import pytest
from numba import int32

import numba_vulkan as nv
from numba_vulkan import cuda
from numba_vulkan.kernels.compiling import compile_kernel
from numba_vulkan.kernels.specialization import Specialization, portable_features
from numba_vulkan.narrowing import Mode

pytestmark = pytest.mark.filterwarnings("ignore:Host array used")
x = np.random.default_rng(0).integers(0, 1000, 128, np.int32)


def run(function, threads, n=0):
    cuda.jit(function)[1, threads](x, out := np.zeros(np.prod(threads), np.int32), n)
    return out


def test_a_warp_reads_what_its_other_lanes_wrote():
    def reverse(x, out, n):
        tile, t = cuda.shared.array(32, int32), cuda.threadIdx.y * 4 + cuda.threadIdx.x
        for turn in range(3):
            tile[t] = x[t] + turn
            out[t] += tile[n - 1 - t]

    assert np.array_equal(run(reverse, (4, 8), 32), 3 * x[31::-1] + 3)


def test_a_warp_gathers_by_its_data():
    def gather(x, out, n):
        tile, t = cuda.shared.array(32, int32), cuda.threadIdx.x
        tile[t] = x[t]
        if t < 20:
            out[t] = tile[x[t] % 32]

    assert np.array_equal(run(gather, 32)[:20], x[x[:20] % 32])


def test_the_last_warp_of_a_reduction_needs_no_barriers():
    def total(x, out, n):
        tile, t = cuda.shared.array(128, int32), cuda.threadIdx.x
        tile[t] = x[t]
        cuda.syncthreads()
        step = n // 2
        while step > 0:
            if t < step:
                tile[t] += tile[t + step]
            if step > 32:
                cuda.syncthreads()
            step //= 2
        if t == 0:
            out[0] = tile[0]

    assert run(total, 128, 128)[0] == x.sum()


def test_an_unrolled_reduction_keeps_each_of_its_stores():
    def total(x, out, n):
        tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
        tile[t] = x[t]
        cuda.syncthreads()
        if t < 32:
            tile[t] += tile[t + 32]
            tile[t] += tile[t + 16]
            tile[t] += tile[t + 8]
            tile[t] += tile[t + 4]
            tile[t] += tile[t + 2]
            tile[t] += tile[t + 1]
        if t == 0:
            out[0] = tile[0]

    assert run(total, 64)[0] == x[:64].sum()


def test_lanes_that_skip_a_branch_wait_for_those_that_take_it():
    def scan(x, out, n):
        tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
        tile[t] = x[t]
        cuda.syncthreads()
        if t >= 32:
            step = 1
            while step < n:
                if t - 32 >= step:
                    tile[t] += tile[t - step]
                step *= 2
        cuda.syncthreads()
        out[t] = tile[63 - t]

    assert np.array_equal(run(scan, 64, 32)[::-1], [*x[:32], *x[32:64].cumsum()])


def test_steps_and_shuffles_in_one_kernel():
    def rotate(x, out, n):
        tile, t = cuda.shared.array(32, int32), cuda.threadIdx.x
        value = cuda.shfl_xor_sync(0xFFFFFFFF, x[t], 1)
        if t < n:
            tile[t] = value
            out[t] = tile[(t + 9) % 24]

    assert np.array_equal(run(rotate, 32, 24)[:24], np.roll(x[np.arange(24) ^ 1], -9))


def tree(x, out, n):
    tile, t = cuda.shared.array(0, int32), cuda.threadIdx.x
    other = tile[n:]
    tile[t] = other[t] = x[t]
    cuda.syncthreads()
    step = n // 2
    while step > 0:
        if t < step:
            tile[t] += tile[t + step]
            other[t] = max(other[t], other[t + step])
        cuda.syncthreads()
        step //= 2
    out[t] = tile[0] + other[0]


def bitonic(x, out, n):
    tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    tile[t] = x[t]
    cuda.syncthreads()
    for k in range(1, 7):
        for j in range(k - 1, -1, -1):
            other = t ^ (1 << j)
            if other > t and (tile[t] > tile[other]) == (t & (1 << k) == 0):
                tile[t], tile[other] = tile[other], tile[t]
            cuda.syncthreads()
    out[t] = tile[t]


def histogram(x, out, n):
    bins, own, t = cuda.shared.array(64, int32), cuda.shared.array(256, int32), cuda.threadIdx.x
    bins[t] = 0
    cuda.syncthreads()
    for i in range(t, n, 64):
        cuda.atomic.add(bins, x[i], 1)
        own[4 * t + (x[i] & 3)] += 1
    cuda.syncthreads()
    out[t] = bins[t] + own[t]


def with_syncwarp(x, out, n):
    tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    tile[t] = x[t]
    cuda.syncwarp()
    out[t] = tile[t ^ 31]


def by_floats(x, out, n):
    tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    tile[t] = x[t]
    out[t] = tile[int(t / 5) * 5 + t % 5]


def in_slices(x, out, n):
    row = cuda.shared.array(0, int32)[cuda.threadIdx.x * 3 :]
    if cuda.grid(1) % 64 == 9:
        row[1] += 1
    row[0] += x[n]
    out[cuda.threadIdx.x] = row[0]


def compiled(function, **dialect):
    """For a device with subgroups of 8."""
    kernel, array = cuda.jit(function), int32[::1]
    kernel.dialect = dataclasses.replace(kernel.dialect, **dialect)
    features = dataclasses.replace(portable_features(Mode()), subgroup_size=8)
    types = array, array, int32
    spec = Specialization(argtypes=types, mode=Mode(), features=features, local_size=(64, 1, 1))
    return compile_kernel(kernel, spec)


@pytest.mark.parametrize(
    "function", [tree, bitonic, histogram, with_syncwarp, by_floats, in_slices]
)
def test_a_kernel_with_proper_barriers_pays_nothing(function):
    assert compiled(function).spirv == compiled(function, warps_in_step=False).spirv


def test_what_cannot_be_ordered_is_warned_of_with_both_lines():
    def reverse(x, out, n):
        tile, t = cuda.shared.array(32, int32), cuda.threadIdx.x
        if t < n:
            tile[t] = nv.subgroup.reduce_max(x[t])
            out[t] = tile[31 - t]

    with warnings.catch_warnings(record=True, action="always") as caught:
        run(reverse, 32, 32)
    found = [str(w.message).splitlines() for w in caught if w.category is RuntimeWarning]
    lines = [[line.partition(": ")[2] for line in text[1:3]] for text in found]
    both = ["tile[t] = nv.subgroup.reduce_max(x[t])", "out[t] = tile[31 - t]"]
    assert lines == [both] * (nv.get_device().features.subgroup_size < 32)
