"""What became of one candidate, in every interface and in the store."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["ok", "pruned", "retimed", "wrong", "failed", "crashed", "timeout"]


@dataclass(frozen=True)
class Trial:
    """One configuration and its cost, which is infinite if it cannot be used.

    A trial that has a cost is "ok", "pruned" (stopped early as a clear loser) or "retimed"
    (timed again beside its near-ties). One without is "wrong" (its results differ from the
    reference's), "failed" (it raised), "crashed" or "timeout", and `error` says more.
    """

    config: dict[str, Any]
    cost: float = math.inf
    status: Status = "ok"
    error: str | None = None
    #: The seconds of each timed run; empty if the objective gave the cost itself.
    samples: tuple[float, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether it has a cost."""
        return math.isfinite(self.cost)


def cheapest(trials: Iterable[Trial]) -> Trial | None:
    return min((trial for trial in trials if trial.ok), key=lambda t: t.cost, default=None)
