"""`nv.autotune` and `VulkanKernelAutotuner`, on real kernels."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import numba_vulkan as nv
import nv_autotune
from numba_vulkan import runtime, tracing
from nv_autotune import KernelGenerationError, TunableKernel, TuningError, TuningWarning
from nv_autotune.reading.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("NUMBA_VULKAN_CACHE", raising=False)
    return tmp_path / "autotune.json"


@pytest.fixture
def launches():
    names = []
    with tracing.listening(lambda done: done.kind == "launch" and names.append(done.name)):
        yield names


@nv.jit
def add(a, amount):
    i = nv.global_id(0)
    if i < a.size:
        a[i] += amount


@nv.jit
def greedy(a):
    tile = nv.shared.array(1 << 20, np.float32)
    tile[nv.local_id(0)] = 1
    nv.barrier()
    a[nv.global_id(0)] += tile[0]


def increments(a):
    for size in (32, 64):
        yield size, lambda: add.forall(a.size, local_size=size)(a, 1)  # noqa: B023


def test_it_is_one_object_by_both_names():
    from numba_vulkan.autotune import autotune

    assert nv.autotune is autotune


def test_it_is_not_for_kernels():
    with pytest.raises(TypeError, match="decorates a generator"):
        nv.autotune(add)

    @nv.jit
    def kernel(a):
        a[0] = nv.autotune(1, 2)

    with pytest.raises(nv.UnsupportedError, match=r"use autotune from nv_autotune\.forks"):
        kernel[1, 1](np.zeros(1))


@pytest.mark.parametrize("decorate", [nv.autotune, nv_autotune.autotune])
@pytest.mark.parametrize("upload", [np.array, nv.to_device], ids=["host", "device"])
def test_in_place_work_is_done_once_and_the_choice_is_stored(decorate, upload, store, launches):
    a = upload(np.zeros(100, np.float32))
    first = decorate(increments)
    first(a)
    assert (np.asarray(a) == 1).all()
    assert len(launches) == 8
    later = decorate(increments)
    later(a)
    assert (np.asarray(a) == 2).all()
    assert (len(launches), later.timings, later.choices) == (9, {}, first.choices)
    (record,) = json.loads(store.read_text())["records"].values()
    identity = nv.get_device().identity
    assert record["device"] == {
        "backend": "vulkan",
        "name": identity["name"],
        "driver": identity["driver"],
    }


def test_a_device_array_that_the_generator_made_starts_afresh():
    @nv.autotune
    def ones():
        made = nv.to_device(np.zeros(100, np.float32))
        for size, launch in increments(made):
            yield size, lambda: (launch(), made)[1]  # noqa: B023

    assert (ones().copy_to_host() == 1).all()


def test_wrong_and_oversized_candidates_are_dropped():
    @nv.autotune
    def increment(a):
        yield "too wide", lambda: add[1, 1 << 14](a, 1)
        yield "too much shared", lambda: greedy[1, 64](a)
        yield "right", lambda: add.forall(a.size)(a, 1)
        yield "wrong", lambda: add[1, 1](a, 1)

    whole = nv.to_device(np.zeros(128, np.float32))
    with pytest.warns(TuningWarning) as caught:
        increment(whole[::-2])
    assert whole.copy_to_host().tolist() == [0, 1] * 64
    assert len(caught) == 3
    assert "threads in a group" in increment.rejected["too wide"]
    assert "shared memory" in increment.rejected["too much shared"]
    assert "differs in 63 of 64" in increment.rejected["wrong"]


def test_a_kernel_that_raises_is_dropped():
    @nv.jit
    def fussy(a):
        a[0] = 5
        raise ValueError("not like this")

    a = nv.to_device(np.zeros(1, np.float32))
    with pytest.raises(TuningError, match="fussy: ValueError: not like this"):
        nv.autotune(lambda a: [("fussy", lambda: fussy[1, 1](a))])(a)
    assert a.copy_to_host()[0] == 0


def test_copies_go_to_the_host_when_the_device_is_full(monkeypatch):
    def full(self):
        raise MemoryError

    a = nv.to_device(np.zeros(64, np.float32))
    monkeypatch.setattr(nv.DeviceArray, "copy", full)
    nv.autotune(increments, flush=True, repeat=1)(a)
    assert (a.copy_to_host() == 1).all()


def test_the_timer_covers_other_streams_and_the_host():
    a, stream = nv.to_device(np.zeros(1 << 18, np.float32)), nv.stream()
    activities = []

    @nv.autotune(repeat=1, verify=False)
    def work():
        yield "host", lambda: time.sleep(0.02)
        yield "stream", lambda: add.forall(a.size, stream=stream)(a, 1)

    with tracing.listening(activities.append, timed=True):
        work()
    assert work.timings["host"] >= 0.02
    assert work.timings["stream"] >= activities[-1].seconds > 0


def test_an_edited_callee_tunes_again(launches):
    def first_call(amount):
        scope = {"nv": nv, "__name__": "program"}
        exec(
            f"@nv.jit\ndef step(x): return x + {amount}\n"
            "@nv.jit\ndef kernel(a): a[0] = step(a[0])\n"
            "@nv.autotune\ndef tuned(a): yield 'only', lambda: kernel[1, 1](a)",
            scope,
        )
        launches.clear()
        scope["tuned"](np.zeros(1, np.float32))
        return len(launches)

    assert [first_call(1), first_call(1), first_call(2)] == [4, 1, 4]


@pytest.mark.parametrize(
    "bound",
    [
        "nv.jit(plain).forall(1)",
        "nv.cuda.jit(plain)[1, 1]",
        "nv.jit(forking)[1, 1]",
        "nv.cuda.reduce(lambda a, b: a + b + EDIT)",
        "nv.vectorize(lambda a: a + EDIT)",
        "nv.guvectorize(['f4[:], f4[:]'], '(n)->(n)')(copying)",
    ],
)
def test_an_edit_shows_through_what_was_bound_beforehand(bound):
    def code(edit):
        scope = {"nv": nv, "fork": nv_autotune.forks.autotune, "EDIT": edit, "__name__": "program"}
        exec(
            "def plain(a): a[0] = EDIT\n"
            "def forking(a): a[0] = fork(1, 2) + EDIT\n"
            "def copying(a, b): b[0] = a[0] + EDIT\n"
            f"launch = {bound}\n"
            "def tuned(a): yield 'only', lambda: launch(a)",
            scope,
        )
        return fingerprint(scope["tuned"]).code

    assert code(1) == code(1) != code(2)


def test_each_device_has_its_own_choice(monkeypatch, launches):
    monkeypatch.setenv("NUMBA_VULKAN_CACHE", "0")
    tuned = nv.autotune(increments, repeat=1)
    tuned(np.zeros(4, np.float32))
    other = runtime.open_device()
    with other:
        tuned(np.zeros(4, np.float32))
    other.close()
    tuned(np.zeros(4, np.float32))
    assert launches.count("add") == 4 + 4 + 1


def test_eight_threads_share_one_tuning(launches):
    tuned, start = nv.autotune(increments), threading.Barrier(8)
    arrays = [nv.to_device(np.zeros(64, np.float32)) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda a: (start.wait(), tuned(a)), arrays))
    assert launches.count("add") == 8 + 7
    assert all((a.copy_to_host() == 1).all() for a in arrays)


class Scale(TunableKernel):
    def extra_parameters(self, extra_kwds):
        return {"statement": ["a[i] *= by", "a[i] += by", "a[i] = str(by)", None]}

    def work_size(self, extra_parameters, extra_kwds):
        return extra_kwds["a"].size

    def work_loads(self, infos, extra_parameters, extra_kwds):
        if extra_parameters["statement"] is None:
            raise KernelGenerationError("there is nothing to do")
        return [1, 3] if "*" in extra_parameters["statement"] else [1]

    def local_sizes(self, infos, work_load, extra_parameters, extra_kwds):
        return [64, 2 * infos.max_invocations]

    def generate_source(self, combination, extra_kwds):
        (load,) = combination.work_load
        return "scale", (
            "def scale(a, by):\n"
            f"    first = nv.global_id(0) * {load}\n"
            f"    for i in range(first, min(first + {load}, a.size)):\n"
            f"        {combination.extra_parameters['statement']}\n"
        )

    def generate_arguments(self, combination, extra_kwds):
        return {"a": extra_kwds["a"], "by": np.float32(3)}

    def build_options(self):
        return {"fastmath": {"contract"}}


def test_generated_kernels(store):
    a = nv.to_device(np.arange(1001, dtype=np.float32))
    tuner = nv.VulkanKernelAutotuner("scale", Scale())
    tuner.DUMP_LAST_TUNED_KERNEL = True
    with pytest.warns(TuningWarning, match="2 of 8 kernels"):
        tuned = tuner.autotune({"a": a})
    tuner.launch(tuned)
    np.testing.assert_array_equal(a.copy_to_host(), np.arange(1001) * 3)
    assert sum(trial.ok for trial in tuned.trials) == 2
    assert any("a[i] = str(by)" in (trial.error or "") for trial in tuned.trials)
    assert tuner.autotune({"a": a}).combination == tuned.combination
    assert tuner.run_isolated(store.parent / "autotune-kernels" / "scale.py").nruns == 4


def test_a_candidate_that_binds_a_grid_and_launches_nothing_is_refused():
    @nv.autotune
    def forgetful(a):
        for size in (32, 64):
            yield size, lambda size=size: add.forall(a.size, local_size=size)

    with pytest.raises(TuningError, match="does not launch it"):
        forgetful(nv.to_device(np.zeros(64, np.float32)))
