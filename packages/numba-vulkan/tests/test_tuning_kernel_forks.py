"""Forks inside kernels."""

import pickle

import numba
import numpy as np
import pytest

import numba_vulkan as nv
from nv_autotune import TuningError, TuningWarning, by_magnitude, forks
from nv_autotune.forks import autotune, autotune_fork, cost_of, search
from nv_autotune.reporting.cli import main

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")
SHAPES = [(2, 3), (4, 1)]


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CACHE_DIR", str(tmp_path))


def outputs(kernel, size=2):
    """What each variant writes, by its values."""
    found = {}
    for variant in kernel.forks(out := np.zeros(size, np.int32)):
        variant[1, 1](out)
        found[variant.values] = out.tolist()
    return found


@nv.jit
def group_sum(x, first):
    width = autotune(16, 64, 1 << 20)
    tile = nv.shared.array((2, width // 2 + 1), np.int32)
    t = nv.local_id(0)
    tile[t % 2, t // 2] = x[first + t]
    nv.barrier()
    total = 0
    for k in range(width):
        total += tile[k % 2, k // 2]
    return total


@nv.jit
def total(x, out):
    partial = group_sum(x, nv.group_id(0) * nv.local_size(0))
    if nv.local_id(0) == 0:
        nv.atomic.add(out, 0, partial)


def test_a_callees_fork_sizes_a_shared_array():
    x, out = np.arange(256, dtype=np.int32), np.zeros(1, np.int32)
    variants = total.forks(x, out)
    assert [variant.values for variant in variants] == [(16,), (64,)]
    for variant in variants:
        variant.forall(x.size, local_size=variant.values[0])(x, out)
    assert out[0] == 2 * x.sum()


def test_launching_a_forked_kernel_tunes_among_its_variants():
    x, out = nv.to_device(np.arange(256, dtype=np.int32)), np.zeros(1, np.int32)
    for launch in (
        lambda: total.forall(256, local_size=lambda width: width)(x, out),
        lambda: total[lambda width: (max(256 // width, 1), width)](x, out=out),
    ):
        out[0] = 0
        with pytest.warns(TuningWarning, match=r"dropped its candidate \(1048576,\)"):
            launch()
        launch()
        assert out[0] == 2 * 255 * 128
    assert len(total.choices) == 2
    assert set(total.choices.values()) <= {(16,), (64,)}


def test_a_captured_device_array_is_restored():
    counter = nv.to_device(np.zeros(1, np.int32))

    @nv.jit
    def count():
        counter[0] += autotune(1, 2) > 0

    count[1, 1]()
    assert counter.copy_to_host()[0] == 1


def test_later_forks_depend_on_earlier_ones():
    @nv.jit
    def kernel(out):
        rows, columns = forks.autotune(*SHAPES)
        if rows == 2:  # noqa: SIM108 (the statement form is under test)
            unroll = autotune_fork(*range(1, columns))
        else:
            unroll = 7
        out[0] = nv.local.array((rows, columns * unroll), np.int32).size
        for _ in range(unroll):
            out[1] = unroll

    assert outputs(kernel) == {((2, 3), 1): [6, 1], ((2, 3), 2): [12, 2], ((4, 1),): [28, 7]}


def test_a_callee_forks_once_however_it_is_reached():
    @numba.njit
    def size():
        return autotune(2, 3)

    @nv.jit
    def twice():
        return 2 * size()

    @nv.jit
    def kernel(out):
        out[0] = twice()
        out[1] = nv.local.array(size() + 1, np.int32).size

    assert outputs(kernel) == {(2,): [4, 3], (3,): [6, 4]}


def test_functions_types_and_floats_as_values():
    double, square = nv.jit(lambda x: 2 * x), nv.jit(lambda x: x * x)

    @nv.jit
    def kernel(out):
        cell = nv.local.array(1, autotune_fork(np.float32, np.int32))
        cell[0] = autotune(3.5)
        out[0] = autotune(double, square)(cell[0])

    assert list(outputs(kernel, 1).values()) == [[7], [12], [6], [9]]


def test_equal_values_of_other_types_are_other_variants():
    @nv.jit
    def kernel(out):
        out[0] = autotune(1, 1.0, 1)

    assert [repr(v.values) for v in kernel.forks(np.zeros(1))] == ["(1,)", "(1.0,)"]


def test_a_kernel_without_source_and_one_without_forks():
    scope = {"autotune": autotune}
    exec("def kernel(out): out[0] = autotune(4, 5)", scope)
    assert outputs(nv.jit(scope["kernel"]), 1) == {(4,): [4], (5,): [5]}
    assert outputs(nv.jit(lambda out: None), 1) == {(): [0]}


def test_cached_variants_are_kept_apart():
    def kernel(out):
        out[0] = autotune(4, 5)

    for _ in range(2):
        assert outputs(nv.jit(kernel, cache=True), 1) == {(4,): [4], (5,): [5]}


def test_the_cost_is_that_of_the_optimised_ir_with_callees_inlined():
    @nv.jit
    def step(x):
        return x * x + np.float32(1)

    @nv.jit
    def kernel(x):
        value = x[0]
        for _ in range(autotune(3, 1, 2)):
            value = step(value)
        x[0] = value

    with pytest.raises(ValueError, match=r"kernel\.forks"):
        cost_of(kernel)
    three, one, two = variants = kernel.forks(np.zeros(1, np.float32))
    assert cost_of(three) - cost_of(two) == cost_of(two) - cost_of(one) == 2
    assert cost_of(one.compile((numba.float32[::1],))) == cost_of(one)
    assert search(variants, lambda found, n: min(range(n), key=lambda i: cost_of(found[i]))) is one


def test_mistakes_name_their_line():
    @nv.jit
    def from_argument(out):
        out[0] = autotune(1, out.size)

    @nv.jit
    def from_loop(out):
        size = 1
        while size < 4:
            size += autotune(size, 2)

    @nv.jit
    def mixed(out):
        out[0] = autotune_fork(1, 2.0)

    @nv.jit
    def never(out):
        out[0] = str(autotune(1, 2))

    out = np.zeros(1, np.int32)
    for kernel, message in (
        (from_argument, r"(?s)must be known when the kernel is compiled.*autotune\(1, out.size\)"),
        (from_loop, r"(?s)must be known.*autotune\(size, 2\)"),
        (mixed, r"(?s)one type, not float and int.*autotune_fork\(1, 2.0\)"),
    ):
        with pytest.raises(nv.UnsupportedError, match=message):
            kernel.forks(out)
    with pytest.raises(TuningError, match=r"(?s)no variant of 'never'.*\(1,\): .*\(2,\): "):
        never.forks(out)


def test_forks_are_known_by_their_variables():
    @nv.jit
    def depth():
        return autotune(1)

    @nv.jit
    def kernel(out):
        def inner():
            inside = autotune(2)
            return inside

        rows, columns = autotune((3, 4))
        width = autotune(5)
        out[0] = depth() + inner() + rows + columns + width + autotune(6)
        width = autotune(np.int32)
        out[1] = width(7)

    kernel[1, 1](out := np.zeros(2))
    (choice,) = pickle.loads(pickle.dumps(list(kernel.choices.values())))
    assert out.tolist() == [21, 7]
    assert choice._asdict() == {
        "rows_columns": (3, 4),
        "width": 5,
        "depth": 1,
        "inside": 2,
        "fork5": 6,
        "width_6": "int32",
    }


def test_a_forked_kernel_takes_the_tuners_options(tmp_path, capsys):
    @nv.autotune(key=by_magnitude, ignore="scratch", repeat=1)
    @nv.jit
    def kernel(a, scratch):
        step = autotune(1, 2)
        scratch[0] = step
        i = nv.global_id(0)
        if i < a.size:
            a[i] += 1

    for size in (50_001, 50_002):
        kernel.forall(size)(a := np.zeros(size, np.float32), np.zeros(1, np.int32))
        assert (a == 1).all()
    (choice,) = kernel.choices.values()
    main(["list"])
    assert f"step={choice.step}" in capsys.readouterr().out
