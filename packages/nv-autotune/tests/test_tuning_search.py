"""`tune`, in this process and in an isolated one."""

import math
import multiprocessing
import os
import sys

import numpy as np
import pytest

import tuning_objectives
from nv_autotune import Space, TuningError, TuningWarning, tune
from tuning_fakes import Clocked, start_script

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")
STRATEGIES = ["bayesian", "random", "exhaustive"]
GRID = Space({"x": range(12), "y": range(12)}, [lambda x, y: x + y < 20])


def bowl(x, y):
    if x == y:
        raise RuntimeError("does not launch")
    return (x - 7) ** 2 + (y - 3) ** 2 - 5


def test_without_a_budget_everything_is_tried():
    result = tune(bowl, GRID)
    assert (result.best, result.cost) == ({"x": 7, "y": 3}, -5)
    assert [trial.config for trial in result.trials] == list(GRID)
    failed = result.trials[0]
    assert (failed.cost, failed.status, failed.error) == (
        math.inf,
        "failed",
        "RuntimeError: does not launch",
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("budget", [1, 30, 1000])
def test_the_budget_counts_distinct_configurations(strategy, budget):
    calls, space = [], Space({"x": range(7), "y": range(1, 7)}, [lambda x, y: x != 2 * y])
    result = tune(
        lambda x, y: (calls.append((x, y)), bowl(x, y))[1], space, budget, 1, strategy=strategy
    )
    assert len(set(calls)) == len(calls) == len(result.trials) == min(budget, len(space))
    assert all(trial.config in space for trial in result.trials)
    assert result.cost == min(trial.cost for trial in result.trials)


@pytest.mark.parametrize("strategy", ["bayesian", "random"])
def test_the_seed_decides(strategy):
    one, again, other = (tune(bowl, GRID, 20, seed, strategy=strategy).trials for seed in (0, 0, 1))
    assert one == again != other


def test_the_default_strategy_learns():
    """Chance would need thousands of trials to come as close, among these 2 * 10**6."""
    space = Space(
        {name: range(10) for name in "abcde"}
        | {"kind": ["p", "q", "r", "s", "t"], "shape": [(1, 8), (2, 4), (4, 2), (8, 1)]}
    )

    def cost(kind, shape, **sizes):
        off = sum(
            abs(size - goal) for size, goal in zip(sizes.values(), (2, 7, 5, 9, 3), strict=True)
        )
        return off + 3 * (kind != "r") + abs(shape[0] - 4)

    assert np.median([tune(cost, space, 80, seed).cost for seed in range(3)]) <= 1


def test_a_flat_or_huge_space_does_not_trouble_it():
    huge = {f"p{i}": range(10) for i in range(25)}
    assert len(tune(lambda **config: 1.0, huge, 20, 0).trials) == 20
    assert len(tune(lambda **config: sum(config.values()), huge, 20, 0).trials) == 20


def test_when_nothing_runs_each_cause_is_listed():
    with pytest.raises(TuningError) as caught:
        tune(lambda x: [math.nan, None, "1"][x], {"x": range(4)})
    for cause in ("returned nan", "not None", "not '1'", "{'x': 3}: IndexError"):
        assert cause in str(caught.value)


def test_losers_stop_early_and_near_ties_take_turns():
    clock, seconds = Clocked(), {"a": 100, "awful": 900, "poor": 130, "b": 102, "c": 112}
    result = tune(
        lambda k: clock.launch(k, seconds[k]), {"k": list(seconds)}, backend=clock, repeat=4
    )
    assert [(t.status, len(t.samples)) for t in result.trials] == [
        ("retimed", 8), ("pruned", 1), ("pruned", 3), ("retimed", 8), ("ok", 4),
    ]  # fmt: skip
    assert "".join(clock.log[-12:]) == "abba" * 3
    assert (result.best, result.cost) == ({"k": "a"}, 100)


def test_timing_again_undoes_a_lucky_first_measurement():
    clock, times = Clocked(), {"lucky": iter([99] * 4 + [104] * 9), "good": iter([100] * 13)}
    result = tune(
        lambda k: lambda: clock.spend(k, next(times[k])),
        {"k": list(times)},
        backend=clock,
        repeat=3,
    )
    assert result.best == {"k": "good"}


@pytest.mark.parametrize(("reference", "right"), [(None, [0]), ({"x": 2}, [2, 1])])
def test_results_are_checked_against_the_reference(reference, right):
    out = np.zeros(2)
    with pytest.warns(TuningWarning, match="gave other results"):
        result = tune(
            lambda x: (out.__iadd__(1 + (x > 0)), 1.0)[1],
            {"x": range(3)},
            restore=out,
            reference=reference,
        )
    assert [trial.config["x"] for trial in result.trials if trial.ok] == right
    assert not out.any()


def test_launches_that_work_in_place_on_the_objectives_own_arrays():
    def objective(step):
        a = np.zeros(3)
        return lambda: a.__iadd__(int(step))

    with pytest.warns(TuningWarning, match="1 of 3"):
        result = tune(objective, {"step": [1, 1.5, 2]})
    assert [trial.ok for trial in result.trials] == [True, True, False]


def test_a_checkers_finding_ends_the_search():
    clock = Clocked()
    clock.is_finding = lambda error: isinstance(error, IndexError)
    with pytest.raises(IndexError):
        tune(lambda x: clock.launch(x, 1, lambda: [0][x]), {"x": [0, 1]}, backend=clock)


def test_a_reference_that_fails_is_an_error():
    with pytest.raises(TuningError, match=r"the reference, \{'x': 1, 'y': 1\}, failed"):
        tune(bowl, GRID, 10, reference={"x": 1, "y": 1})


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_interrupted_search_resumes_with_nothing_measured_twice(strategy):
    calls, stop = [], [15]

    def objective(x, y):
        if len(calls) in stop:
            raise KeyboardInterrupt
        calls.append((x, y))
        return bowl(x, y)

    with pytest.raises(KeyboardInterrupt):
        tune(objective, GRID, 25, 0, strategy=strategy, name="bowl")
    stop.clear()
    result = tune(objective, GRID, 25, 0, strategy=strategy, name="bowl")
    assert len(calls) == len(set(calls)) == 25
    assert result.trials == tune(bowl, GRID, 25, 0, strategy=strategy).trials


@pytest.mark.parametrize("change", ["restore", "reference"])
def test_stored_trials_do_not_escape_a_new_check(change):
    out = np.zeros(2)

    def best(**options):
        def objective(x):
            out[:] = x
            return x

        return tune(objective, {"x": [2, 1]}, name="s", **options).best["x"]

    if change == "restore":
        assert best() == 1
    else:
        with pytest.warns(TuningWarning, match="other results"):
            assert best(restore=out, reference={"x": 1}) == 1
    with pytest.warns(TuningWarning, match="other results"):
        assert best(restore=out, reference={"x": 2}) == 2


def test_a_mistake_that_shows_late_leaves_no_worker():
    with pytest.raises(ValueError, match="non-negative"):
        tune(bowl, GRID, 5, seed=-1, isolate=True)
    left = multiprocessing.active_children()
    for child in left:  # Or the interpreter would wait for it at its end.
        child.kill()
    assert not left


def test_what_a_named_search_shares():
    def runs(budget=4, model="A", **options):
        clock = Clocked(model=model)
        space = {"shape": [(1, 2), (2, 1), (3, 1), (1, 3), (9, 9)]}
        result = tune(
            lambda shape: clock.launch(shape, sum(shape)),
            space,
            budget,
            strategy="exhaustive",
            name="s",
            backend=clock,
            **options,
        )
        assert result.best == {"shape": (1, 2)}
        return set(clock.log)

    assert [len(runs()), len(runs())] == [4, 0]
    assert runs(budget=5) == {(9, 9), (1, 2), (2, 1)}  # With the reference and its near-tie.
    assert [len(runs(model="B")), len(runs(key=64)), len(runs()), len(runs(version=2))] == [
        4,
        4,
        0,
        4,
    ]


def test_a_killed_search_resumes(tmp_path, store_folder):
    script = tmp_path / "search.py"
    source = f"""
        from nv_autotune import tune
        from tuning_objectives import logged
        print(tune(logged({str(tmp_path)!r}, dies_at=4), {{"x": range(8)}}, name="killed").best)
    """
    killed = start_script(script, source)
    killed.communicate()
    assert abs(killed.returncode) == tuning_objectives.KILL
    with next(store_folder.glob("*/*.jsonl")).open("a") as journal:
        journal.write('{"config": {"x": 4}, "stat')
    for _ in range(2):
        assert start_script(script).communicate() == ("{'x': 5}\n", "")
    assert [row[0] for row in tuning_objectives.read_log(tmp_path)] == list(range(8))


@pytest.mark.parametrize("isolate", [True, "spawn"])
def test_isolation_survives_crashes_and_hangs(isolate):
    with pytest.warns(TuningWarning) as caught:
        result = tune(
            tuning_objectives.treacherous,
            {"x": range(6)},
            isolate=isolate,
            timeout=2,
            restore=tuning_objectives.output,
        )
    assert {t.config["x"]: t.status for t in result.trials if not t.ok} == {
        1: "crashed",
        3: "timeout",
        4: "wrong",
    }
    assert ("status 9" if os.name == "nt" else "signal 9") in result.trials[1].error
    assert sum(warning.category is TuningWarning for warning in caught) == 3
    assert multiprocessing.active_children() == []


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned")
def test_an_isolated_closure():
    parent = os.getpid()
    result = tune(
        lambda f: f(os.getpid() == parent), {"f": [lambda x: x + 2, lambda x: x + 1]}, isolate=True
    )
    assert result.cost == 1
    with pytest.raises(TuningError, match="top level of a file"):
        tune(lambda x: parent, {"x": [1]}, isolate="spawn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget must be at least 1"),
        ({"strategy": "magic"}, "choose from bayesian, random, exhaustive"),
        ({"space": Space({"x": [1]}, [lambda x: x > 1])}, "the space is empty"),
        ({"reference": {"x": 99, "y": 0}}, "not in the space"),
        ({"executor": 4}, "Executor or a Dask client"),
        ({"timeout": -1}, "positive number of seconds"),
        ({"isolate": "spawn", "restore": [np.zeros(1)]}, "a function that returns them"),
        ({"space": {"f": [lambda: 1, lambda: 2]}, "name": "n"}, "tell the values of 'f' apart"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tune(**{"objective": bowl, "space": GRID} | options)
