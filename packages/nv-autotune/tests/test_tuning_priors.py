"""Searches that learn from earlier ones, leave a plateau, and end beside their best point."""

import dataclasses

import numpy as np
import pytest

from nv_autotune import Space, TuningWarning, tune
from tuning_fakes import Clocked

pytestmark = pytest.mark.filterwarnings("error::nv_autotune.TuningWarning")
SPACE = Space({name: range(9) for name in "abcd"}, [lambda a, b: a + b < 14])


def bowl(*center, scale=1):
    return lambda **at: (
        scale * (1 + sum(abs(x - y) for x, y in zip(at.values(), center, strict=True)))
    )


@pytest.fixture(scope="module")
def earlier():
    return tune(bowl(1, 7, 2, 6, scale=1e-3), SPACE, 40, 0)


def test_a_prior_guides_and_every_cost_is_measured(earlier):
    objective = bowl(1, 7, 3, 6)
    guided, alone = (
        [tune(objective, SPACE, 10, seed, prior=prior) for seed in range(3)]
        for prior in ([earlier], ())
    )
    assert max(result.cost for result in guided) <= 2 < np.median([r.cost for r in alone])
    assert all(t.cost == objective(**t.config) for result in guided for t in result.trials)


def test_a_prior_of_noise_changes_nothing(earlier):
    costs = np.random.default_rng(0).permutation([trial.cost for trial in earlier.trials])
    noise = [dataclasses.replace(t, cost=c) for t, c in zip(earlier.trials, costs, strict=True)]
    with_noise, without = (tune(bowl(4, 4, 4, 4), SPACE, 15, 1, prior=p) for p in (noise, None))
    assert with_noise.trials == without.trials


def test_a_prior_that_points_the_wrong_way_is_overcome(earlier):
    assert (
        np.median([tune(bowl(7, 1, 7, 1), SPACE, 40, s, prior=earlier).cost for s in range(3)]) <= 2
    )


def test_a_prior_from_another_space(earlier):
    narrower = Space({name: range(1, 8) for name in "abcd"}, [lambda b: b < 7])
    assert all(
        t.config in narrower for t in tune(bowl(2, 6, 2, 6), narrower, 9, prior=earlier).trials
    )
    with pytest.warns(TuningWarning, match="prior= .* is unused"):
        tune(lambda x: x, {"x": range(9)}, 3, prior=earlier)
    with pytest.raises(TypeError, match="prior= takes results of tune"):
        tune(lambda x: x, {"x": range(9)}, 3, prior=[{"x": 1}])


def test_a_named_search_finds_those_of_other_devices_and_keys():
    def first_trial(budget=1, **options):
        result = tune(bowl(1, 7, 2, 6), SPACE, budget, 0, **{"name": "bowl"} | options)
        return result.best

    best = first_trial(30, backend=Clocked(model="Model B"))
    assert first_trial(backend=Clocked()) == first_trial(key=2) == best
    assert first_trial(key=3, prior=()) == first_trial(name="other") != best


def test_it_ends_beside_its_best_point():
    trials = tune(bowl(4, 4, 4, 4), SPACE, 25, 0).trials
    for count in (23, 24):
        best = min(trials[:count], key=lambda trial: trial.cost).config
        assert sum(best[name] != value for name, value in trials[count].config.items()) == 1


def test_it_leaves_a_plateau_for_a_switch_that_is_poor_nearly_everywhere():
    def cost(fused, **sizes):
        off = sum(abs(size - 5) for size in sizes.values())
        return (0.5 if off <= 1 else 50) if fused else 1 + off

    space = {name: range(9) for name in "abc"} | {"fused": [False, True]}
    assert [tune(cost, space, 50, seed).cost for seed in range(3)] == [0.5] * 3
