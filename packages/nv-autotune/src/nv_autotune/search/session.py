"""One search under way: asks the strategy, feeds the runner, and records each trial."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

from nv_autotune.backends.protocol import Identity
from nv_autotune.errors import nothing_ran, warn
from nv_autotune.measuring.statistics import NEAR_TIE, KernelStatistics
from nv_autotune.progress import Progress
from nv_autotune.search.evaluation import Job, Reply, Request
from nv_autotune.search.runners import Local, Pool
from nv_autotune.search.space import Point
from nv_autotune.search.strategies import Strategy
from nv_autotune.store.folder import Store
from nv_autotune.store.records import Record
from nv_autotune.trial import Trial, cheapest

_MOST_NEAR_TIES = 5
#: Raising is how an objective rejects a configuration; these outcomes deserve a warning.
_REPORTED = {"wrong": "gave other results", "crashed": "crashed", "timeout": "hung"}


@dataclass(frozen=True)
class Result:
    """The cheapest configuration of a search, its cost, and all that were tried, in order."""

    best: dict[str, Any]
    cost: float
    trials: list[Trial] = field(repr=False)
    device: Identity


class Search:
    def __init__(
        self,
        job: Job,
        strategy: Strategy,
        runner: Local | Pool,
        record: Record,
        store: Store | None,
    ) -> None:
        self._job, self._strategy, self._runner = job, strategy, runner
        self._record, self._store = record, store
        self._trials: dict[Point, Trial] = {}
        self._leader: Trial | None = None
        self._reference: Point | None = None
        self._settled = False

    def resume(self, former_code: str, first: Point | None) -> None:
        """Takes over the stored trials, unless their reference was another than `first`."""
        if self._store is None:
            return
        stored = self._store.load(self._record, former_code)
        if stored is None or self._had_other_reference(stored.trials, first):
            self._store.save(self._record)
            return
        for trial in stored.trials:
            if (point := self._strategy.lattice.point(trial.config)) is not None:
                self._strategy.replay()
                self._note(point, trial)
                self._settled |= trial.status == "retimed"

    def explore(self, budget: int, first: Point | None) -> None:
        """Tries configurations until `budget` have been, starting with the reference `first`."""
        taken = self._strategy.costs
        if first is not None and self._job.tolerance:
            self._reference = first
        with Progress(f"tuning {self._record.name}", budget, len(taken)) as progress:
            while len(self._trials) < budget:
                # Until one has run, there is no reference to check the others against.
                room = self._runner.capacity if self._leader else 1
                while len(taken) < min(budget, len(self._trials) + room):
                    point = self._strategy.propose() if first is None or first in taken else first
                    taken[point] = math.nan
                    best = KernelStatistics(self._leader.samples) if self._leader else None
                    self._runner.submit(Request((point,), self._reference, best))
                self._receive(*self._runner.next_reply())
                self._settled = False
                progress.advance(f"best {self._leader.cost:.4g}" if self._leader else "")

    def settle_near_ties(self) -> None:
        if self._settled or self._leader is None:
            return
        limit = self._leader.cost * NEAR_TIE
        near = [
            p for p, t in self._trials.items() if t.ok and t.samples and min(t.samples) <= limit
        ]
        points = tuple(sorted(near, key=lambda p: self._trials[p].cost)[:_MOST_NEAR_TIES])
        if len(points) > 1:
            self._runner.submit(Request(points, self._reference))
            self._receive(*self._runner.next_reply())

    def close(self) -> None:
        for request, reply in self._runner.close():
            self._receive(request, reply)

    def result(self) -> Result:
        trials = list(self._trials.values())
        best = cheapest(trials)
        if best is None:
            raise nothing_ran(self._record.name, ((t.config, t.error) for t in trials))
        for status, what in _REPORTED.items():
            if dropped := [trial for trial in trials if trial.status == status]:
                warn(
                    f"{len(dropped)} of {len(trials)} configurations of {self._record.name!r} "
                    f"{what}, such as {dropped[0].config}: {dropped[0].error}"
                )
        return Result(dict(best.config), best.cost, trials, self._runner.device)

    def _had_other_reference(self, trials: list[Trial], first: Point | None) -> bool:
        compared = self._job.tolerance and (self._job.has_arrays or any(t.samples for t in trials))
        if first is None or not (compared and trials):
            return False
        return self._strategy.lattice.point(trials[0].config) != first

    def _receive(self, request: Request, reply: Reply) -> None:
        for point, trial in zip(request.points, reply.trials, strict=False):
            self._note(point, trial)
            if self._store:
                self._store.append(self._record, self._trials[point])

    def _note(self, point: Point, trial: Trial) -> None:
        trial = self._trials[point] = replace(trial, config=self._job.config(point))
        self._strategy.costs[point] = trial.cost
        self._leader = cheapest([self._leader, trial] if self._leader else [trial])
        has_results = self._job.has_arrays or trial.samples
        if self._reference is None and trial.ok and has_results and self._job.tolerance:
            self._reference = point
