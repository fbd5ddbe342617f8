"""Each library that has a back end, behind one interface. One that is absent skips the test."""

import dataclasses
import functools

import numpy as np
import pytest

from nv_autotune.backends import (
    CupyBackend,
    HostBackend,
    NumbaCudaBackend,
    OpenCLBackend,
    TorchBackend,
)

N = 1 << 16


@dataclasses.dataclass
class Library:
    backend: object
    upload: object
    #: Makes a kernel that adds a constant in place.
    adder: object
    #: ``double(x, out, count)`` writes the first `count` elements of `out`.
    double: object
    empty_like: object


def host():
    def adder(amount):
        return lambda a, block: np.add(a, amount, out=a)

    def double(x, out, count):
        out[:count] = 2 * x[:count]

    return Library(HostBackend(), np.array, adder, double, np.empty_like)


def opencl(profiling=True):
    cl = pytest.importorskip("pyopencl")
    arrays = pytest.importorskip("pyopencl.array")
    try:
        context = cl.create_some_context(interactive=False)
    except cl.Error:
        pytest.skip("there is no OpenCL device")
    queue = cl.CommandQueue(context, None, cl.command_queue_properties.PROFILING_ENABLE * profiling)

    def adder(amount):
        source = f"__kernel void add(__global float *a) {{ a[get_global_id(0)] += {amount}; }}"
        kernel = cl.Program(context, source).build().add
        return lambda a, block: kernel(queue, (N,), (block,), getattr(a, "data", a))

    body = "out[get_global_id(0)] = 2 * x[get_global_id(0)];"
    source = f"__kernel void twice(__global float *x, __global float *out) {{ {body} }}"
    twice = cl.Program(context, source).build().twice

    def double(x, out, count):
        twice(queue, (count,), (4,), x.data, out.data)

    upload = functools.partial(arrays.to_device, queue)
    pool = pytest.importorskip("pyopencl.tools")
    recycling = pool.MemoryPool(pool.ImmediateAllocator(queue))
    empty_like = functools.partial(arrays.empty_like, allocator=recycling)
    return Library(OpenCLBackend(queue), upload, adder, double, empty_like)


def opencl_without_profiling():
    return opencl(profiling=False)


def cupy():
    cp = pytest.importorskip("cupy")
    if not cp.cuda.is_available():
        pytest.skip("there is no CUDA device")

    def adder(amount):
        body = f"a[blockIdx.x * blockDim.x + threadIdx.x] += {amount};"
        kernel = cp.RawKernel(f'extern "C" __global__ void add(float *a) {{ {body} }}', "add")
        return lambda a, block: kernel((N // block,), (block,), (a,))

    body = "out[blockIdx.x] = 2 * x[blockIdx.x];"
    twice = cp.RawKernel(f'extern "C" __global__ void f(float *x, float *out) {{ {body} }}', "f")

    def double(x, out, count):
        twice((count,), (1,), (x, out))

    return Library(CupyBackend(), cp.asarray, adder, double, cp.empty_like)


def numba_cuda():
    pytest.importorskip("numba_cuda")
    np.row_stack = np.vstack  # numba-cuda 0.30 imports this name, which NumPy 2.5 lacks.
    from numba import cuda

    if not cuda.is_available():
        pytest.skip("there is no CUDA device")

    def adder(amount):
        @cuda.jit
        def kernel(a):
            a[cuda.grid(1)] += amount

        return lambda a, block: kernel[N // block, block](a)

    @cuda.jit
    def twice(x, out):
        out[cuda.grid(1)] = 2 * x[cuda.grid(1)]

    def double(x, out, count):
        twice[count, 1](x, out)

    return Library(NumbaCudaBackend(), cuda.to_device, adder, double, cuda.device_array_like)


def torch_on_cpu():
    torch = pytest.importorskip("torch")

    def adder(amount):
        return lambda a, block: a.add_(amount)

    def double(x, out, count):
        out[:count] = 2 * x[:count]

    return Library(TorchBackend("cpu"), torch.tensor, adder, double, torch.empty_like)


def triton():
    torch = pytest.importorskip("torch")
    kernels = pytest.importorskip("tuning_triton_kernels", exc_type=ImportError)
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")

    def adder(amount):
        kernel = {1: kernels.add_one, 2: kernels.add_two}[amount]
        return lambda a, block: kernel[(N // block,)](a, BLOCK=block)

    def double(x, out, count):
        kernels.twice[(count // 4,)](x, out, BLOCK=4)

    upload = functools.partial(torch.tensor, device="cuda")
    return Library(TorchBackend(), upload, adder, double, torch.empty_like)


ALL = [host, opencl, opencl_without_profiling, cupy, numba_cuda, torch_on_cpu, triton]
