"""Launches under strain: errors, threads, several devices, forks and exits."""

import dataclasses
import gc
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numba_vulkan as nv
import nv_runtime
from launch_kernels import add, increment, run_python, store_positive
from numba_vulkan import cuda
from numba_vulkan.runtime import open_device


def zeros(n):
    return nv.to_device(np.zeros(n, np.int32))


@pytest.fixture
def other():
    device = open_device()
    yield device
    device.close()


def test_a_barrier_that_only_some_threads_reach():
    @nv.jit
    def rotate(a, n):
        held, t = nv.shared.array(64, np.int32), nv.local_id(0)
        if t >= n:
            return
        if t % 2:
            held[t] = a[t]
        else:
            held[t] = -a[t]
        nv.barrier()
        a[t] = held[(t + 1) % n]

    a = np.arange(64, dtype=np.int32)
    rotate[1, 64](a, 37)
    signed = np.arange(37) * np.where(np.arange(37) % 2, 1, -1)
    assert_array_equal(a, [*np.roll(signed, -1), *range(37, 64)])


def test_the_block_with_the_last_ticket_sees_every_partial_sum():
    @nv.jit
    def total(x, partial, tickets, out):
        if nv.local_id(0) == 0:
            group = nv.group_id(0)
            partial[group] = x[group].sum()
            nv.fence()
            if nv.atomic.add(tickets, 0, 1) == nv.num_groups(0) - 1:
                nv.fence()
                out[0] = partial.sum()

    x = np.arange(500 * 8, dtype=np.int32).reshape(500, 8)
    out = zeros(1)
    total[500, 32](x, zeros(500), zeros(1), out)
    assert out[0] == x.sum()


def test_one_thread_a_block_adds_under_a_lock():
    @cuda.jit
    def locked(lock, count):
        if cuda.threadIdx.x == 0:
            while cuda.atomic.cas(lock, 0, 0, 1) != 0:
                pass
            cuda.threadfence()
            count[0] += 1
            cuda.threadfence()
            cuda.atomic.exch(lock, 0, 0)

    count = zeros(1)
    locked[24, 32](zeros(1), count)
    try:
        assert count[0] == 24
    except RuntimeError as error:
        # A core that loses its time slice with the lock held makes the others spin past the cap.
        assert nv.get_device().features.caps_loops and "loop cap" in str(error)


def test_an_error_with_host_arrays_comes_from_the_launch():
    out = np.zeros(1, np.int32)
    with pytest.raises(ValueError, match="negative") as caught:
        store_positive[1, 1](out, -3)
    assert "earlier launch" not in caught.value.__notes__[0]
    assert out[0] == -3
    store_positive[1, 1](out, 3)
    assert out[0] == 3


@pytest.mark.parametrize(
    "wait",
    [
        lambda a: nv.synchronize(),
        lambda a: a.copy_to_host(),
        lambda a: a[0],
        lambda a: a.device.default_stream.synchronize(),
        lambda a: (event := nv.event(), event.record(), event.synchronize()),
        lambda a: increment[1, 1](np.zeros(1, np.int32)),
    ],
)
def test_an_error_with_device_arrays_comes_once_from_the_next_wait(wait):
    out = zeros(1)
    for _ in range(3):
        store_positive[50, 1](out, -3)
    with pytest.raises(ValueError, match="negative") as caught:
        wait(out)
    assert "earlier launch" in caught.value.__notes__[0]
    store_positive[1, 1](out, 3)
    assert out[0] == 3


def test_threads_each_get_their_own_errors():
    def attempt(value):
        try:
            store_positive[1, 1](np.zeros(1, np.int32), value)
        except ValueError:
            return True
        return False

    values = [1, -1, 1, 1] * 25
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(attempt, values)) == [value < 0 for value in values]


def test_eight_threads_on_a_cold_kernel():
    kernel, start = nv.jit(increment.py_func), threading.Barrier(8)

    def work(index):
        stream = nv.stream() if index % 2 else 0
        a = zeros(100 + index)
        start.wait()
        for _ in range(200):
            kernel[2, 64, stream](a)
        return a.copy_to_host().sum()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [200 * (100 + index) for index in range(8)]
    assert len(kernel.kernels) == len(kernel.overloads) == 1


def test_an_array_dropped_in_flight_is_not_reused_early():
    n, stream, elsewhere = 1 << 16, nv.stream(), nv.stream()
    total = zeros(n)
    for _ in range(30):
        add.forall(n, stream=stream)(nv.to_device(np.ones(n, np.int32), stream), total)
        nv.device_array(n, np.int32).fill(-1, elsewhere)
    assert (total.copy_to_host() == 30).all()


def test_a_launch_keeps_no_argument_alive():
    a, host = zeros(4), np.zeros(4, np.int32)
    for _ in range(3):
        add.forall(4)(a, host)
        increment.forall(4)(a)
    references = weakref.ref(a._storage), weakref.ref(host)
    gc.disable()
    try:
        del a, host
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_many_allocations_and_launches_leave_memory_flat():
    def churn(count):
        for i in range(count):
            increment[1 + i % 400, 1](nv.device_array(1 + i % 50, np.int32))
        nv.synchronize()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = churn(600)
        assert churn(1500) - before < 300_000
    finally:
        tracemalloc.stop()


def test_closed_devices_are_let_go():
    kernel, closed = nv.jit(increment.py_func), []
    for _ in range(6):
        with open_device() as device:
            a = zeros(3)
            for _ in range(3):
                kernel[1, 3](a)
            assert a.copy_to_host().tolist() == [3] * 3
        device.close()
        closed.append(weakref.ref(device))
    with pytest.raises(nv_runtime.ClosedError):
        a.copy_to_host()
    gc.collect()
    assert [reference() for reference in closed[:-1]] == [None] * 5


def test_the_streams_of_closed_devices_are_let_go():
    kernel, streams = nv.jit(increment.py_func), []
    for _ in range(3):
        with open_device() as device:
            kernel[1, 3, stream := nv.stream()](zeros(3))
        device.close()
        streams.append(weakref.ref(stream))
    gc.collect()
    assert [reference() for reference in streams[:-1]] == [None] * 2


def test_what_belongs_to_another_device_is_refused(other):
    here, there = zeros(4), nv.to_device(np.ones(4, np.int32), device=other)
    for _ in range(3):
        increment.forall(4)(here)
    with pytest.raises(ValueError, match=r"argument 'a' of kernel 'increment' .* another device"):
        increment.forall(4)(there)
    with other, pytest.raises(ValueError, match="another device"):
        increment.forall(4)(here)
    with pytest.raises(ValueError, match="another device"):
        here.copy_to_host(stream=other.stream())

    @nv.jit
    def peek(out):
        out[0] = there[0]

    with pytest.raises(ValueError, match=r"global array .* another device"):
        peek[1, 1](here)
    increment.forall(4, device=other)(there)
    add.forall(4)(nv.to_device(there), here)
    assert here.copy_to_host().tolist() == [5] * 4


def test_each_thread_has_its_device(other):
    first = nv.get_device()
    with other, ThreadPoolExecutor(1) as pool:
        assert zeros(1).device is other
        assert pool.submit(nv.get_device).result() is first
    assert nv.get_device() is first is nv.get_device(first.index)
    assert nv.get_device(first.name[:6].upper()).name.startswith(first.name[:6])
    assert cuda.get_current_device() == cuda.gpus[0]
    assert first.features.max_invocations == cuda.get_current_device().MAX_THREADS_PER_BLOCK


def test_the_drop_in_numbers_the_preferred_device_0_and_hides_cpu_drivers(monkeypatch):
    real = nv.list_devices()[0]
    kinds = enumerate(["cpu", "integrated", "discrete"])
    listed = [dataclasses.replace(real, index=i, name=kind, kind=kind) for i, kind in kinds]
    for module in (nv_runtime, nv_runtime.devices.discovery):
        monkeypatch.setattr(module, "list_devices", lambda: listed)
    monkeypatch.delenv("NV_RUNTIME_DEVICE", raising=False)
    for wanted, names in [("", "discrete integrated"), ("integ", "integrated discrete")]:
        monkeypatch.setenv("NUMBA_VULKAN_DEVICE", wanted)
        assert [(gpu.id, gpu.name.decode()) for gpu in cuda.gpus] == [*enumerate(names.split())]
    with pytest.raises(cuda.driver.CudaAPIError, match="no device 2"):
        cuda.select_device(2)


def test_a_fork_is_told_to_spawn_and_an_unseen_error_is_printed_at_exit():
    run = run_python("""
        a = nv.to_device(np.zeros(1, np.int32))
        for _ in range(3):
            store_positive[1, 1](a, 1)
        if not (child := os.fork()):
            for attempt in (lambda: store_positive[1, 1](a, 1), nv.synchronize, a.copy_to_host):
                try:
                    attempt()
                except RuntimeError as error:
                    print(error)
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        store_positive[1, 1](a, -1)
    """)
    assert run.returncode == 0, run.stderr
    assert sum("spawn" in line for line in run.stdout.splitlines()) == 3
    assert run.stderr.count("ValueError: negative") == 1
    assert "kernel 'store_positive'" in run.stderr


def test_an_unseen_error_is_printed_when_a_forked_worker_ends():
    run = run_python("""
        import multiprocessing

        def work():
            store_positive[1, 1](nv.device_array(1, np.int32), -1)

        multiprocessing.get_context("fork").Process(target=work).start()
    """)
    assert run.stderr.count("ValueError: negative") == 1


def test_ctrl_c_ends_a_wait_and_a_lost_device_can_be_opened_again():
    run = run_python("""
        import signal, threading, nv_runtime
        from numba_vulkan import cuda

        a = nv.to_device(np.zeros(1, np.int32))
        store_positive[1, 1](a, 1)
        a.device.raw._context.fail(nv_runtime.DeviceLostError("lost"))
        try:
            store_positive[1, 1](a, 2), nv.synchronize()
        except nv_runtime.DeviceLostError:
            cuda.close()

        a = nv.to_device(np.zeros(1, np.int32))
        increment[1, 1](a)
        print(a[0])
        launches, groups = (3, 2**20) if a.device.features.is_cpu else (50, 2**24)
        for _ in range(launches):
            increment[groups, 64].with_options(merge=1)(a)
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            nv.synchronize()
        except KeyboardInterrupt:
            print("still busy:", not a.device.default_stream.query(), flush=True)
        os._exit(0)
    """)
    assert run.stdout == "1\nstill busy: True\n", run.stderr


def test_a_missing_device_says_what_to_do(tmp_path):
    script = """
        from numba_vulkan import cuda
        print(cuda.is_available())
        increment.forall(1)(np.zeros(1))
    """
    nothing = str(tmp_path / "none.json")
    run = run_python(script, VK_DRIVER_FILES=nothing, VK_ICD_FILENAMES=nothing)
    assert run.stdout == "False\n" and "NoDeviceError" in run.stderr and "nstall" in run.stderr
    run = run_python(script, NUMBA_VULKAN_DEVICE="abacus")
    assert run.stdout == "False\n" and "NUMBA_VULKAN_DEVICE is set to 'abacus'" in run.stderr
