"""Which configuration to try next."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nv_autotune.search.space import Lattice, Point

_LISTABLE = 1 << 18


class Strategy:
    """Proposes each point of a space at most once."""

    def __init__(self, lattice: Lattice, seed: int | None) -> None:
        self.lattice, self._rng = lattice, np.random.default_rng(seed)
        #: The cost of each point that was taken: infinite if it failed, NaN until it is known.
        self.costs: dict[Point, float] = {}
        self._order = self._points()

    def propose(self) -> Point:
        """A point that is not in `costs`. There must be one."""
        return next(point for point in self._order if point not in self.costs)

    def replay(self) -> None:
        """Stands in for a `propose` of an earlier run, so a resumed search keeps its course."""

    def _points(self) -> Iterator[Point]:
        raise NotImplementedError


class Exhaustive(Strategy):
    def _points(self) -> Iterator[Point]:
        return self.lattice.in_order()


class Random(Strategy):
    def _points(self) -> Iterator[Point]:
        if self.lattice.size <= _LISTABLE:
            for row in self._rng.permutation(self.lattice.everything()):
                yield tuple(row.tolist())
        while True:
            yield from map(tuple, self.lattice.sample(self._rng, 256).tolist())
