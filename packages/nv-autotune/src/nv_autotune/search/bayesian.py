"""The default strategy: try next where a model of the costs expects the most improvement."""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from nv_autotune.search.space import Lattice, Point
from nv_autotune.search.strategies import Random
from nv_autotune.search.surrogate import Surrogate

_RANDOM_START = 8
#: The model rates a sample of the space, and the points one or two changes from the best few.
_SAMPLE, _LEADERS, _NEAR_EACH = 500, 6, 200
#: A longer history is thinned to this, which bounds the time of a step.
_MOST_FITTED = 160
#: An improvement counts from this far above the best score, so that polishing the present
#: leader does not crowd out the search for a better region.
_MARGIN = 0.4


class Bayesian(Random):
    def __init__(self, lattice: Lattice, seed: int | None) -> None:
        super().__init__(lattice, seed)
        self._model = Surrogate(lattice.domains)
        self._sizes = np.array([len(domain) for domain in lattice.domains])

    def propose(self) -> Point:
        costs = np.array(list(self.costs.values()))
        measured = costs[np.isfinite(costs)]
        if np.sum(~np.isnan(costs)) < _RANDOM_START or len(set(measured)) < 2:
            return super().propose()
        # Points under way count as middling, which keeps parallel workers apart. Failures count
        # as poor but not as the worst, since the best often lies just short of a limit.
        middling, poor = np.quantile(measured, [0.5, 0.75])
        costs = np.nan_to_num(costs, nan=middling, posinf=poor)
        order = np.argsort(costs, kind="stable")
        points, scores = np.array(list(self.costs))[order], _scores(costs[order])
        fitted = self._thinned(len(points))
        self._model.fit(points[fitted], scores[fitted])

        near = [self._neighbours(leader) for leader in points[:_LEADERS]]
        pool = np.concatenate([self.lattice.sample(self._rng, _SAMPLE), *near])
        promise = _expected_improvement(*self._model.predict(pool), scores[0] + _MARGIN)
        ranked = (tuple(pool[i].tolist()) for i in np.argsort(-promise, kind="stable"))
        return (
            next((point for point in ranked if point not in self.costs), None) or super().propose()
        )

    def replay(self) -> None:
        if len(self.costs) < _MOST_FITTED:
            self.propose()

    def _thinned(self, count: int) -> np.ndarray:
        """Positions in a history that is sorted by cost: the best, and a sample of the rest."""
        if count <= _MOST_FITTED:
            return np.arange(count)
        half = _MOST_FITTED // 2
        return np.r_[:half, half + self._rng.choice(count - half, half, replace=False)]

    def _neighbours(self, point: np.ndarray) -> np.ndarray:
        """Those in the space of the points that differ in one value, and of some that do in two."""
        axes = np.repeat(np.arange(len(point)), self._sizes)
        values = np.concatenate([np.arange(size) for size in self._sizes])
        singles = self._rng.permutation(len(axes))[:_NEAR_EACH]
        # Each parameter is as likely to change as another, however many values it has.
        changed = self._rng.choice(np.flatnonzero(self._sizes > 1), (2, _NEAR_EACH))
        near = np.tile(point, (len(singles) + _NEAR_EACH, 1))
        near[np.arange(len(singles)), axes[singles]] = values[singles]
        for axis in changed:
            shifted = point[axis] + self._rng.integers(1, self._sizes[axis])
            near[np.arange(len(singles), len(near)), axis] = shifted % self._sizes[axis]
        return near[self.lattice.contains(near)]


def _scores(costs: np.ndarray) -> np.ndarray:
    """Sorted costs as normal scores of their ranks, so that neither unit nor outliers matter."""
    ranks = (np.searchsorted(costs, costs, "left") + np.searchsorted(costs, costs, "right")) / 2
    return -np.array([*map(NormalDist().inv_cdf, (ranks / len(costs)).tolist())])


def _expected_improvement(mean: np.ndarray, spread: np.ndarray, best: float) -> np.ndarray:
    z = (mean - best) / spread
    below = np.array([*map(math.erfc, (-z / math.sqrt(2)).tolist())]) / 2
    return spread * (z * below + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
