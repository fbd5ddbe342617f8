"""Run times, and how many of them a candidate deserves."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

#: A candidate is a clear loser if its fastest run takes this many times the best median. One
#: run must miss by more than several, since it alone may have been disturbed.
_CLEARLY_BEHIND = (3.0, 1.5, 1.25)
#: A candidate is a near-tie if its fastest run is within this factor of the best median.
NEAR_TIE = 1.05


@dataclass(frozen=True, init=False)
class KernelStatistics:
    """The seconds that each run of one kernel took. Adding two pools their runs."""

    samples: tuple[float, ...]

    def __init__(self, samples: Iterable[float] = ()) -> None:
        object.__setattr__(self, "samples", tuple(map(float, samples)))

    def __add__(self, other: KernelStatistics) -> KernelStatistics:
        return KernelStatistics(self.samples + other.samples)

    @property
    def nruns(self) -> int:
        return len(self.samples)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.samples)

    @property
    def min(self) -> float:
        return min(self.samples)

    @property
    def max(self) -> float:
        return max(self.samples)

    def clearly_behind(self, best: KernelStatistics | None) -> bool:
        """Whether more runs are not worth their time."""
        if best is None or not best.nruns or not self.nruns:
            return False
        return self.min > best.median * _CLEARLY_BEHIND[min(self.nruns, len(_CLEARLY_BEHIND)) - 1]


def sample(
    run: Callable[[], float],
    runs: int,
    old: KernelStatistics | None = None,
    best: KernelStatistics | None = None,
) -> tuple[KernelStatistics, bool]:
    """Calls `run` until there are `runs` samples, `old` counted in, or they trail `best` clearly.

    Also returns whether it stopped early.
    """
    found = old or KernelStatistics()
    while found.nruns < runs:
        if found.clearly_behind(best):
            return found, True
        found += KernelStatistics([run()])
    return found, False


def interleaved(count: int, rounds: int) -> Sequence[int]:
    """The order in which `count` rivals take turns, so that drifting clocks favour none."""
    forward = range(count)
    return [i for turn in range(rounds) for i in (reversed(forward) if turn % 2 else forward)]
