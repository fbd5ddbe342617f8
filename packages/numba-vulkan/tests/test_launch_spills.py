"""A kernel that the driver spills is compiled again, with nothing merged or unrolled."""

import numpy as np
import pytest

import numba_vulkan as nv
import numba_vulkan.numpy as vp
import nv_runtime
from numba_vulkan.algorithms.elementwise import mapping


@pytest.fixture
def driver_spills(monkeypatch, _as_a_gpu):
    """A list of what the driver will say of the next pipelines. Of all others it says 0."""
    answers, said = [], {}

    def spills(pipeline):
        if pipeline not in said:
            said[pipeline] = answers.pop(0) if answers else 0
        return said[pipeline]

    monkeypatch.setattr(nv_runtime.Pipeline, "spills", property(spills))
    with _as_a_gpu:
        yield answers


@pytest.fixture
def launched(monkeypatch):
    """The modules of the launches made so far."""
    modules, launch = [], nv_runtime.Stream.launch

    def note(stream, pipeline, *args, **kwargs):
        modules.append(pipeline.module)
        return launch(stream, pipeline, *args, **kwargs)

    monkeypatch.setattr(nv_runtime.Stream, "launch", note)
    return modules


def row_sums():
    @nv.jit
    def kernel(a, out):
        i = nv.global_id(0)
        for j in range(8):
            out[i] += a[i, j]

    return kernel


@pytest.mark.parametrize(
    ("answers", "compiled", "has_loop"),
    [([0], [False], False), ([9, 2], [False, True], True), ([9, 9], [False, True], False)],
)
def test_the_kernel_that_spills_less_runs(driver_spills, launched, answers, compiled, has_loop):
    kernel, a = row_sums(), np.arange(64 * 8, dtype=np.int32).reshape(64, 8)
    out = np.zeros(64, np.int32)
    driver_spills += answers
    kernel[1, 64](a, out)
    np.testing.assert_array_equal(out, a.sum(axis=1))
    assert [spec.frugal for spec in kernel.kernels] == compiled
    assert launched[-1].has_loops == has_loop


def test_a_launch_that_asks_for_merging_gets_it(driver_spills):
    kernel = row_sums()
    driver_spills += [9, 0]
    kernel[8, 64].with_options(merge=4)(np.ones((512, 8), np.int32), np.zeros(512, np.int32))
    assert [compiled.shader.merged for compiled in kernel.kernels.values()] == [4]


def test_an_expression_that_spills_is_not_merged(driver_spills, monkeypatch):
    monkeypatch.setattr(mapping, "LARGE", 1)
    a = np.arange(5001, dtype=np.int32)
    on_device, before = vp.asarray(a), set(nv.get_device()._routines)
    driver_spills += [9, 0]
    np.testing.assert_array_equal(((on_device * 77) ^ on_device).get(), (a * 77) ^ a)
    ((design, routine),) = (
        pair for pair in nv.get_device()._routines.items() if pair[0] not in before
    )
    assert design.merge > 1
    assert routine.program.kernel.shader.merged == 1


def test_the_driver_is_not_given_the_same_module_twice(driver_spills):
    @nv.jit
    def kernel(out):
        out[nv.global_id(0)] = 7

    out = np.zeros(64, np.int32)
    driver_spills += [9, 0]
    kernel[1, 64].with_options(merge=1)(out)
    assert (out == 7).all()
    usual, frugal = kernel.kernels.values()
    assert usual.shader.spirv == frugal.shader.spirv
    assert driver_spills == [0]
