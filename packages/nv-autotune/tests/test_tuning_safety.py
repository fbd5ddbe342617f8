"""Candidates that leave part of the answer unwritten, and choices that go stale."""

import functools

import numpy as np
import pytest

from nv_autotune import TuningWarning, autotune, tune
from tuning_fakes import Clocked
from tuning_libraries import ALL, host

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")


@pytest.fixture(scope="module", params=ALL)
def library(request):
    return request.param()


def ramp(size):
    return np.arange(1, size + 1, dtype="f4") * size


def doubling(library, x, count, out=None):
    def launch():
        result = library.empty_like(x) if out is None else out
        library.double(x, result, count)
        return result

    return launch


@pytest.mark.parametrize("made_by", ["launch", "generator"])
def test_a_half_written_new_result_is_dropped(library, made_by):
    @autotune
    def double(x):
        for name, count in (("a", len(x)), ("b", len(x)), ("half", len(x) // 2)):
            out = library.empty_like(x) if made_by == "generator" else None
            yield name, doubling(library, x, count, out)

    for size in (64, 1024, 1 << 14):
        with pytest.warns(TuningWarning, match="'half'"):
            found = double(library.upload(ramp(size)))
        assert list(double.rejected) == ["half"]
        np.testing.assert_array_equal(library.backend.to_host(found), 2 * ramp(size))


def test_candidates_may_leave_the_same_padding_unwritten(library):
    @autotune
    def double(x):
        for name in "abc":
            yield name, doubling(library, x, 8)

    x, random = library.upload(ramp(64)), np.random.default_rng(0)
    used = [library.empty_like(x) for _ in range(40)]
    for array in used:
        library.backend.restore(array, random.random(64, "f4"))
    del used, array
    np.testing.assert_array_equal(library.backend.to_host(double(x))[:8], 2 * ramp(64)[:8])
    assert not double.rejected


def test_padding_does_not_excuse_a_wrong_value(library):
    @autotune
    def double(x, near):
        yield "right", doubling(library, x, 8)
        yield "wrong", doubling(library, near, 8)

    with pytest.warns(TuningWarning, match="'wrong': the result differs in 8 of 64"):
        double(library.upload(ramp(64)), library.upload(ramp(64) * np.float32(1.01)))


def test_a_named_output_that_already_held_the_answer(library):
    runs = []

    @autotune(outputs="out")
    def double(x, out):
        for name, count in (("a", 48), ("b", 48), ("half", 24)):
            yield name, lambda: (runs.append(name), library.double(x, out, count))[0]  # noqa: B023

    x, out = library.upload(ramp(64)), library.upload(2 * ramp(64))
    with pytest.warns(TuningWarning, match=r"'half': out is left unwritten in 24 of 64 .*\[24\]"):
        double(x, out)
    assert runs == [*"aaaabbbb", "half"]
    np.testing.assert_array_equal(library.backend.to_host(out), 2 * ramp(64))


@pytest.mark.parametrize("alias", [lambda x: x, lambda x: x[:32]], ids=["same", "view"])
def test_an_output_that_is_also_an_input_is_not_marked(library, alias):
    seen = []

    @autotune(outputs="out")
    def double(x, out):
        yield "a", lambda: seen.append(library.backend.to_host(x)[0])

    double(x := library.upload(ramp(64)), alias(x))
    assert seen == [64] * 4


@pytest.mark.parametrize("named", [False, True])
def test_a_search_drops_what_is_half_written(library, named):
    x = library.upload(ramp(64))
    out = library.upload(2 * ramp(64)) if named else None
    with pytest.warns(TuningWarning, match="1 of 3 configurations .* gave other results"):
        result = tune(
            lambda count, _: doubling(library, x, count, out),
            {"count": [64, 32], "_": [0, 1]},
            budget=3,
            strategy="exhaustive",
            outputs=[out] if named else (),
            backend=library.backend,
        )
    assert result.best["count"] == 64


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "i8", "c8", "M8[s]", "u1,f4"])
def test_outputs_of_every_type(dtype):
    # Some of the narrow values are the marker itself.
    answer = np.resize([0x7FF9, 0xF9, 0x7F, 0, 1], 10).astype(dtype)

    @autotune(outputs=0)
    def fill(out):
        for name, count in (("a", 9), ("b", 9), ("half", 4)):
            yield name, functools.partial(np.copyto, out[:count], answer[:count])

    with pytest.warns(TuningWarning, match="'half': out is left unwritten") as caught:
        fill(out := answer.copy())
    assert (len(caught), out.tobytes()) == (1, answer.tobytes())


def test_a_kernel_redefined_in_a_notebook(library):
    first, second = library.adder(1), library.adder(1)

    @autotune(repeat=1)
    def add(a):
        yield "first", lambda: first(a, 64)
        yield "second", lambda: second(a, 64)

    add(a := library.upload(np.zeros(1 << 16, "f4")))
    first, second = library.adder(2), library.adder(1)
    with pytest.warns(TuningWarning, match="'second'"):
        add(a)
    assert (library.backend.to_host(a) == 3).all()


NOTEBOOK = """
import types
def one(a): a += 1
def two(a): a += 2
plain, table, module, sizes, shape, step = one, {"k": [one]}, types.ModuleType("m"), [1], (1,), 0
module.f, space = one, {"block": [4]}
def generator(a):
    for size in (*sizes, *(-n for n in shape), *space["block"]):
        work = lambda: (plain(a), table["k"][0](a), module.f(a), step)
        yield size, clock.launch(size, 9 + size, work)
"""


@pytest.mark.parametrize(
    ("cell", "tunes"),
    [
        ("plain = two", True),
        ("table['k'][0] = two", True),
        ("table = {'k': [two]}", True),
        ("module.f = two", True),
        ("sizes.append(2)", True),
        ("sizes = [1, 2]", True),
        ("space['block'].append(8)", True),
        ("space['block'] = [4, 8]", True),
        ("shape = (1, 2)", True),
        ("def one(a): a += 1\nplain = module.f = table['k'][0] = one", False),
        ("sizes = []", False),
        ("step = 5", False),
        ("step, sizes = 5, [1]", False),
    ],
)
def test_what_a_later_cell_does_to_a_choice(cell, tunes):
    scope = {"clock": (clock := Clocked()), "__name__": "notebook"}
    exec(NOTEBOOK, scope)
    tuned = autotune(scope["generator"], backend=clock)
    tuned(np.zeros(1))
    exec(cell, scope)
    for expected in (tunes, False):
        clock.log.clear()
        tuned(np.zeros(1))
        assert (len(clock.log) > 1) == expected


def test_a_list_may_grow_any_number_of_times():
    clock, sizes = Clocked(), []

    @autotune(backend=clock, repeat=1)
    def run(a):
        for size in sizes:
            yield size, clock.launch(size, size)

    for size in range(1, 13):
        sizes.append(size)
        run(np.zeros(1))
        assert list(run.timings) == sizes


def test_a_later_process_times_a_new_candidate_and_runs_the_generator_once():
    sizes = [2, 3]

    def candidates(a):
        a += 1
        for size in sizes:
            yield size, clock.launch(size, size)

    for now, runs in (([2, 3], 8), ([2, 3], 1), ([3, 2, 1], 12), ([1, 2], 1)):
        clock, sizes[:] = Clocked(), now
        autotune(candidates, backend=clock)(a := np.zeros(1))
        assert (len(clock.log), clock.log[-1], a[0]) == (runs, now[-1] if runs > 1 else min(now), 1)


def test_a_log_that_the_launches_keep_costs_no_further_look():
    passes, library = [], host()

    @autotune
    def double(x):
        passes.append(None)
        yield "only", doubling(library, x, 4)

    for _ in range(5):
        double(ramp(4))
    assert len(passes) == 5


@pytest.mark.parametrize("value", [np.float32("nan"), np.int8(0x7F), np.int16(0x7FF9)])
def test_a_result_that_looks_unwritten_is_still_compared(value):
    @autotune
    def made():
        yield "right", lambda: np.full(4, value)
        yield "also right", lambda: np.full(4, value)
        yield "wrong", lambda: np.zeros(4, value.dtype)

    with pytest.warns(TuningWarning):
        made()
    assert list(made.rejected) == ["wrong"]


def test_a_cache_of_kernels_that_grows_drops_no_choice():
    clock, kernels = Clocked(), {0: lambda: None}

    @autotune(key=lambda n: n, backend=clock, repeat=1)
    def run(n):
        yield "only", clock.launch(n, 1, kernels.setdefault(n, lambda: None))

    for n in (1, 2, 1, 2):
        run(n)
        kernels[-len(kernels)] = lambda: 1
    assert clock.log == [1, 1, 2, 2, 1, 2]


@pytest.mark.parametrize("option", ["restore", "outputs"])
def test_a_stored_choice_does_not_escape_a_new_check(option):
    clock, out = Clocked(), np.ones(4)

    def candidates(*args):
        yield "whole", clock.launch("whole", 2, lambda: out.fill(1))
        yield "half", clock.launch("half", 1, lambda: out[:2].fill(1))

    def choice(**options):
        out[:] = option == "outputs"
        tuned = autotune(candidates, backend=clock, name="fill", **options)
        tuned(*[out] * (option == "outputs"))
        return *tuned.choices.values(), *tuned.origins.values()

    assert choice() == ("half", "timed")
    with pytest.warns(TuningWarning, match="dropped its candidate 'half'"):
        assert choice(**{option: out}) == ("whole", "timed")
    assert choice(**{option: out}) == choice() == ("whole", "store")


def test_a_stored_winner_runs_while_the_generator_waits():
    sizes, entered, seen = [1, 2], [], []

    def candidates():
        entered.append(True)
        try:
            for size in sizes:
                yield size, lambda: seen.append(bool(entered))
        finally:
            entered.clear()

    autotune(candidates)()
    sizes.reverse()  # So that the generator is first run through for its names.
    (again := autotune(candidates))()
    assert list(again.origins.values()) == ["store"] and all(seen)
