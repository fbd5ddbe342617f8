"""A Gaussian process that predicts how good a configuration is from those measured so far.

Two configurations are the more alike the smaller a weighted sum of distances between their
values is. Each parameter offers several distances, and the weights are learnt from the
measurements: so the model finds out which parameters matter, and whether one acts by its size,
by its alignment, or value by value.
"""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# The weights expected before any measurement, by kind of distance. An ordered parameter's three
# add up to an unordered one's, and all are divided by the number of parameters. Their logarithms
# have a normal prior with this spread.
_BY_SIZE, _BY_ROUNDNESS, _BY_IDENTITY, _UNORDERED = 0.5, 0.6, 0.15, 1.25
_SPREAD = 0.7
_NOISE = 0.02
#: Gradient steps for each fit. Few suffice, since each goes on from the last fit's weights.
_STEPS, _STEP_SIZE, _LONGEST_STEP = 4, 0.15, 0.3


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
        round_sizes = np.array([value & (value - 1) == 0 for value in values], float)
        if np.ptp(round_sizes):
            traits.append(_Trait(axis, round_sizes, _BY_ROUNDNESS))
    return traits


class Surrogate:
    def __init__(self, domains: Sequence[Sequence[Any]]) -> None:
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
        )
        for steps_left in range(_STEPS, -1, -1):
            weights = np.exp(self._logs)
            alike = np.exp(-(weights[:-1] @ distances)).reshape(count, count)
            inverse = np.linalg.inv(alike + (weights[-1] + 1e-6) * np.eye(count))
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

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The expected score of each point, and its standard deviation."""
        distance = np.zeros((len(points), len(self._points)), np.float32)
        weighted = zip(self._traits, np.exp(self._logs), strict=False)
        for axis, group in itertools.groupby(weighted, lambda pair: pair[0].axis):
            values, which = np.unique(points[:, axis], return_inverse=True)
            table = sum(w * trait.distances(values, self._points[:, axis]) for trait, w in group)
            distance += np.asarray(table, np.float32)[which]
        alike = np.exp(-distance)
        explained = np.einsum("ij,ij->i", alike @ self._inverse, alike)
        spread = np.sqrt(self._variance * np.maximum(1 - explained, 1e-6))
        return self._mean + alike @ self._pull, spread
