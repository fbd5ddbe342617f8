"""The default strategy: try next where a model of the costs expects the most improvement.

It goes from coarse to fine. Sizes with many values are at first kept to powers of two, which span
their range in few steps. When the best has stood for a while, some steps look elsewhere. Later,
steps take turns among the coarse grid, the whole space and the best point's surroundings, and the
last ones try its nearest neighbours.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nv_autotune.search.priors import Hint
from nv_autotune.search.space import Lattice, Point
from nv_autotune.search.strategies import Random
from nv_autotune.search.surrogate import MOST_FITTED, Surrogate, is_round, scores_of, thinned

#: The trials before there is a model, each the most unlike those before it among a few drawn.
_START, _START_WITH_HINTS, _DRAWN = 8, 4, 12
#: The model rates a sample of the space, and the points one or two changes from the best few.
_SAMPLE, _LEADERS, _SINGLES, _PAIRS = 400, 5, 200, 300
#: An improvement counts from this far above the best score, so that polishing the present
#: leader does not crowd out the search for a better region.
_MARGIN = 0.25
#: With this margin, the expected score alone decides.
_GREEDY = -2.0
#: The coarse part lasts for this many trials, and for no more than this share of the budget.
_COARSE, _COARSE_SHARE = 50, 0.92
#: A gain of less than this share does not end a plateau. After so many trials on one, other
#: settings of the switches are tried, and after so many more, the sizes between powers of two.
_PROGRESS, _TRY_SWITCHES, _TRY_FINE = 0.02, 5, 16
#: This share of the budget goes to the neighbours of the best point.
_LAST_LOOK = 0.08


class Bayesian(Random):
    def __init__(
        self, lattice: Lattice, seed: int | None, budget: int, hints: Sequence[Hint] = ()
    ) -> None:
        super().__init__(lattice, seed)
        self._budget, self._hints = budget, hints
        self._model = Surrogate(lattice.domains, [hint.model for hint in hints])
        self._sizes = np.array([len(domain) for domain in lattice.domains])
        #: For each parameter that has a coarse grid, which of its values are on it.
        self._grids = {a: g for a, d in enumerate(lattice.domains) if (g := _grid(d)) is not None}
        self._near: dict[Point, np.ndarray] = {}

    def propose(self) -> Point:
        costs = np.array(list(self.costs.values()))
        start = _START_WITH_HINTS if self._hints else _START
        leaders = (hint.leaders[0] for hint in self._hints[:start] if hint.leaders)
        if promised := next((point for point in leaders if point not in self.costs), None):
            return promised
        if np.sum(~np.isnan(costs)) < start or len(set(costs[np.isfinite(costs)])) < 2:
            return self._opening() or super().propose()

        points, scores = np.array(list(self.costs)), scores_of(costs)
        order = np.argsort(-scores, kind="stable")
        points, scores = points[order], scores[order]
        fitted = thinned(len(points), self._rng)
        self._model.fit(points[fitted], scores[fitted])
        for pool, margin in self._pools(points, _plateau(costs, start)):
            if len(pool):
                promise = _expected_improvement(*self._model.predict(pool), scores[0] + margin)
                if found := self._first_new(pool[np.argsort(-promise, kind="stable")]):
                    return found
        return super().propose()

    def replay(self) -> None:
        if len(self.costs) < MOST_FITTED:
            self.propose()

    def _opening(self) -> Point | None:
        drawn = self._coarse_sample()[:_DRAWN]
        if self._hints:
            drawn = drawn if len(self.costs) >= _START_WITH_HINTS else self._most_promised()
        if self.costs:
            likeness = (self._model.likeness(drawn, np.array(list(self.costs))) ** 3).sum(axis=1)
            drawn = drawn[np.argsort(likeness, kind="stable")]
        return self._first_new(drawn)

    def _most_promised(self) -> np.ndarray:
        pool = self.lattice.sample(self._rng, _SAMPLE)
        return pool[np.argsort(-self._model.hinted(pool).sum(axis=1), kind="stable")[:_DRAWN]]

    def _pools(self, ranked: np.ndarray, plateau: int) -> Iterator[tuple[np.ndarray, float]]:
        """Where to look, and with what margin. The first pool that has a new point serves."""
        done, leaders = len(ranked), [tuple(point) for point in ranked[:_LEADERS].tolist()]
        if self._budget - done <= _LAST_LOOK * self._budget:
            near = self._neighbours(leaders[0])
            yield near[(near != ranked[0]).sum(axis=1) == 1], 0.0
        if plateau >= _TRY_SWITCHES and (plateau - _TRY_SWITCHES) % 2:
            # A switch often selects other code, which the model would write off on few trials.
            for leader in ranked[:3]:
                yield self._switched(leader), _MARGIN
        is_early = done < min(_COARSE, _COARSE_SHARE * self._budget)
        if not is_early and plateau % 3 == 0:
            # Timings are rough at close range, so the best may hide among mediocre neighbours.
            self._near.pop(leaders[0], None)  # Another draw of its pairs.
            near = self._neighbours(leaders[0])
            yield near[self._is_coarse(near)], _GREEDY
        leaders += [point for hint in self._hints for point in hint.leaders[:1]]
        near = np.concatenate([self._neighbours(leader) for leader in leaders])
        is_coarse = (plateau < _TRY_FINE or plateau % 2) if is_early else plateau % 3 == 2
        if self._grids and is_coarse and not self._model.is_hinted:
            yield np.concatenate([self._coarse_sample(), near[self._is_coarse(near)]]), _MARGIN
        yield np.concatenate([self.lattice.sample(self._rng, _SAMPLE), near]), _MARGIN

    def _first_new(self, points: np.ndarray) -> Point | None:
        found = (tuple(point.tolist()) for point in points)
        return next((point for point in found if point not in self.costs), None)

    def _is_coarse(self, points: np.ndarray) -> np.ndarray:
        inside = np.ones(len(points), bool)
        for axis, grid in self._grids.items():
            inside &= grid[points[:, axis]]
        return inside

    def _coarse_sample(self) -> np.ndarray:
        points = self.lattice.sample(self._rng, 2 * _SAMPLE if self._grids else _SAMPLE)
        for axis, grid in self._grids.items():
            off = ~grid[points[:, axis]]
            points[off, axis] = self._rng.choice(np.flatnonzero(grid), off.sum())
        return points[self.lattice.contains(points)][:_SAMPLE]

    def _switched(self, point: np.ndarray) -> np.ndarray:
        """Points that differ from `point` only in parameters with two values."""
        switches = np.flatnonzero(self._sizes == 2)
        near = np.tile(point, (24 if len(switches) else 0, 1))
        near[:, switches] = self._rng.integers(2, size=(len(near), len(switches)))
        return near[self.lattice.contains(near)]

    def _neighbours(self, center: Point) -> np.ndarray:
        """Those in the space of the points that differ in one value, and of some that do in two."""
        if center in self._near:
            return self._near[center]
        point = np.array(center)
        axes = np.repeat(np.arange(len(point)), self._sizes)
        values = np.concatenate([np.arange(size) for size in self._sizes])
        # Each parameter is as likely to change as another, however many values it has.
        odds = (values != point[axes]) / self._sizes[axes]
        for axis, grid in self._grids.items():
            odds[axes == axis] *= np.where(grid, len(grid) / grid.sum(), 1)
        first, second = self._rng.choice(len(axes), (2, _PAIRS), p=odds / odds.sum())
        singles = self._rng.permutation(len(axes))[:_SINGLES]
        near = np.tile(point, (len(singles) + _PAIRS, 1))
        for changes in (np.r_[singles, first], np.r_[singles, second]):
            near[np.arange(len(near)), axes[changes]] = values[changes]
        self._near[center] = np.unique(near[self.lattice.contains(near)], axis=0)
        return self._near[center]


def _grid(values: Sequence[Any]) -> np.ndarray | None:
    """Which values are powers of two, if they are sizes such as a workgroup's and have others."""
    if not all(isinstance(value, numbers.Integral) for value in values) or max(values) < 32:
        return None
    grid = np.array([is_round(value) for value in values])
    return grid if 3 <= grid.sum() < len(grid) else None


def _plateau(costs: np.ndarray, start: int) -> int:
    """How many trials ago the best cost last fell by a share that matters."""
    best = np.minimum.accumulate(np.nan_to_num(costs, nan=np.inf, posinf=np.inf))
    with np.errstate(invalid="ignore"):
        fell = best[:-1] - best[1:] > _PROGRESS * np.abs(best[1:])
    return len(costs) - max(start, 2 + np.flatnonzero(fell).max(initial=-1))


def _expected_improvement(mean: np.ndarray, spread: np.ndarray, best: float) -> np.ndarray:
    z = (mean - best) / spread
    below = np.array([*map(math.erfc, (-z / math.sqrt(2)).tolist())]) / 2
    return spread * (z * below + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
