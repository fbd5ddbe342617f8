import re
import subprocess
import sys

import numpy as np
import pytest

import numba_vulkan as nv
import numba_vulkan.cupy as cp
import numba_vulkan.numpy as xp
from numba_vulkan.cupy import cupyx, modules


def test_arrays_are_the_libraries_own_with_cupys_arguments():
    a = cp.array([1, 2, 3], cp.float_, False, "C", False, 2, blocking=True)
    assert type(a) is cp.ndarray is xp.ndarray and a.tolist() == [[1, 2, 3]]
    assert cp.array(a, copy=False) is a and cp.asarray(a=a) is a and cp.array(a) is not a
    assert cp.get_array_module(1, a) is cp and cp.get_array_module(a.get()) is np
    assert cp.fuse(kernel_name="twice")(lambda x: 2 * x)(a).tolist() == [[2, 4, 6]]
    assert cp.random.default_rng(cp.random.XORWOW(1)).random(2, cp.float32).dtype == np.float32


def test_device_0_is_the_first_and_not_the_current_one(small_device):
    assert cp.asarray([1]).device is small_device
    assert cp.asarray([1], device=0).device is nv.get_device(0)


def test_a_pointer_gives_a_view():
    a = cp.arange(6, dtype=cp.int32)
    assert a[2:].data.ptr == a.data.ptr + 8 and cp.byte_bounds(a) == (a.data.ptr, a.data.ptr + 24)
    cp.ndarray((2,), cp.int32, a.data + 4, (8,))[...] = -1
    assert a.tolist() == [0, -1, 2, -1, 4, 5]
    memory = cp.cuda.UnownedMemory(a[4:].data.ptr, 8, a)
    assert cp.ndarray((), cp.int32, cp.cuda.MemoryPointer(memory, 4)) == 5
    with pytest.raises(ValueError, match="reaches outside"):
        cp.ndarray((10**6,), cp.int32, a.data)


def test_devices():
    a, device = cp.ones(2), cp.cuda.Device(0)
    assert a.device == device == cp.cuda.Device(a.device) and isinstance(a.device, cp.cuda.Device)
    assert a.device.id == int(device) == cp.cuda.runtime.getDevice() == 0
    with device:
        free, total = cp.cuda.runtime.memGetInfo()
    properties = cp.cuda.runtime.getDeviceProperties(0)
    assert 0 < free <= total == properties["totalGlobalMem"]
    assert properties["name"].decode() == a.device.name and properties["multiProcessorCount"] > 0
    assert cp.zeros(1, device=device).device is a.device
    with pytest.raises(cp.cuda.runtime.CUDARuntimeError, match="there is no device"):
        cp.cuda.Device(cp.cuda.runtime.getDeviceCount())


def test_streams_order_arrays_and_kernels():
    @nv.jit
    def double(x):
        x[nv.global_id(0)] *= 2

    first, second, start, seen = cp.cuda.Stream(), cp.cuda.Stream(), cp.cuda.Event(), []
    assert cp.cuda.get_current_stream() == cp.cuda.Stream.null != first
    with first:
        assert cp.cuda.get_current_stream() is first
        start.record()
        a = cp.ones(64, cp.float32) + 1
        double[1, 64, first](a)
    second.wait_event(first.record())
    with second:
        total, end = a.sum(), second.record(cp.cuda.Event())
        second.launch_host_func(seen.append, "called")
    assert second.done and end.done and seen == ["called"] and total == 256
    assert cp.cuda.get_elapsed_time(start, end) >= 0
    with cp.cuda.Stream.null:
        assert (a + 1).sum() == 320


def test_the_pool_counts_what_arrays_hold():
    pool = cp.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.used_bytes()
    a = cp.empty(300 << 20, cp.uint8)  # Too large to share a block with other tests' arrays.
    assert pool.used_bytes() - before == pytest.approx(a.nbytes, 0.01)
    assert (held := pool.total_bytes()) >= a.nbytes
    del a
    assert pool.used_bytes() <= before
    pool.free_all_blocks()
    assert pool.total_bytes() < held
    with pytest.raises(cp.cuda.memory.OutOfMemoryError):
        cp.empty(2**50)


def test_assertions_take_device_arrays():
    cp.testing.assert_allclose(cp.ones(2), desired=[1, 1 + 1e-9])
    cp.testing.assert_array_list_equal([cp.ones(2)], [np.ones(2)])
    for check in cp.testing.assert_allclose, cp.testing.assert_array_equal:
        with pytest.raises(AssertionError):
            check(cp.ones(2), cp.zeros(2))


def test_a_plan_transforms_without_scaling():
    cufft, a = cp.cuda.cufft, cp.ones((2, 3), complex)
    plan = cufft.Plan1d(3, cufft.CUFFT_Z2Z, 2)
    plan.fft(a, a, cufft.CUFFT_FORWARD)
    cp.testing.assert_allclose(a, [[3, 0, 0]] * 2, atol=1e-15)
    plan.fft(a, a, cufft.CUFFT_INVERSE)
    cp.testing.assert_allclose(a, np.full((2, 3), 3))


def test_cupyx():
    a = cp.zeros(3, cp.float32)
    cupyx.scatter_add(a, cp.array([0, 2, 0]), 2)
    assert a.tolist() == [4, 0, 2] and cupyx.rsqrt(a)[0] == 0.5
    assert cupyx.zeros_like_pinned(a).tolist() == [0, 0, 0]
    assert cupyx.scipy.get_array_module(a).ndimage.zoom is nv.scipy.ndimage.zoom
    timings = cupyx.profiler.benchmark(cp.sqrt, (a,), n_repeat=3, n_warmup=1)
    assert timings.gpu_times.shape == (1, 3) and (timings.cpu_times > 0).all()
    assert re.match(r"sqrt +: CPU: .* GPU-0: ", repr(timings))


def test_absent_names_can_be_held_and_say_what_to_do_when_called():
    sparse = cupyx.scipy.sparse
    assert not isinstance(cp.ones(1), sparse.csr_matrix | sparse.spmatrix)
    assert not sparse.issparse(cp.ones(1)) and not hasattr(cp, "misspelt")
    for absent, advice in [
        (sparse.linalg.eigsh, "has no cupyx.scipy.sparse.linalg.eigsh. Sparse matrices"),
        (cp.cuda.cufft.PlanNd, "NVIDIA's"),
        (cp.busday_count, "on the host"),
    ]:
        with pytest.raises(NotImplementedError, match=advice):
            absent(1)


def advice_of(absent):
    with pytest.raises(NotImplementedError, match="CUDA C cannot run") as caught:
        absent("source", "name")
    return "if True:\n" + str(caught.value).partition(":\n\n")[2]


def test_the_python_shown_in_place_of_cuda_c_runs():
    x, y = cp.arange(4.0), cp.ones(4)
    names = {"x": x, "y": y, "out": cp.empty(4), "blocks": 128, "threads": 32, "cupy": cp}
    exec(advice_of(cp.RawKernel).replace("from numba ", "from numba_vulkan "), names)
    exec(advice_of(cp.ElementwiseKernel), names)
    assert names["out"].tolist() == [1, 2, 3, 4] and names["z"].tolist() == [1, 0, 1, 4]
    names["x"] = cp.array([[3.0, 4.0]])
    exec(advice_of(cp.ReductionKernel), names)
    assert names["norms"].tolist() == [5]


PROGRAM = f"""
import importlib, pickle, subprocess, sys
from cupyx.scipy.ndimage import gaussian_filter
import cupy, numba_vulkan.cupy, numpy as np
from numba import cuda

assert cupy is numba_vulkan.cupy and cuda is numba_vulkan.cuda and cupy.__name__ == "cupy"
for name in {sorted(modules.NAMES)}:
    first, *rest = name.split(".")
    reached = importlib.import_module(first)
    for part in rest:
        reached = getattr(reached, part)
    assert importlib.import_module(name) is reached, name
assert numba_vulkan.numpy.fft.__name__ == "numba_vulkan.numpy.fft"
a = pickle.loads(pickle.dumps(cupy.arange(6.0)))

import array_api_compat, dask.array, xarray
from dask.utils import is_cupy_type
from distributed.protocol import deserialize, serialize

xp = array_api_compat.array_namespace(a)
assert array_api_compat.is_cupy_array(a) and array_api_compat.is_cupy_namespace(xp)
assert xp.sum(xp.asarray([1, 2], device=array_api_compat.device(a))) == 3
chunks = dask.array.from_array(a, 3)
assert is_cupy_type(chunks._meta) and type((chunks @ chunks).compute()) is cupy.ndarray
assert deserialize(*serialize(a)).tolist() == a.tolist()
labelled = xarray.DataArray(a).where(a > 2)
assert type(labelled.data) is cupy.ndarray and labelled.sum().to_numpy() == 12
child = "import dask.array, cupy; print(cupy.ndarray)"
print(subprocess.check_output([sys.executable, "-c", child], text=True))
"""


def test_a_program_its_libraries_and_its_children_find_the_stand_in(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "numba_vulkan", "run", "--cupy", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() == "<class 'cupy.ndarray'>"


def test_it_is_never_on_by_default():
    assert sys.modules.get("cupy") is not cp and xp.ndarray.__module__ == "numba_vulkan.numpy"
