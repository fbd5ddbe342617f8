"""A Gaussian process that predicts how good a configuration is from those measured so far.

Two configurations are the more alike the smaller a weighted sum of distances between their
values is. Each parameter offers several distances, and the weights are learnt from the
measurements: so the model finds out which parameters matter, and whether one acts by its size,
by its alignment, or value by value.

The models of earlier searches enter as trends. How much of each holds here is learnt as well.
"""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

# The weights expected before any measurement, by kind of distance. All are divided by the number
# of parameters. Their logarithms have a normal prior with this spread.
_BY_SIZE, _BY_ROUNDNESS, _BY_IDENTITY, _UNORDERED = 2.0, 0.7, 0.25, 1.6
_SPREAD = 0.7
_NOISE = 0.005
#: Gradient steps for each fit. Few suffice, since each goes on from the last fit's weights.
_STEPS, _STEP_SIZE, _LONGEST_STEP = 2, 0.2, 0.4
#: What the weights of all trends are expected to add up to, and how far each may be from its share.
_TREND, _TREND_SPREAD = 1.0, 0.5
#: The share of a score that goes by the cost's logarithm and not by its rank.
_BY_LOGARITHM = 0.6
#: A longer history is thinned to this, which bounds the time of a step.
MOST_FITTED = 160


@dataclass(frozen=True)
class _Trait:
    """One way in which the values of a parameter differ."""

    axis: int
    #: A number in [0, 1] for each value, or None if values are only equal or not.
    levels: np.ndarray | None
    #: The weight that is expected before any measurement.
    prior: float

    def distances(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        if self.levels is None:
            return these[:, None] != those
        return np.abs(self.levels[these][:, None] - self.levels[those])


def is_round(size: Any) -> bool:
    return size & (size - 1) == 0


def scores_of(costs: np.ndarray) -> np.ndarray:
    """Costs as scores of unit variance, the higher the better, whatever their unit.

    They blend the ranks, which no outlier disturbs, with the logarithms, which show a large gain.
    Points under way count as middling, which keeps parallel workers apart. Failures count as poor
    but not as the worst, since the best often lies just short of a limit.
    """
    middling, poor = np.quantile(costs[np.isfinite(costs)], [0.5, 0.65])
    costs = np.nan_to_num(costs, nan=middling, posinf=poor)
    ordered = np.sort(costs)
    ranks = (np.searchsorted(ordered, costs, "left") + np.searchsorted(ordered, costs, "right")) / 2
    scores = -np.array([*map(NormalDist().inv_cdf, (ranks / len(costs)).tolist())])
    if ordered[0] > 0:
        logarithms = np.log(np.minimum(costs, ordered[int(0.9 * len(costs))]))
        scores = (1 - _BY_LOGARITHM) * scores - _BY_LOGARITHM * _standard(logarithms)
    return _standard(scores)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-9)


def thinned(count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in a history that is sorted by cost: the best, and a sample of the rest."""
    if count <= MOST_FITTED:
        return np.arange(count)
    half = MOST_FITTED // 2
    return np.r_[:half, half + rng.choice(count - half, half, replace=False)]


def _traits(axis: int, values: Sequence[Any]) -> list[_Trait]:
    if len(values) < 2:
        return []
    if len(values) == 2:
        return [_Trait(axis, None, _UNORDERED)]
    if all(isinstance(value, tuple) for value in values) and len(set(map(len, values))) == 1:
        # Such as a workgroup's shape: each member is a parameter of its own.
        return [trait for part in zip(*values, strict=True) for trait in _ordered(axis, part)] + [
            _Trait(axis, None, _BY_IDENTITY)
        ]
    ordered = _ordered(axis, values)
    return [*ordered, _Trait(axis, None, _BY_IDENTITY if ordered else _UNORDERED)]


def _ordered(axis: int, values: Sequence[Any]) -> list[_Trait]:
    if not all(isinstance(value, numbers.Real) for value in values) or len(set(values)) < 2:
        return []
    ranks = np.unique(np.array(values, float), return_inverse=True)[1]
    traits = [_Trait(axis, ranks / ranks.max(), _BY_SIZE)]
    if all(isinstance(value, numbers.Integral) for value in values):
        # Hardware comes in powers of two, so sizes that are one often behave apart.
        round_sizes = np.array([is_round(value) for value in values], float)
        if np.ptp(round_sizes):
            traits.append(_Trait(axis, round_sizes, _BY_ROUNDNESS))
    return traits


class Surrogate:
    def __init__(self, domains: Sequence[Sequence[Any]], trends: Sequence[Surrogate] = ()) -> None:
        self._trends, self._sizes = trends, [len(values) for values in domains]
        #: Whether the measurements bear the trends out.
        self.is_hinted = bool(trends)
        self._traits = [t for axis, values in enumerate(domains) for t in _traits(axis, values)]
        varying = len({trait.axis for trait in self._traits})
        weights = [trait.prior / varying for trait in self._traits]
        #: Logarithms of each trait's weight, and last of the noise.
        self._prior = np.log([*weights, _NOISE])
        self._logs = self._prior.copy()

    def fit(self, points: np.ndarray, scores: np.ndarray) -> None:
        """Moves the weights toward the most probable ones, and conditions on the scores."""
        count = len(points)
        distances = np.array(
            [t.distances(points[:, t.axis], points[:, t.axis]).ravel() for t in self._traits], float
        ).reshape(-1, count * count)
        trends = self.hinted(points)
        scores = scores - trends.sum(axis=1) * self._share
        along_trends = _TREND_SPREAD**2 * self._share * trends @ trends.T
        for steps_left in range(_STEPS, -1, -1):
            weights = np.exp(self._logs)
            alike = np.exp(-(weights[:-1] @ distances)).reshape(count, count)
            inverse = np.linalg.inv(alike + along_trends + (weights[-1] + 1e-6) * np.eye(count))
            # The process's mean and variance have closed forms, given the weights.
            mean = inverse.sum(axis=0) @ scores / inverse.sum()
            pull = inverse @ (scores - mean)
            variance = max((scores - mean) @ pull / count, 1e-9)
            if steps_left:
                slope = (np.outer(pull, pull) / variance - inverse) / 2
                gradient = np.append(-(distances @ (slope * alike).ravel()), np.trace(slope))
                gradient = gradient * weights - (self._logs - self._prior) / _SPREAD**2
                self._logs += np.clip(gradient * _STEP_SIZE, -_LONGEST_STEP, _LONGEST_STEP)
        self._points, self._mean, self._variance = points, mean, variance
        self._inverse, self._pull = inverse.astype(np.float32), pull.astype(np.float32)
        self._scores, self._fitted_trends = scores, trends
        weight = _TREND + _TREND_SPREAD**2 * self._share * (pull @ trends).sum()
        self.is_hinted = bool(self._trends) and weight > _TREND / 2

    @property
    def _share(self) -> float:
        return _TREND / max(len(self._trends), 1)

    @property
    def coherence(self) -> float:
        """How well the other scores predict each score: the share of their variance explained."""
        errors = self._pull / np.diag(self._inverse)
        return float(1 - np.mean(errors**2) / max(self._scores.var(), 1e-9))

    def likeness(self, these: np.ndarray, those: np.ndarray) -> np.ndarray:
        """From 0 to 1, for each pair of points."""
        distance = np.zeros((len(these), len(those)), np.float32)
        weighted = zip(self._traits, np.exp(self._logs), strict=False)
        for axis, group in itertools.groupby(weighted, lambda pair: pair[0].axis):
            values, which = np.arange(self._sizes[axis]), these[:, axis]
            if len(values) > len(which):
                values, which = which, np.arange(len(which))
            table = sum(w * trait.distances(values, those[:, axis]) for trait, w in group)
            distance += np.asarray(table, np.float32)[which]
        return np.exp(-distance)

    def hinted(self, points: np.ndarray) -> np.ndarray:
        """For each point, the score that each trend expects."""
        columns = [t._mean + t.likeness(points, t._points) @ t._pull for t in self._trends]
        return np.array(columns, np.float32).reshape(len(columns), len(points)).T

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected score of each point, and its standard deviation."""
        alike, mean, unexplained = self.likeness(points, self._points), self._mean, 1.0
        if self._trends:
            trends, spread = self.hinted(points), _TREND_SPREAD**2 * self._share
            alike += spread * trends @ self._fitted_trends.T
            mean = mean + trends.sum(axis=1) * self._share
            unexplained += spread * (trends**2).sum(axis=1)
        unexplained -= np.einsum("ij,ij->i", alike @ self._inverse, alike)
        return mean + alike @ self._pull, np.sqrt(self._variance * np.maximum(unexplained, 1e-6))
