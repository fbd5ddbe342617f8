"""CUDA's types and sizes, on devices that have less."""

import math
import warnings

import numpy as np
import pytest
from numba import NumbaPerformanceWarning, float32, njit

import numba_vulkan as nv
from numba_vulkan import cuda
from numba_vulkan.runtime import open_device

pytestmark = pytest.mark.filterwarnings("ignore::numba.NumbaPerformanceWarning")
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def _tiny():
    limits = {"max_invocations": 128, "max_local_size": (128, 128, 64), "max_shared_bytes": 16384}
    return open_device(**limits, max_groups=(65535,) * 3)


@pytest.fixture
def tiny(_tiny):
    with _tiny:
        yield _tiny


def warned(launch):
    """The warnings about costs that a launch gives, but for the one about host arrays."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        launch()
    costs = [str(w.message) for w in caught if w.category is NumbaPerformanceWarning]
    return [text for text in costs if "Host array" not in text]


def test_one_warning_gives_the_cost_of_float64_and_the_way_out():
    def third(x):
        x[0] /= 3

    x, single = np.ones(1), np.ones(1, np.float32)
    with open_device(float64=False):
        assert warned(lambda: cuda.jit(third)[1, 1](single)) == []
        (text,) = warned(lambda: [cuda.jit(third)[1, 1](x) for _ in range(2)])
    assert "x[0] /= 3" in text and "NUMBA_VULKAN_NARROW_FLOATS=1" in text and "times" in text
    assert x[0] == 1 / 3 / 3


def mixed(x, n, out, z):
    out[0] = (x[0] * x[1] - 0.1) / n + math.sqrt(x[2])
    out[1] = min(x[0], x[1]) + round(x[2] * 1000) + int(-x[1] * 1e15)
    z[0] *= z[1]


def test_the_native_front_computes_float64_exactly_on_request(small_device):
    x, z = rng.random(3), rng.random(2) + 1j * rng.random(2)
    found, expected = (np.zeros(2), z.copy()), (np.zeros(2), z.copy())
    with warnings.catch_warnings(action="error"):
        nv.jit(mixed, soft_float64=True, narrow=False)[1, 1](x, 7, *found)
    njit(mixed)(x, 7, *expected)
    assert np.array_equal(found, expected)


def test_ufuncs_keep_float64_exact(small_device):
    x = rng.random(300)
    assert np.array_equal((nv.to_device(x) / 3 + 0.1).copy_to_host(), x / 3 + 0.1)
    assert np.array_equal(nv.vectorize(["f8(f8)"])(lambda a: a * 0.1)(x), x * 0.1)


def test_what_float32_computes_as_well_needs_no_software(small_device):
    def plain(x, y, out):
        for i in range(len(x)):
            out[0, i], out[1, i], out[2, i] = 0.5 * x[i], 2.0 * x[i] - y[i], y[i] - 0.25 * x[i]
            out[3, i], out[4, i], out[5, i] = max(x[i], 0.0), x[i] > 0.1, x[i] <= -0.7

    near = np.float32([0.1, -0.7])
    x = np.concatenate([near, np.nextafter(near, 1), np.nextafter(near, -1), rng.normal(size=50)])
    x, y = x.astype(np.float32), rng.normal(size=len(x)).astype(np.float32)
    found, expected = np.zeros((2, 6, len(x)), np.float32)
    kernel = cuda.jit(plain)
    kernel[1, 1](x, y, found)
    njit(plain)(x, y, expected)
    assert np.array_equal(found, expected)
    (compiled,) = kernel.kernels.values()
    assert bool(compiled.shader.notes) == (32 not in small_device.features.fused_multiply_add)


def test_doubles_are_shuffled_and_reduced(small_device):
    @cuda.jit
    def totals(x, out):
        value = x[cuda.threadIdx.x]
        for offset in (16, 8, 4, 2, 1):
            value += cuda.shfl_xor_sync(0xFFFFFFFF, value, offset)
        out[cuda.threadIdx.x] = value

    @nv.jit(soft_float64=True)
    def largest(x, out):
        out[nv.local_id(0)] = nv.subgroup.reduce_max(x[nv.local_id(0)])

    x, out = 1 + np.arange(32) * 2.0**-40, np.zeros(32)
    totals[1, 32](x, out)
    assert set(out) == {x.sum()}
    largest[1, 32](x, out)
    assert out[-1] == x[-1] and (out >= x).all()


def test_atomics_of_64_bits_take_locks(small_device):
    @cuda.jit
    def update(sums, tickets, counter):
        tile, t = cuda.shared.array(2, np.float64), cuda.threadIdx.x
        if t < 2:
            tile[t] = 0
        cuda.syncthreads()
        cuda.atomic.add(tile, t % 2, 1 + t * 2.0**-40)
        cuda.atomic.max(sums, 2, t + 0.1)
        tickets[t] = cuda.atomic.add(counter, 0, 2**31)
        cuda.syncthreads()
        if t < 2:
            cuda.atomic.add(sums, t, tile[t])

    sums, tickets, counter = np.zeros(3), np.zeros(64, np.int64), np.zeros(1, np.int64)
    update[1, 64](sums, tickets, counter)
    terms = 1 + np.arange(64) * 2.0**-40
    assert sums.tolist() == [terms[::2].sum(), terms[1::2].sum(), 63.1]
    assert sorted(tickets) == [k * 2**31 for k in range(64)] and counter[0] == 2**37


def test_lanes_spin_on_a_lock_of_64_bits(small_device):
    @cuda.jit
    def count(lock, total):
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    count[1, 32](np.zeros(1, np.int64), total := np.zeros(1, np.int32))
    assert total[0] == 32


@cuda.jit
def mirror(x, width):
    """Reverses each row through dynamic shared memory, and adds what a static array holds."""
    row, marks = cuda.shared.array(0, float32), cuda.shared.array(2048, float32)
    block, t = cuda.blockIdx.y * cuda.gridDim.x + cuda.blockIdx.x, cuda.threadIdx.x
    marks[2047 - t] = block + len(row)
    for k in range(t, width, 32):
        row[k] = x[block, k]
    cuda.syncthreads()
    for k in range(t, width, 32):
        x[block, k] = row[width - 1 - k] + marks[2016 + t]


def test_dynamic_shared_memory_beyond_the_devices(tiny):
    stream = cuda.stream()
    for grid, length, warnings_ in ((3, 2), 64, 0), ((40, 30), 10240, 1), ((2, 1), 2049, 0):
        blocks = math.prod(grid)
        start = rng.integers(0, 99, (blocks, 64)).astype(np.float32)
        x = cuda.to_device(start)
        launch = mirror[grid, 32, stream, 4 * length]
        assert len(warned(lambda: launch(x, 64))) == warnings_  # noqa: B023
        with nv.record() as again:
            launch(x, 64)
        again.replay()
        added = 2 * (np.arange(blocks)[:, None] + length)
        assert np.array_equal(x.copy_to_host(), start + added)
    with pytest.raises(cuda.driver.CudaAPIError, match="49,156 bytes of shared memory"):
        mirror[1, 32, 0, 40964](x, 64)


def test_static_shared_memory_beyond_the_devices(tiny):
    def histogram(x, out):
        bins = cuda.shared.array(12288, np.int32)
        for k in range(cuda.threadIdx.x, 12288, 128):
            bins[k] = 0
        cuda.syncthreads()
        cuda.atomic.add(bins, x[cuda.grid(1)], 1)
        cuda.syncthreads()
        for k in range(cuda.threadIdx.x, 12288, 128):
            out[cuda.blockIdx.x, k] = bins[k]

    x, out = rng.integers(12200, 12288, 3 * 128), np.zeros((3, 12288), np.int32)
    (text,) = warned(lambda: cuda.jit(histogram)[3, 128](x, out))
    assert "16,384 bytes" in text and "49,152 bytes" in text
    assert np.array_equal(out, [np.bincount(part, minlength=12288) for part in x.reshape(3, -1)])
    with pytest.raises(nv.UnsupportedError, match="the device offers 16,384"):
        nv.jit(histogram)[3, 128](x, out)


def test_shared_arrays_make_room_for_the_compilers_own(tiny):
    @cuda.jit
    def reverse(x):
        tile, t = cuda.shared.array(4096, float32), cuda.threadIdx.x
        if t >= len(x):
            return
        tile[4095 - t] = x[t]
        cuda.syncthreads()
        x[t] = tile[4096 - len(x) + t]

    reverse[1, 64](x := np.arange(50, dtype=np.float32))
    assert x.tolist() == list(range(49, -1, -1))


@pytest.mark.parametrize("block", [(1024, 1), (37, 9), (1, 129)])
def test_large_blocks_keep_each_threads_state_across_barriers(tiny, block):
    def scan(x, out):
        tile, kept = cuda.shared.array(1024, np.int32), cuda.local.array(5, np.int32)
        size = cuda.blockDim.x * cuda.blockDim.y
        t = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        own = tile[t] = kept[t % 5] = x[cuda.blockIdx.x, t]
        step, is_odd = 1, own % 2 == 1
        while step < size:
            cuda.syncthreads()
            before = tile[t - step] if t >= step else 0
            cuda.syncthreads()
            tile[t] += before
            step *= 2
        odd = cuda.syncthreads_count(is_odd)
        out[cuda.blockIdx.x, t] = tile[t] - kept[t % 5] + odd

    x = rng.integers(0, 99, (3, math.prod(block)), np.int32)
    out, kernel = np.zeros_like(x), cuda.jit(scan)
    (text,) = warned(lambda: kernel[3, block](x, out))
    assert f"blocks of {math.prod(block):,} threads" in text
    assert np.array_equal(out, x.cumsum(1) - x + (x % 2).sum(1, keepdims=True))


def test_large_blocks_have_warps_and_early_returns(tiny):
    @cuda.jit
    def total(x, out):
        partial, t = cuda.shared.array(32, np.int32), cuda.threadIdx.x
        if t >= 992:
            return
        value = x[t]
        for offset in (16, 8, 4, 2, 1):
            value += cuda.shfl_down_sync(0xFFFFFFFF, value, offset)
        if cuda.laneid == 0:
            partial[t // 32] = value
        cuda.syncthreads()
        out[t] = partial[t % 31]

    x, out = rng.integers(0, 99, 992, np.int32), np.zeros(992, np.int32)
    total[1, 1024](x, out)
    assert np.array_equal(out, np.tile(x.reshape(31, 32).sum(1), 32))


def test_a_large_block_names_the_thread_that_raised_and_has_its_limit(tiny):
    @cuda.jit(debug=True, opt=False)
    def fail(which):
        if cuda.threadIdx.y * 32 + cuda.threadIdx.x == which:
            raise ValueError("here")

    with pytest.raises(ValueError, match=r"tid=\[4, 28, 0\]"):
        fail[1, (32, 32)](900)
    with pytest.raises(cuda.driver.CudaAPIError, match="1,056 threads"):
        fail[1, (32, 33)](0)
