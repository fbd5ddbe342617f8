"""The grid's barrier works for resident grids, refuses others, and never hangs."""

import dataclasses

import numpy as np
import pytest
from numba import int32

import numba_vulkan as nv
from numba_vulkan import cuda
from numba_vulkan.cuda import cg
from numba_vulkan.cuda.cudadrv.driver import CudaAPIError

pytestmark = pytest.mark.filterwarnings("ignore::numba.core.errors.NumbaPerformanceWarning")
SIGNATURE = (int32[:, ::1],)
THREADS = 32


@cuda.jit(device=True)
def step(rows, row, grid):
    column = cuda.grid(1)
    rows[row, column] = rows[row - 1, rows.shape[1] - 1 - column] + column
    grid.sync()


@cuda.jit
def mirror(rows):
    rows[0, cuda.grid(1)] = 1
    grid = cuda.cg.this_grid()
    grid.sync()
    for row in range(1, len(rows)):
        step(rows, row, grid)


def mirrored(shape):
    rows = np.ones(shape, np.int32)
    for row in range(1, len(rows)):
        rows[row] = rows[row - 1, ::-1] + np.arange(shape[1])
    return rows


@pytest.fixture(scope="module")
def most_blocks():
    result = mirror.compile_device(SIGNATURE)
    assert result.cooperative
    return result.max_cooperative_grid_blocks(THREADS)


def test_the_largest_grid_synchronizes_on_each_of_two_streams(most_blocks):
    shape, streams = (50, most_blocks * THREADS), [cuda.stream(), cuda.stream()]
    arrays = [cuda.device_array(shape, np.int32, stream=stream) for stream in streams]
    for rows, stream in zip(arrays, streams, strict=True):
        mirror[most_blocks, THREADS, stream](rows)
    for rows in arrays:
        np.testing.assert_array_equal(rows.copy_to_host(), mirrored(shape))
    assert len(mirror.kernels) == 1


def test_a_grid_that_is_not_resident_never_starts():
    rows = cuda.to_device(np.zeros((2, 20_000 * THREADS), np.int32))
    with pytest.raises(CudaAPIError, match=r"a grid of 20,000 blocks, but .* runs only") as error:
        mirror[20_000, THREADS](rows)
    assert error.value.code == 720
    assert not rows.copy_to_host().any()


def test_a_block_that_never_arrives_gives_an_error(most_blocks, monkeypatch):
    if most_blocks < 2:
        pytest.skip(f"{nv.get_device().name} runs one block at a time")

    @cuda.jit
    def desert(x):
        if cuda.blockIdx.x == 0:
            cuda.cg.this_grid().sync()

    with monkeypatch.context() as patch:
        for name in ("ON_CPU", "ON_GPU"):
            patch.setattr(cg, name, getattr(cg, name)._replace(barrier=1000))
        with pytest.raises(CudaAPIError, match="gave up waiting at the grid's barrier"):
            desert[2, THREADS](np.zeros(1))
    rows = np.zeros((9, 2 * THREADS), np.int32)
    mirror[2, THREADS](rows)
    np.testing.assert_array_equal(rows, mirrored(rows.shape))


def test_a_driver_that_stalls_groups_is_given_one_block(monkeypatch):
    kernel, raw = cuda.jit(mirror.py_func), nv.get_device().raw
    monkeypatch.setattr(raw, "features", dataclasses.replace(raw.features, stalls_groups=True))
    assert kernel.compile_device(SIGNATURE).max_cooperative_grid_blocks(THREADS) == 1
