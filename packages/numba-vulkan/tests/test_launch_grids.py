"""Grids: their forms, their limits, and what a kernel is specialised on."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numba_vulkan as nv
import nv_runtime
from launch_kernels import increment
from numba_vulkan import cuda
from numba_vulkan.launch import grid
from numba_vulkan.runtime import open_device


@nv.jit
def visit(count, seen):
    """Each group counts itself, and tells how many groups it sees."""
    if nv.local_id(0) == nv.local_id(1) == nv.local_id(2) == 0:
        nv.atomic.add(count, (nv.group_id(0), nv.group_id(1), nv.group_id(2)), 1)
        seen[0], seen[1], seen[2] = nv.num_groups(0), nv.num_groups(1), nv.num_groups(2)


def check_every_group_runs_once(launch, groups):
    count, seen = np.zeros(groups, np.int32), np.zeros(3, np.int32)
    launch(count, seen)
    assert (count == 1).all()
    assert tuple(seen) == groups


class Tensor(int):
    """As PyTorch's, it has no axes, and its size is a method."""

    ndim, shape, size = 0, (), lambda self: ()


def test_a_grid_that_lies_on_the_device_is_read_at_each_launch():
    count = nv.to_device(np.array(2))
    for groups in (2, 3):
        count[...] = groups
        for launch in (visit[count, 1], visit[(count, 1), Tensor(1)], visit.forall(count, None, 1)):
            check_every_group_runs_once(launch, (groups, 1, 1))


@pytest.fixture(scope="module")
def cramped():
    device = open_device(max_groups=(5, 3, 2), max_invocations=128, max_shared_bytes=16384)
    yield device
    device.close()


@pytest.mark.parametrize(
    ("extent", "local_size", "groups"),
    [
        (65, None, (2, 1, 1)),
        ((9, 8), None, (2, 1, 1)),
        ([4, 5, np.int64(9)], None, (1, 2, 3)),
        ((10, 3), 4, (3, 3, 1)),
    ],
)
def test_forall_rounds_up_to_whole_groups(extent, local_size, groups):
    check_every_group_runs_once(visit.forall(extent, local_size=local_size), groups)


@pytest.mark.parametrize("groups", [66_000, 10**7])
def test_more_groups_than_vulkan_promises(groups):
    @nv.jit
    def stamp(out):
        out[nv.group_id(0)] += nv.group_id(0) + 1

    device = open_device(max_groups=(65535,) * 3)
    with device:
        out = np.zeros(groups, np.int32)
        stamp[groups, 1](out)
    device.close()
    assert_array_equal(out, np.arange(1, groups + 1))


@pytest.mark.parametrize("merge", [None, 4])
def test_a_grid_is_split_along_every_axis(cramped, merge):
    with cramped:
        for groups in [(5, 3, 2), (6, 1, 1), (43, 7, 5)]:
            check_every_group_runs_once(visit[groups, 32].with_options(merge=merge), groups)


def test_an_empty_grid_runs_nothing():
    a = np.zeros(3, np.int32)
    increment.forall(0)(a)
    increment[(1, 0), 8](nv.to_device(a))
    assert not a.any()


@pytest.mark.parametrize(
    ("bind", "error", "message"),
    [
        (lambda k: k[4], ValueError, "griddim and blockdim"),
        (lambda k: k[-1, 4], ValueError, "at least 0"),
        (lambda k: k[1, 0], ValueError, "at least 1"),
        (lambda k: k[1.5, 4], TypeError, "sequence of integers"),
        (lambda k: k[1, 1, "stream"], TypeError, "expected a stream"),
        (lambda k: k[1, 1, 0, -8], ValueError, "-8 bytes"),
        (lambda k: k.forall((1, 1, 1, 1)), ValueError, "1, 2 or 3 integers"),
        (lambda k: k.forall(np.zeros(9), np.zeros(9)), TypeError, r"an array of shape \(9,\)"),
        (lambda k: (k.forall(4), k.forall(8 / 2)), TypeError, "sequence of integers"),
        (lambda k: k.forall(4, device="no such card"), RuntimeError, "The devices are 0: "),
        (lambda k: k.forall(4).with_options(merge=3), ValueError, "merge must be"),
    ],
)
def test_malformed_grids(bind, error, message):
    with pytest.raises(error, match=message):
        bind(increment)


def test_a_limit_is_named_with_both_figures(cramped):
    @cuda.jit
    def dynamic(out):
        room = cuda.shared.array(0, np.int32)
        room[len(room) - 1] = len(room)
        out[0] = room[len(room) - 1]

    with cramped:
        a = nv.to_device(np.zeros(1, np.int32))
        with pytest.raises(
            ValueError, match=r"'increment'.* 256 threads in a group; .* allows 128"
        ):
            increment[1, (16, 16)](a)
        with pytest.raises(ValueError, match=r"2,147,483,648 groups along x; .* 2,147,483,647"):
            increment[2**31, 1](a)
        with pytest.raises(OverflowError, match="narrow=False"):
            increment[2**25, 64](a)
        with pytest.raises(cuda.driver.CudaAPIError, match=r"49,156 bytes .* offers 16,384"):
            dynamic[1, 1, 0, 49156](a)
        for nbytes in (16384, 400, 16384):
            dynamic[1, 1, 0, nbytes](a)
            assert a[0] == nbytes // 4
    assert [spec.dynamic_shared for spec in dynamic.kernels if spec.dynamic_shared < 49156] == [0]


@pytest.mark.parametrize(
    ("threads", "merge", "sparse"),
    [(2**16 - 256, 1, True), (2**16, 1, False), (2**20 - 256, 1, False), (2**20, None, False)],
)
def test_only_a_grid_that_fills_a_gpu_is_merged(threads, merge, sparse):
    shaping = grid.shaping((threads // 256, 1, 1), (256, 1, 1), 0, None, nv_runtime.Features())
    assert (shaping.merge, shaping.sparse_grid) == (merge, sparse)


def test_sizes_and_places_of_arrays_share_one_compilation():
    kernel = nv.jit(increment.py_func)
    for n in (1, 63, 1000):
        for place in (np.array, nv.to_device):
            a = place(np.zeros(n + 1, np.int32))
            kernel.forall(n)(a[1:])
            assert np.asarray(a).sum() == n
    assert len(kernel.kernels) == 1


@pytest.mark.parametrize("merge", [1, 2, 8])
def test_the_merge_factor_can_be_chosen(merge):
    kernel, a = nv.jit(increment.py_func), np.zeros(1000, np.int32)
    kernel.forall(999).with_options(merge=merge)(a[:999])
    assert a.tolist() == [1] * 999 + [0]
    assert [spec.merge for spec in kernel.kernels] == [merge]


def test_a_launcher_pickles():
    check_every_group_runs_once(pickle.loads(pickle.dumps(visit[(2, 3), 64])), (2, 3, 1))
