"""Lanes of one warp can take the same lock, as they can on CUDA."""

import numpy as np
import pytest

from numba_vulkan import cuda

pytestmark = [
    pytest.mark.filterwarnings("ignore::numba.core.errors.NumbaPerformanceWarning"),
    pytest.mark.usefixtures("with_both_sets_of_passes"),
]
THREADS = 64


@cuda.jit(device=True)
def lock(mutex, index):
    while cuda.atomic.cas(mutex, index, 0, 1) != 0:
        pass
    cuda.threadfence()


@cuda.jit(device=True)
def unlock(mutex, index):
    cuda.threadfence()
    cuda.atomic.exch(mutex, index, 0)


def test_a_lock_for_each_bin():
    @cuda.jit
    def count(bins, mutex, counts):
        for i in range(cuda.grid(1), len(bins), cuda.gridsize(1)):
            lock(mutex, bins[i])
            counts[bins[i]] += i
            unlock(mutex, bins[i])

    bins, counts = np.random.default_rng(0).integers(0, 3, 500), np.zeros(3, int)
    count[1, THREADS](bins, np.zeros(3, np.int32), counts)
    np.testing.assert_array_equal(counts, np.bincount(bins, np.arange(500)))


def test_two_locks_with_backing_off():
    @cuda.jit
    def add(mutex, totals):
        tries = 0
        while cuda.atomic.exch(mutex, 0, 1):
            tries += 1
            cuda.nanosleep(tries)
        lock(mutex, 1)
        totals[0] += 1
        totals[1] += tries >= 0
        unlock(mutex, 1)
        unlock(mutex, 0)

    totals = np.zeros(2, int)
    add[1, THREADS](np.zeros(2, np.int32), totals)
    assert totals.tolist() == [THREADS, THREADS]


def test_a_lock_among_barriers_and_shuffles():
    @cuda.jit
    def total(out):
        cells, i = cuda.shared.array(2, np.int32), cuda.threadIdx.x
        if i < 2:
            cells[i] = 0
        cuda.syncthreads()
        lock(cells, 0)
        cells[1] += i
        unlock(cells, 0)
        neighbour = cuda.shfl_xor_sync(0xFFFFFFFF, i, 1)
        cuda.syncthreads()
        out[i] = cells[1] + neighbour

    out, ids = np.zeros(THREADS, int), np.arange(THREADS)
    total[1, THREADS](out)
    np.testing.assert_array_equal(out, ids.sum() + (ids ^ 1))
