"""Each back end against its real library. Those whose library or device is absent are skipped."""

import threading

import numpy as np
import pytest

from nv_autotune import TuningWarning, autotune, tune
from nv_autotune.backends import (
    HostBackend,
    Tolerance,
)
from nv_autotune.reading.fingerprint import fingerprint
from tuning_libraries import ALL, N, cupy, opencl

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")


@pytest.fixture(scope="module", params=ALL)
def library(request):
    found = request.param()
    found.add_one, found.add_two = found.adder(1), found.adder(2)
    return found


@pytest.mark.parametrize("flush", [False, True])
def test_a_kernel_that_works_in_place(library, flush, store_folder):
    @autotune(flush=flush, repeat=1)
    def increment(a):
        for block in (64, 256):
            yield block, lambda: library.add_one(a, block)  # noqa: B023
        yield "wrong", lambda: library.add_two(a, 128)

    a = library.upload(np.arange(N, dtype="f4"))
    with pytest.warns(
        TuningWarning, match=r"'wrong': a differs in \d+ of 65536 elements: \[0\] is 2"
    ):
        increment(a)
    np.testing.assert_array_equal(library.backend.to_host(a), np.arange(N) + 1)
    increment(a)
    np.testing.assert_array_equal(library.backend.to_host(a), np.arange(N) + 2)
    assert list(increment.timings) == [64, 256]
    assert all(seconds > 0 for seconds in increment.timings.values())
    assert f'"backend": "{library.backend.name}"' in (store_folder / "autotune.json").read_text()


def test_a_search_over_launches(library):
    a = library.upload(np.zeros(N, "f4"))
    kernels = {1: library.add_one, 2: library.add_two}
    with pytest.warns(TuningWarning, match="2 of 4 configurations .* gave other results"):
        result = tune(
            lambda amount, block: lambda: kernels[amount](a, block),
            {"amount": [1, 2], "block": [64, 128]},
            restore=[a],
        )
    assert result.best["amount"] == 1
    assert result.device == library.backend.identity()
    assert not library.backend.to_host(a).any()


@pytest.mark.parametrize("keep", ["save", "to_host"])
@pytest.mark.parametrize(
    "view", [np.s_[:], np.s_[1:3], np.s_[:, ::2], np.s_[1:3, 1:4], np.s_[:0]], ids=str
)
def test_views_are_saved_compared_and_restored(library, keep, view):
    backend, values = library.backend, np.arange(24, dtype="f4").reshape(4, 6)
    whole, other = library.upload(np.zeros_like(values)), library.upload(values)
    saved = getattr(backend, keep)(other[view])
    assert backend.compare(other[view], saved, Tolerance()) is None
    assert bool(backend.compare(whole[view], saved, Tolerance())) == bool(values[view].size)
    backend.restore(whole[view], saved)
    backend.wait()
    expected = np.zeros_like(values)
    expected[view] = values[view]
    np.testing.assert_array_equal(backend.to_host(whole), expected)


def test_an_edit_of_a_kernel_shows_in_the_fingerprint(library):
    one, two, again = (fingerprint(library.adder(amount)).code for amount in (1, 2, 1))
    assert one == again != two


def test_a_bare_opencl_buffer_needs_its_queue():
    library = opencl()
    add, a = library.adder(1), library.upload(np.zeros(N, "f4"))
    other = opencl().backend.device

    def candidates(buffer, queue=None):
        yield "a", lambda: add(buffer, 64)
        yield "b", lambda: add(buffer, 128)

    with pytest.raises(TypeError, match=r"backend=OpenCLBackend\(queue\)"):
        autotune(candidates)(a.data, other)  # Which of the two it runs on cannot be told.
    autotune(candidates, backend=library.backend)(a.data, other)
    assert (a.get() == 1).all()
    autotune(candidates, name="by the only queue")(a.data)
    assert (a.get() == 2).all()


def test_opencl_launches_are_timed_on_the_queue_that_they_name(store_folder):
    library = opencl()
    add, buffer = library.adder(0), library.upload(np.zeros(N, "f4")).data
    result = tune(lambda block: lambda: add(buffer, block), {"block": [64]})
    assert result.device == library.backend.identity()
    autotune(lambda: [("a", lambda: add(buffer, 64))])()
    assert '"backend": "opencl"' in (store_folder / "autotune.json").read_text()


def test_the_hosts_clock_waits_for_an_opencl_event():
    cl = pytest.importorskip("pyopencl")
    queue = opencl().backend.device
    gate = cl.UserEvent(queue.context)
    event = cl.enqueue_marker(queue, [gate])
    threading.Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    HostBackend().time(lambda: event)
    assert event.command_execution_status == cl.command_execution_status.COMPLETE


def test_a_bare_opencl_buffer_that_is_no_argument_is_no_obstacle():
    library = opencl()

    @autotune
    def size(out):
        buffer = library.upload(np.zeros(N, "f4")).data
        yield "a", lambda: out.fill(buffer.size)

    size(out := np.zeros(1))
    assert out[0] == 4 * N


def test_torch_types_that_numpy_lacks_and_autograd():
    torch = pytest.importorskip("torch")

    @autotune
    def scale(x, weight):
        yield "exact", lambda: x.mul_(3)
        yield "rounded", lambda: x.mul_(3.02)
        yield "wrong", lambda: x.mul_(4)

    x, weight = torch.ones(8, dtype=torch.bfloat16), torch.ones(2, requires_grad=True)
    loss = (weight * weight).sum()
    with pytest.warns(TuningWarning, match="'wrong'"):
        scale(x, weight)
    loss.backward()
    assert list(scale.timings) == ["exact", "rounded"]
    assert 3 <= x[0] < 3.05


def test_cupy_copies_go_to_the_host_when_memory_is_full():
    library = cupy()
    import cupy as cp

    add, pool = library.adder(1), cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        a = cp.zeros(N, "f4")
        pool.set_limit(pool.total_bytes())
        with pytest.raises(MemoryError):
            a.copy()
        autotune(lambda a: [("a", lambda: add(a, 64)), ("b", lambda: add(a, 128))])(a)
    assert (a.get() == 1).all()
