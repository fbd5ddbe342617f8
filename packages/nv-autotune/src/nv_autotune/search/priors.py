"""Earlier searches, on other devices or sizes, as hints of where this one should look."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nv_autotune.search.space import Lattice, Point
from nv_autotune.search.surrogate import Surrogate, scores_of, thinned
from nv_autotune.trial import Trial

#: Each one slows every step of the search.
_MOST_PRIORS = 8
#: A search whose trials do not predict each other this well holds no knowledge to pass on.
_LEAST_COHERENCE = 0.1
#: The model's weights fit some noise too: about as much as this many trials hold.
_BY_CHANCE = 10
#: With fewer trials, coherence cannot be judged.
_FEWEST_JUDGED = 25
_FITS = 10


class Hint:
    """What one earlier search found, spread over the space by a model."""

    def __init__(self, lattice: Lattice, points: np.ndarray, costs: np.ndarray) -> None:
        order = np.argsort(costs, kind="stable")
        points, costs = points[order], costs[order]
        usable = points[np.isfinite(costs) & lattice.contains(points)]
        #: Its best configurations that this space has, the very best first.
        self.leaders: list[Point] = [tuple(point) for point in usable[:3].tolist()]
        self.model = Surrogate(lattice.domains)
        kept, scores = thinned(len(points), np.random.default_rng(0)), scores_of(costs)
        for _ in range(_FITS):
            self.model.fit(points[kept], scores[kept])
        by_chance = max(_LEAST_COHERENCE, _BY_CHANCE / len(points))
        self.is_coherent = len(points) < _FEWEST_JUDGED or self.model.coherence > by_chance


def trials_of(prior: Any) -> list[Sequence[Trial]]:
    """What ``prior=`` was given, as the trials of each earlier search."""
    given = list(prior) if isinstance(prior, Iterable) else [prior]
    if given and all(isinstance(item, Trial) for item in given):
        return [given]
    searches = [getattr(item, "trials", item) for item in given]
    for trials in searches:
        if not isinstance(trials, list | tuple) or not all(isinstance(t, Trial) for t in trials):
            raise TypeError(f"prior= takes results of tune, or their trials, not {trials!r}")
    return searches


def hints_from(searches: Iterable[Sequence[Trial]], lattice: Lattice) -> list[Hint]:
    """Trials with a value that the space lacks are passed over."""
    hints = []
    for trials in searches:
        placed = {lattice.place(trial.config): trial.cost for trial in trials}
        placed.pop(None, None)
        costs = np.array(list(placed.values()), float)
        if np.isfinite(costs).any():
            hint = Hint(lattice, np.array(list(placed)), costs)
            hints += [hint] if hint.is_coherent else []
        if len(hints) == _MOST_PRIORS:
            break
    return hints
