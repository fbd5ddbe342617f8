"""The decorator, within one process."""

import array
import collections
import functools
import io
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nv_autotune import TuningError, TuningWarning, autotune, progress
from tuning_fakes import Clocked

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")


@pytest.fixture
def clock():
    return Clocked()


@pytest.mark.parametrize("repeat", [1, 3, 4])
def test_run_counts(clock, repeat):
    @autotune(repeat=repeat, backend=clock)
    def f(a):
        yield "slow", clock.launch("slow", 100)
        yield "fast", clock.launch("fast", 1)
        yield "slower", clock.launch("slower", 900)

    f(np.zeros(3))
    assert clock.log == [name for name in ("slow", "fast", "slower") for _ in range(1 + repeat)]
    assert f.timings == {"slow": 100, "fast": 1, "slower": 900}
    assert f.choices == {(((3,), np.dtype("f8")),): "fast"}
    clock.log.clear()
    f(np.ones(3))
    assert clock.log == ["fast"]


def test_the_median_of_the_timed_runs_decides(clock):
    times = {
        "steady": iter([1, 5, 5, 5]),
        "spiky": iter([999, 4, 99, 4]),
        "lucky": iter([1, 1, 6, 6]),
    }

    @autotune(backend=clock)
    def f():
        for name in times:
            yield name, lambda: clock.spend(name, next(times[name]))  # noqa: B023

    f()
    assert f.choices == {(): "spiky"}


def test_work_in_place_is_done_once():
    @autotune
    def increment(a):
        yield "ufunc", lambda: np.add(a, 1, out=a)
        yield "slice", lambda: a.__setitem__(..., a + 1)

    a = np.zeros(5)
    increment(a)
    assert a.tolist() == [1] * 5
    increment(a)
    assert a.tolist() == [2] * 5


def test_the_arguments_hold_the_winners_own_bits(clock):
    @autotune(backend=clock)
    def f(out):
        for seconds, value in ((3, 1.0), (1, 1 + 1e-12), (2, 1 - 1e-12)):
            yield seconds, clock.launch("", seconds, lambda: out.fill(value))  # noqa: B023

    out = np.zeros(2)
    f(out)
    assert out.tolist() == [1 + 1e-12] * 2


def test_what_the_generator_does_before_a_yield_is_kept(clock):
    @autotune(backend=clock)
    def total(out):
        out[:] = 10
        yield "a", clock.launch("a", 2, lambda: out.__iadd__(1))
        yield "b", clock.launch("b", 1, lambda: out.__iadd__(1))

    out = np.zeros(1)
    for _ in range(2):
        total(out)
        assert out[0] == 11


@pytest.mark.parametrize(
    "spoil", [lambda out: out.fill(7), lambda out: None], ids=["wrong", "idle"]
)
def test_a_fast_wrong_candidate_is_rejected_by_name(clock, spoil):
    @autotune(backend=clock)
    def f(out):
        yield "right", clock.launch("", 5, lambda: out.fill(1))
        yield "cheat", clock.launch("", 1, lambda: spoil(out))

    out = np.zeros(4)
    with pytest.warns(TuningWarning, match=r"'cheat': out differs in 4 of 4 .*'right'") as caught:
        f(out)
    assert caught[0].filename == __file__
    assert (out.tolist(), list(f.timings), list(f.rejected)) == ([1] * 4, ["right"], ["cheat"])


def test_returned_values_are_compared_and_passed_on(clock):
    shared = np.zeros(2)

    def into_shared(value):
        shared[:] = value
        return shared, 2.0

    @autotune(backend=clock)
    def f():
        yield "right", clock.launch("", 5, lambda: into_shared(1))
        yield "array", clock.launch("", 1, lambda: into_shared(9))
        yield "number", clock.launch("", 1, lambda: (np.ones(2), 3.0))

    with pytest.warns(TuningWarning):
        found, number = f()
    assert (found.tolist(), number, list(f.rejected)) == ([1, 1], 2.0, ["array", "number"])


def test_a_candidate_that_raises_is_skipped_and_is_not_the_reference():
    def half_done(a):
        a[0] = 99
        raise MemoryError("too large a tile")

    @autotune
    def f(a):
        yield "broken", lambda: half_done(a)
        yield "fine", lambda: a.__iadd__(1)

    a = np.zeros(2)
    with pytest.warns(TuningWarning, match="'broken': MemoryError: too large a tile"):
        f(a)
    assert a.tolist() == [1, 1]


def test_one_error_lists_every_cause():
    @autotune
    def f(a):
        yield "first", lambda: (a.fill(1), 1 / 0)
        yield "second", lambda: {}["tile"]

    a = np.zeros(2)
    with pytest.raises(
        TuningError, match=r"first: ZeroDivisionError.*\n  second: KeyError: 'tile'"
    ):
        f(a)
    assert a.tolist() == [0, 0]
    assert f.choices == {}


def test_an_interrupt_leaves_the_arguments_as_they_were():
    def interrupted(a):
        a += 5
        raise KeyboardInterrupt

    @autotune
    def f(a):
        yield "first", lambda: a.__iadd__(5)
        yield "second", lambda: interrupted(a)

    a = np.zeros(2)
    with pytest.raises(KeyboardInterrupt):
        f(a)
    assert a.tolist() == [0, 0]


@pytest.mark.parametrize("ignore", ["scratch", ["scratch"], 1, [-1]])
def test_ignore(clock, ignore):
    @autotune(ignore=ignore, backend=clock)
    def f(out, scratch):
        yield "a", clock.launch("", 2, lambda: (out.fill(1), scratch.fill(1)))
        yield "b", clock.launch("", 1, lambda: (out.fill(1), scratch.__iadd__(2)))

    scratch = np.zeros(2)
    f(np.zeros(2), scratch=scratch)
    assert scratch.tolist() == [2, 2]


@pytest.mark.parametrize("form", [lambda a: a, lambda a: [a], lambda a: lambda step: [a]])
def test_restore(form):
    counter = np.zeros(1)

    @autotune(restore=form(counter))
    def f(step):
        yield "a", lambda: counter.__iadd__(step)
        yield "b", lambda: counter.__iadd__(step)

    f(3)
    assert counter[0] == 3


def test_a_parameter_may_be_called_restore():
    @autotune
    def f(restore):
        yield "right", lambda: restore.fill(1)
        yield "wrong", lambda: restore.fill(2)

    with pytest.warns(TuningWarning, match="'wrong': restore differs"):
        f(np.zeros(2))


def test_an_array_that_restore_should_name():
    counter, scratch = np.zeros(1), np.zeros(2)

    @autotune
    def f():
        yield "a", lambda: (scratch.fill(1), counter.__iadd__(1))[0]

    with pytest.warns(TuningWarning, match=r"float64\[1\].*Name it in restore=") as caught:
        f()
    assert len(caught) == 1


@pytest.mark.parametrize("bound", [False, True], ids=["lambda", "partial"])
def test_an_accumulator_that_the_generator_made_starts_afresh(bound):
    def add_up(x, partial, out):
        partial += x.sum()
        out[:] = partial

    @autotune
    def total(x, out):
        for name in "ab":
            partial = np.zeros(1)
            if bound:
                yield name, functools.partial(add_up, x, partial, out)
            else:
                yield name, lambda: add_up(x, partial, out)  # noqa: B023

    out = np.zeros(1)
    total(np.ones(100), out)
    assert (out[0], total.rejected) == (100, {})


def test_no_candidate_passes_on_an_output_that_the_generator_made(clock):
    @autotune(backend=clock)
    def f():
        out = np.zeros(3)
        yield "right", clock.launch("", 5, lambda: out.__iadd__(1))
        yield "idle", clock.launch("", 1, lambda: out)
        yield "also right", clock.launch("", 2, lambda: out.__iadd__(1))

    with pytest.warns(TuningWarning, match="'idle': the result differs"):
        assert f().tolist() == [1, 1, 1]
    assert f.choices == {(): "also right"}


def ragged(a):
    holder = np.empty(1, object)
    holder[0] = a
    return holder


@pytest.mark.parametrize("holding", [lambda a: collections.deque([a]), ragged])
def test_arrays_in_other_containers(holding):
    @autotune
    def f(holder):
        for name in "ab":
            yield name, lambda: holder[0].__iadd__(1)

    f(holding(a := np.zeros(2)))
    assert a.tolist() == [1, 1]


def test_a_record_is_restored_and_compared():
    @autotune
    def f(record):
        for step in (1, 2):
            yield step, lambda: record.__setitem__("x", record["x"] + step)  # noqa: B023

    records = np.zeros(2, [("x", "f4")])
    with pytest.warns(TuningWarning, match="candidate 2: record is 2.0, not 1.0"):
        f(records[1])
    assert records["x"].tolist() == [0, 1]


def test_arrays_in_the_attributes_of_arguments():
    class Slotted:
        __slots__ = ("unset", "values")

    inner = Slotted()
    inner.values = np.zeros(1)
    state = types.SimpleNamespace(parts=[inner], work=np.zeros(1))
    state.itself = state

    @autotune(ignore="state.work")
    def f(state):
        for fill in (1, 2):
            yield fill, lambda: (state.parts[0].values.__iadd__(1), state.work.fill(fill))[1]  # noqa: B023

    f(state)
    assert (inner.values[0], f.rejected) == (1, {})


def test_every_kind_of_host_array_is_restored():
    base = np.zeros(6)
    constant = np.broadcast_to(1.0, 3)
    arrays = [
        base[::-2],
        base[:2],
        np.zeros(()),
        np.zeros((0, 2)),
        np.ma.array([0, 0], mask=[0, 1]),
    ]
    buffers = {"bytes": bytearray(1), "ints": array.array("i", [0])}

    def work():
        for a in arrays:
            a += 1
        for buffer in buffers.values():
            buffer[0] += 1

    @autotune
    def f(arrays, buffers, constant):
        yield "a", work
        yield "b", work

    f(arrays, buffers, constant)
    assert base.tolist() == [1, 2, 0, 1, 0, 1]
    assert (arrays[2], arrays[4].tolist()) == (1, [1, None])
    assert [buffer[0] for buffer in buffers.values()] == [1, 1]


def test_copies_go_to_the_host_when_the_device_is_full():
    class Full(Clocked):
        def save(self, array):
            raise MemoryError

    @autotune(backend=Full())
    def f(a):
        yield "a", lambda: a.__iadd__(1)
        yield "b", lambda: a.__iadd__(1)

    a = np.zeros(2)
    f(a)
    assert a.tolist() == [1, 1]


@pytest.mark.parametrize("options", [{"rtol": 0.02}, {"atol": 0.02}, {"verify": False}])
def test_the_tolerance_can_be_set(clock, options):
    @autotune(backend=clock, **options)
    def f(out):
        yield "exact", clock.launch("", 2, lambda: out.fill(1))
        yield "rough", clock.launch("", 1, lambda: out.fill(1.01))

    f(np.zeros(2))
    assert list(f.choices.values()) == ["rough"]


def test_the_cache_is_flushed_before_each_timed_run(clock):
    @autotune(backend=clock, flush=True, repeat=2)
    def f():
        yield "a", clock.launch("a", 1)

    f()
    assert clock.log == ["a", "flush", "a", "flush", "a"]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (lambda a, n, *, mode: (a.size, n, mode), (4, 2, "x")),
        (lambda first, second, mode: (first.size, second), (4, 2)),
        (lambda a: a.size, 4),
        (lambda x: x.size, 4),
        (lambda n: n, 2),
        (lambda *args, **kwargs: len(args), 2),
        (lambda a, **rest: (a.size, rest["n"]), (4, 2)),
    ],
)
def test_keyword_and_default_arguments_give_one_key(clock, key, expected):
    @autotune(key=key, backend=clock, repeat=1)
    def f(a, n=2, *, mode="x"):
        yield "only", clock.launch("", 1, lambda: (n, mode))

    a = np.zeros(4)
    assert {f(a), f(a, 2), f(n=2, a=a), f(a, mode="x")} == {(2, "x")}
    assert (f.choices, len(clock.log)) == ({expected: "only"}, 2 + 3)


def test_the_default_key_is_shapes_and_types(clock):
    @autotune(backend=clock)
    def f(arrays, scale):
        yield "only", lambda: None

    for arrays, scale in [([np.zeros(2)], 1), ([np.ones(2)], np.float32(2)), ([np.zeros(3)], 1)]:
        f(arrays, scale)
    f([np.zeros(2, "f4")], 1)
    assert len(f.choices) == 3


def test_a_method(clock):
    class Field:
        def __init__(self):
            self.values = np.zeros(2)

        @autotune(backend=clock)
        def step(self, by):
            yield "only", lambda: self.values.__iadd__(by)

    field = Field()
    field.step(2)
    assert field.values.tolist() == [2, 2]
    assert field.step.choices == {(): "only"}


def test_a_tuned_function_as_a_candidate():
    @autotune
    def inner(a):
        yield "a", lambda: a.__iadd__(1)

    @autotune
    def outer(a):
        yield "nested", lambda: inner(a)
        yield "direct", lambda: a.__iadd__(1)

    a = np.zeros(1)
    outer(a)
    assert a[0] == 1


def test_eight_threads_share_one_tuning(clock):
    @autotune(backend=clock)
    def f(a):
        yield "slow", clock.launch("slow", 100, lambda: a.__iadd__(1))
        yield "fast", clock.launch("fast", 1, lambda: a.__iadd__(1))

    arrays, start = [np.zeros(1) for _ in range(8)], threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda a: (start.wait(), f(a)), arrays))
    assert (clock.log.count("slow"), clock.log.count("fast")) == (4, 4 + 7)
    assert [a[0] for a in arrays] == [1] * 8


def test_a_winner_that_is_no_longer_yielded(clock):
    offered = {"a": 2, "b": 1, "c": 3}

    @autotune(backend=clock)
    def f():
        for name, seconds in offered.items():
            yield name, clock.launch(name, seconds)

    f()
    del offered["b"]
    f()
    assert f.choices == {(): "a"}


@pytest.mark.parametrize(
    ("candidates", "error", "message"),
    [
        ([("a", print), ("a", print)], ValueError, "two candidates named 'a'"),
        ([("a", None)], TypeError, r"must yield \(name, launch\)"),
        (None, TypeError, r"must yield \(name, launch\)"),
        ([], TuningError, "no candidates"),
    ],
)
def test_a_faulty_generator(candidates, error, message):
    with pytest.raises(error, match=message):
        autotune(lambda: candidates)()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeat": 0}, "at least 1"),
        ({"ignore": "tmp"}, r"ignore= has 'tmp', but the parameters are \(a\)"),
        ({"backend": "metal"}, "unknown back end 'metal'"),
        ({"rtol": -1}, "must not be negative"),
        ({"key": lambda a: [a]}, "must be hashable"),
    ],
)
def test_faulty_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        autotune(lambda a: [("a", print)], **options)(1)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    autotune(lambda: [("tiled", lambda: None)], name="product")()
    assert ("tuning product 1 tried" in screen.getvalue()) == terminal
