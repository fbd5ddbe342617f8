"""Candidates that leave device memory unwritten."""

import itertools

import numpy as np
import pytest

import numba_vulkan as nv
import numba_vulkan.numpy as xp
from numba_vulkan import tracing
from nv_autotune import TunableKernel, TuningWarning, tune

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")
RAMP = np.arange(1, 65, dtype=np.float32)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CACHE_DIR", str(tmp_path))


@nv.jit
def copy(x, out, start, stop):
    i = nv.global_id(0)
    if start <= i < stop:
        out[i] = x[i]


@nv.jit
def accumulate(x, out):
    out[nv.global_id(0)] += x[nv.global_id(0)]


def copying(x, out, *bounds):
    """One kernel for each part between `bounds`. Without `out`, it returns a new array."""

    def launch():
        result = nv.device_array_like(x) if out is None else out
        for start, stop in itertools.pairwise(bounds):
            copy[1, 64](x, result, start, stop)
        return result

    return launch


def rejected(candidates, *args):
    tuned = nv.autotune(candidates)
    with pytest.warns(TuningWarning):
        tuned(*args)
    return tuned.rejected


def test_a_half_written_new_result_is_dropped_and_padding_is_not():
    def candidates(x):
        for name, bounds in (("a", (0, 40)), ("b", (0, 8, 40)), ("half", (0, 20))):
            yield name, copying(x, None, *bounds)

    used = [nv.to_device(np.random.default_rng(n).random(64, np.float32)) for n in range(20)]
    del used
    cause = "the result is left unwritten in 20 of 64 elements, from [20] (the reference is 'a')"
    assert rejected(candidates, nv.to_device(RAMP)) == {"half": cause}


@pytest.mark.parametrize("upload", [nv.to_device, xp.asarray])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_an_output_that_already_held_the_answer(upload, dtype):
    def candidates(x, out):
        yield "whole", copying(x, out, 0, 60)
        yield "in parts", copying(x, out, 0, 30, 60)
        yield "half", copying(x, out, 0, 30)
        yield "idle", lambda: None
        yield "by a transfer", lambda: out[:60].__setitem__(..., x[:60])

    values = (RAMP + 190).astype(dtype)  # One of these bytes is the marker's.
    out = upload(values)
    assert list(rejected(candidates, upload(values), out)) == ["half", "idle"]
    np.testing.assert_array_equal(nv.to_device(out).copy_to_host(), values)


def test_no_kernel_reads_a_marker():
    @nv.autotune
    def total(x, scratch, out):
        for name, bounds in (("a", (0, 32)), ("b", (0, 16, 32))):
            yield name, lambda: (copying(x, scratch, *bounds)(), accumulate[1, 64](scratch, out))  # noqa: B023
        yield (
            "in place",
            lambda: (
                copying(x, scratch, 0, 32)(),
                copying(scratch, scratch, 0, 9)(),
                accumulate[1, 64](scratch, out),
            ),
        )

    arrays = [nv.to_device(np.ones(64, np.float32)) for _ in range(2)]
    total(nv.to_device(RAMP), *arrays)
    assert arrays[1].copy_to_host().tolist() == [*(RAMP[:32] + 1), *[2] * 32]
    assert not total.rejected


def test_a_replay_counts_as_writing():
    x, out = nv.to_device(RAMP), nv.to_device(RAMP)
    with nv.record() as steps:
        copying(x, out, 0, 64)()
    tuned = nv.autotune(lambda out: [("direct", copying(x, out, 0, 64)), ("replay", steps.replay)])
    tuned(out)
    assert not tuned.rejected


def test_a_global_that_is_returned_holds_the_references_answer():
    out = nv.to_device(np.zeros_like(RAMP))

    def candidates(x):
        yield "whole", copying(x, out, 0, 64)
        yield "half", copying(x, out, 0, 32)

    assert list(rejected(candidates, nv.to_device(RAMP))) == ["half"]


def test_a_tuning_within_a_marked_run_is_timed_undisturbed():
    x, out, kinds = nv.to_device(RAMP), nv.to_device(RAMP), []

    def listening():
        with tracing.listening(lambda done: kinds.append(done.kind)):
            copying(x, out, 0, 64)()

    inner = nv.autotune(lambda out: [("a", listening)], name="inner")
    nv.autotune(lambda out: [("a", lambda: inner(out))], name="outer", repeat=1)(out)
    assert kinds[-4:] == ["launch"] * 4
    np.testing.assert_array_equal(out.copy_to_host(), RAMP)


def test_a_search():
    x, out = nv.to_device(RAMP), nv.to_device(RAMP)
    with pytest.warns(TuningWarning, match="left unwritten"):
        result = tune(lambda stop: copying(x, out, 0, stop), {"stop": [64, 32]}, restore=out)
    assert result.best == {"stop": 64}


def test_generated_kernels():
    class Fill(TunableKernel):
        def extra_parameters(self, extra_kwds):
            return {"stop": [64, 32]}

        def work_size(self, extra_parameters, extra_kwds):
            return 64

        def local_sizes(self, *known):
            return [64]

        def generate_source(self, combination, extra_kwds):
            stop = combination.extra_parameters["stop"]
            return "fill", f"def fill(a):\n if nv.global_id(0) < {stop}: a[nv.global_id(0)] = 1"

        def generate_arguments(self, combination, extra_kwds):
            return extra_kwds

    with pytest.warns(TuningWarning, match="a is left unwritten in 32 of 64"):
        nv.VulkanKernelAutotuner("fill", Fill()).autotune({"a": nv.to_device(np.ones(64, "f4"))})


def test_a_shipped_choice_can_be_recorded():
    tuned = nv.autotune(lambda x, out: [("a", copying(x, out, 0, 64))], tune=False)
    x, out = nv.to_device(RAMP), nv.to_device(np.zeros_like(RAMP))
    with nv.record() as steps:
        tuned(x, out)
    steps.replay()
    np.testing.assert_array_equal(out.copy_to_host(), RAMP)
