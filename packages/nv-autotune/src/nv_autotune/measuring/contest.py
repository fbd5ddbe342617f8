"""Running the launches that a generator yields: all of them to find the best, or just one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from nv_autotune.backends.host import HostBackend
from nv_autotune.errors import warn
from nv_autotune.measuring.arrays import Snapshot, Watch
from nv_autotune.measuring.bench import Bench, Stage, failed_trial
from nv_autotune.measuring.statistics import sample
from nv_autotune.progress import Progress
from nv_autotune.reading.fingerprint import Fingerprint, fingerprint
from nv_autotune.store.spelling import jsonable, spell
from nv_autotune.trial import Trial, candidate_config

Launch: TypeAlias = Callable[[], Any]
Candidates: TypeAlias = Iterable[tuple[Hashable, Launch]]


@dataclass(frozen=True)
class Outcome:
    """The candidate whose run the arrays now show, and what its launch returned."""

    name: Hashable
    returned: Any


def _while_waiting(generator: Candidates, launch: Launch) -> Any:
    """Holding `generator` keeps it at its yield. One that nothing holds is closed."""
    return launch()


@dataclass
class Contest:
    """One call's candidates.

    Each launch is called while the generator waits at its yield, so that a lambda sees the loop
    variables that it was made with.
    """

    name: str
    function: Callable[..., Candidates]
    #: Runs the generator anew.
    start: Callable[[], Candidates]
    bench: Bench
    arrays: dict[str, Any]
    trials: dict[Hashable, Trial] = field(default_factory=dict)
    last_error: Exception | None = None

    def names(self) -> set[Any]:
        """The candidates as the store has them. What the generator does to arrays is undone."""
        with self._undoing() as stage:
            stage.run(lambda: {jsonable(name) for name, _ in self._candidates()})
            return stage.returned

    def find(self, wanted: Any) -> tuple[Hashable, Launch] | None:
        candidates = self._candidates()
        for name, launch in candidates:
            if jsonable(name) == wanted:
                return name, functools.partial(_while_waiting, candidates, launch)
        return None

    def first_that_runs(self, preferred: Iterable[Any], or_any: bool) -> Outcome | None:
        """Runs the first of `preferred` that does not raise, or else the first of the others."""
        with self._undoing() as stage:
            for wanted in preferred:
                if outcome := self._attempt(stage, [wanted]):
                    return outcome
            while or_any:
                failures = len(self.trials)
                if outcome := self._attempt(stage, None):
                    return outcome
                or_any = len(self.trials) > failures
        return None

    def _attempt(self, stage: Stage, among: Collection[Any] | None) -> Outcome | None:
        stage.begin()
        for name, launch in self._candidates():
            if name not in self.trials and (among is None or jsonable(name) in among):
                try:
                    return Outcome(name, stage.finish(launch))
                except Exception as error:
                    self._drop(name, error)
                    break
        return None

    def fastest(
        self, repeat: int, ignore: Collection[str], outputs: Collection[str]
    ) -> Outcome | None:
        """Checks and times every candidate, and leaves the arrays as the winner does."""
        leader: tuple[Outcome, Snapshot] | None = None
        watch = self._watch()
        self.trials = {}
        with Progress(f"tuning {self.name}") as progress:
            for name, launch in self._with_new_memory_marked():
                # What the generator has made for this launch, such as a zeroed accumulator.
                own = watch.others(Fingerprint(self.function, [launch]).arrays)
                with self.bench.stage(self.arrays, ignore, own, outputs) as stage:
                    try:
                        self.trials[name] = trial = self._measure(
                            stage, name, launch, repeat, watch
                        )
                    except Exception as error:
                        self._drop(name, error)
                    else:
                        if leader is None or trial.cost < self.trials[leader[0].name].cost:
                            leader = None  # Frees the old copies before the new are made.
                            leader = Outcome(name, stage.returned), stage.outcome()
                del stage, own
                progress.advance(str(name))
        if leader is None:
            return None
        leader[1].restore()
        for array in watch.piled_up:
            warn(
                f"tuning {self.name!r} changed an array, {spell(array, strict=False)}, in each of "
                "its runs, and did not restore it since it is no argument. Name it in restore=."
            )
        return leader[0]

    def _measure(
        self, stage: Stage, name: Hashable, launch: Launch, repeat: int, watch: Watch
    ) -> Trial:
        with stage.marked(also=watch.reached):
            stage.run(launch)
        self.bench.check(stage)
        with watch.repeating():
            times, _ = sample(lambda: stage.time(launch), repeat)
        self.bench.check(stage)  # This run's results are the ones that the caller gets, if it wins.
        self.bench.adopt(repr(name), stage)
        return Trial(candidate_config(name), times.median, samples=times.samples)

    def _drop(self, name: Hashable, error: Exception) -> None:
        if self.bench.backend.is_finding(error):
            raise error
        self.trials[name], self.last_error = failed_trial(candidate_config(name), error), error

    def _undoing(self) -> AbstractContextManager[Stage]:
        """A stage for all arrays that the generator reaches."""
        if self.bench.backend.is_recording():  # Nothing runs yet, so there is nothing to undo.
            return Bench(HostBackend(), None).stage({})
        return self.bench.stage(self.arrays, own=self._watch().arrays)

    def _watch(self) -> Watch:
        return Watch(fingerprint(self.function).arrays, self.arrays.values(), self.bench.backend)

    def _with_new_memory_marked(self) -> Iterator[tuple[Hashable, Launch]]:
        """The candidates. The generator may itself allocate what a launch fills and returns."""
        candidates = self._candidates()
        while True:
            with self.bench.marking_new_memory():
                if (pair := next(candidates, None)) is None:
                    return
            yield pair

    def _candidates(self) -> Iterator[tuple[Hashable, Launch]]:
        seen = set()
        for item in self.start():
            if not (isinstance(item, tuple | list) and len(item) == 2 and callable(item[1])):
                raise TypeError(
                    f"{self.name!r} must yield (name, launch), where launch is a function "
                    f"without parameters, but yielded {item!r}"
                )
            if jsonable(item[0]) in seen:
                raise ValueError(f"{self.name!r} yields two candidates named {item[0]!r}")
            seen.add(jsonable(item[0]))
            yield item[0], item[1]
