"""What CUDA lets by without promising it, and the names that numba-cuda has added."""

import warnings

import numpy as np
import pytest
from numba import config, types

import numba_vulkan as nv
from numba_vulkan import cuda
from numba_vulkan.cuda import extending, literal_unroll
from numba_vulkan.cuda.cudadrv import visibility

pytestmark = pytest.mark.filterwarnings("ignore:Host array used")


@cuda.jit
def count(total):
    cuda.atomic.add(total, 0, 1)


def test_a_new_array_holds_zeros_though_its_memory_was_used():
    ones = np.ones(1001, "i1")
    for make in lambda: cuda.device_array(1001, "i1"), lambda: cuda.device_array_like(ones):
        for _ in range(3):
            fresh = make()
            assert not fresh.copy_to_host().any()
            fresh.copy_to_device(ones)
            del fresh
            cuda.synchronize()


def test_a_managed_array_holds_zeros_though_its_memory_was_used():
    for _ in range(3):
        fresh = cuda.managed_array(8)
        assert not np.asarray(fresh).any()
        fresh[:] = 1
        del fresh


def test_the_zeros_come_before_the_work_of_any_stream():
    first, second = cuda.stream(), cuda.stream()
    for _ in range(5):
        total = cuda.device_array(1 << 16, np.int32, stream=first)
        count[1, 32, second](total)
        second.synchronize()
        assert total[0] == 32


def test_a_replay_does_not_clear_the_array_again():
    count[1, 8](cuda.device_array(1, np.int32))
    with nv.record() as steps:
        total = cuda.device_array(1, np.int32)
        count[1, 8](total)
    steps.replay()
    steps.replay()
    assert total[0] == 16


@pytest.mark.parametrize("dtype", [np.int64, np.uint8])
def test_one_signature_takes_integers_of_another_width(dtype):
    @cuda.jit("float64(int32[:], float64[:])", device=True)
    def second(index, x):
        return x[index[1]]

    @cuda.jit("void(int32[:], float64[:], int32)")
    def gather(index, x, at):
        x[at] = second(index, x)
        index[0] = 100

    index, x = np.array([0, 2], dtype), np.array([5.0, 6.0, 7.0])
    with pytest.warns(RuntimeWarning, match=f"'index'.*of int32, and is one of {dtype.__name__}"):
        gather[1, 1](index, x, 0)
    assert (x.tolist(), index.tolist()) == ([7, 6, 7], [100, 2])
    with pytest.raises(TypeError, match="No matching definition"):
        gather[1, 1](np.zeros(2, np.int32), np.zeros(3, np.float32), 0)


def test_several_signatures_and_the_native_front_stay_strict():
    for kernel in cuda.jit(["void(i4[:])", "void(f4[:])"]), nv.jit("void(i4[:])"):
        with pytest.raises(TypeError, match="No matching definition"):
            kernel(lambda x: None)[1, 1](np.zeros(1, np.int64))


def test_a_grid_of_no_blocks_warns_but_no_tasks_do_not():
    kernel, total = cuda.jit(count.py_func), cuda.device_array(1, np.int32)
    with warnings.catch_warnings(action="error"):
        kernel.forall(0)(total)
    with pytest.warns(RuntimeWarning, match=r"'count' does not run: its grid \(2, 0, 1\)"):
        kernel[(2, 0), 4](total)
    assert total[0] == 0


@pytest.mark.parametrize("text", ["", "-1", "99", "none,0", "GPU-zzz"])
def test_hidden_devices_are_refused_by_the_drop_in_alone(text, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", text)
    assert not cuda.is_available() and "CUDA_VISIBLE_DEVICES" in cuda.cuda_error()
    launch = cuda.jit(count.py_func).__getitem__
    for use in cuda.get_current_device, lambda: cuda.to_device([1]), lambda: launch((1, 1)):
        with pytest.raises(cuda.CudaSupportError, match="hides every device"):
            use()
    assert nv.to_device([1])[0] == 1


def test_visible_devices_are_picked_by_number_or_uuid(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    first = cuda.gpus[0].uuid
    for text in "0", " 0, 99", "0,0", first[:12]:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", text)
        assert [device.uuid for device in cuda.gpus] == [first]
    assert visibility._picked(["a", "b", "c"], "2,0,-1,1") == ["c", "a"]


def test_cuda_can_be_disabled(monkeypatch):
    monkeypatch.setattr(config, "DISABLE_CUDA", 1)
    assert not cuda.is_available()
    with pytest.raises(cuda.CudaSupportError, match="NUMBA_DISABLE_CUDA"):
        cuda.device_array(1)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_cache_hints_load_and_store(dtype):
    @cuda.jit
    def copy(x, out):
        i = cuda.threadIdx.x
        cuda.stcg(out, (0, i), cuda.ldca(x, i))
        cuda.stcs(out, (1, i), cuda.ldcg(x, i))
        cuda.stwb(out, (2, i), cuda.ldcs(x, i))
        cuda.stwt(out, (3, i), cuda.ldlu(x, i) + cuda.ldcv(x, -1 - i))

    x, out = np.arange(9).astype(dtype), np.zeros((4, 9), dtype)
    copy[1, 9](x, out)
    assert np.array_equal(out, [x, x, x, x + x[::-1]])
    with pytest.raises(Exception, match="ldca needs 2 integer indices"):
        copy[1, 1](out, out)


def test_numba_cudas_ways_to_extend_and_to_unroll():
    def twice(x):
        raise NotImplementedError

    extending.type_callable(twice)(lambda context: lambda x: x)
    extending.lower_builtin(twice, types.Float)(lambda _, b, sig, args: b.fadd(args[0], args[0]))

    @cuda.jit
    def total(out, parts):
        for part in literal_unroll(parts):
            out[0] += twice(part)

    total[1, 1](out := np.zeros(1), (np.float32(1), 2.5))
    assert out[0] == 7 and extending.is_jitted(total) and not extending.is_jitted(twice)
