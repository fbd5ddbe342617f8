"""Runs candidates so that each starts from the same state and must match the reference."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from nv_autotune.backends.protocol import Backend
from nv_autotune.backends.registry import owner_of
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import summary
from nv_autotune.measuring.arrays import Snapshot, results_in
from nv_autotune.trial import Trial


class WrongResult(Exception):
    """A candidate's results differ from the reference's."""


def failed_trial(config: dict[str, Any], error: BaseException) -> Trial:
    if isinstance(error, WrongResult):
        return Trial(config, status="wrong", error=str(error))
    return Trial(config, status="failed", error=summary(error))


class Bench:
    """The settings of one tuning, and the results of its reference once there is one.

    With no `tolerance`, results are not compared.
    """

    def __init__(self, backend: Backend, tolerance: Tolerance | None, flush: bool = False) -> None:
        self.backend, self.tolerance, self.flush = backend, tolerance, flush
        self._reference: tuple[str, Snapshot, Snapshot] | None = None

    @property
    def has_reference(self) -> bool:
        return self._reference is not None

    @contextlib.contextmanager
    def stage(
        self, arrays: Mapping[str, Any], ignore: Collection[str] = (), own: Mapping[str, Any] = {}
    ) -> Iterator[Stage]:
        """Lends `arrays` to a candidate, and puts back what they held however it ends.

        `ignore` names those that are restored but not compared. The candidate's `own` arrays
        are restored too, and compared only if it returns them.
        """
        stage = Stage(self, arrays, ignore, own)
        try:
            yield stage
        finally:
            stage.reset()

    def adopt(self, name: str, stage: Stage) -> None:
        """Makes the results on `stage` the reference, if there is none yet."""
        if self._reference is None and self.tolerance is not None:
            arguments = Snapshot(stage.compared, self.backend)
            self._reference = name, arguments, Snapshot(stage.results(), self.backend)

    def check(self, stage: Stage) -> None:
        """Raises `WrongResult` if the results on `stage` differ from the reference's."""
        if self._reference is None or self.tolerance is None:
            return
        name, arguments, returned = self._reference
        results = stage.results()
        # A kernel launch returns nothing where a library call may return its output.
        if results and returned.copies and results.keys() != returned.copies.keys():
            raise WrongResult(f"it returns other values than the reference, {name}")
        for found, expected in ((stage.compared, arguments), (results, returned)):
            for label, copy in expected.copies.items():
                if label in found and (how := copy.difference(found[label], self.tolerance)):
                    raise WrongResult(f"{label} {how} (the reference is {name})")


class Stage:
    """Some arrays and their state at the start, from which every run begins."""

    def __init__(
        self,
        bench: Bench,
        arrays: Mapping[str, Any],
        ignore: Collection[str],
        own: Mapping[str, Any],
    ) -> None:
        self._bench, self._backend = bench, bench.backend
        self._ignored = {id(arrays[label]) for label in ignore if label in arrays}
        self._arrays = {
            label: array
            for label, array in arrays.items()
            if owner_of(array, self._backend).writable(array)
        }
        self.compared = {k: a for k, a in self._arrays.items() if id(a) not in self._ignored}
        self._restored = {**self._arrays, **own}
        self._start = Snapshot(self._restored, self._backend)
        self._touched = False
        #: What the last run returned.
        self.returned: Any = None

    def run(self, launch: Callable[[], Any]) -> None:
        self.begin()
        self.returned = launch()
        self._start.wait()

    def finish(self, launch: Callable[[], Any]) -> Any:
        """Runs after `begin`. If that goes well, the arrays keep what it leaves."""
        returned = launch()
        self._start.wait()
        self._touched = False
        return returned

    def time(self, launch: Callable[[], Any]) -> float:
        """Runs once, and returns the seconds by the device's timer."""

        def keeping_result() -> Any:
            self.returned = launch()
            return self.returned

        self.begin()
        if self._bench.flush:
            self._backend.flush_cache()
            self._backend.wait()
        seconds = self._backend.time(keeping_result)
        self._start.wait()
        return seconds

    def results(self) -> dict[str, Any]:
        """What the last run returned, apart from the arrays on the stage."""
        staged = self._ignored | {id(array) for array in self._arrays.values()}
        return {k: a for k, a in results_in(self.returned).items() if id(a) not in staged}

    def outcome(self) -> Snapshot:
        """All that the last run left behind."""
        return Snapshot(self._restored | self.results(), self._backend)

    def reset(self, force: bool = False) -> None:
        if self._touched or force:
            # A candidate that raised may have work in flight, whose errors are its own too.
            with contextlib.suppress(Exception):
                self._start.wait()
            self._start.restore()
            self._touched = False

    def begin(self) -> None:
        """Puts the arrays as they were at the start, for something that may change them."""
        self.reset()
        self._touched, self.returned = True, None
