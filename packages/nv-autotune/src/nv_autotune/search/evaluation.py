"""Measuring one configuration. This is the part of a search that runs in workers."""

from __future__ import annotations

import contextlib
import getpass
import math
import os
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from nv_autotune.backends.protocol import Backend, Identity
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import TuningError, summary
from nv_autotune.measuring.arrays import arrays_in
from nv_autotune.measuring.bench import Bench, Stage, failed_trial
from nv_autotune.measuring.statistics import KernelStatistics, interleaved, sample
from nv_autotune.search.space import Point
from nv_autotune.store.locking import locked
from nv_autotune.store.spelling import digest
from nv_autotune.trial import Trial

#: How clusters give each worker a device of its own. They matter where no back end can tell.
_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "NUMBA_VULKAN_DEVICE")


@dataclass(frozen=True)
class Job:
    """What is the same for all trials of a search."""

    objective: Callable[..., Any]
    parameters: dict[str, tuple[Any, ...]]
    backend: Backend | Callable[[], Backend]
    restore: Any
    outputs: Any
    tolerance: Tolerance | None
    repeat: int
    flush: bool
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def has_arrays(self) -> bool:
        return any(map(_is_given, (self.restore, self.outputs)))

    @property
    def holds_arrays(self) -> bool:
        """Whether arrays are given as they are, and not by a function that a worker could call."""
        return any(_is_given(a) and not callable(a) for a in (self.restore, self.outputs))

    def config(self, point: Point) -> dict[str, Any]:
        return {k: values[i] for (k, values), i in zip(self.parameters.items(), point, strict=True)}


def _is_given(arrays: Any) -> bool:
    return not isinstance(arrays, list | tuple | dict) or bool(arrays)


@dataclass(frozen=True)
class Request:
    """One configuration to measure, or several near-ties to time again side by side."""

    points: tuple[Point, ...]
    #: The one whose results are right, once one has run.
    reference: Point | None = None
    best: KernelStatistics | None = None

    @property
    def retime(self) -> bool:
        return len(self.points) != 1


@dataclass(frozen=True)
class Reply:
    device: Identity
    #: Empty if the worker has another kind of device than the search is for. Their `config` is
    #: left for the receiver to fill in, since its values may not survive the journey.
    trials: tuple[Trial, ...] = ()
    #: Whether the candidate left the device unusable to its process, as a bad access does CUDA.
    broken: bool = False


class Evaluator:
    """A job's state in one process: its device, its arrays and the reference's results."""

    #: Workers get the job anew with each request; each thread keeps the last one's state.
    _kept: ClassVar[threading.local] = threading.local()

    def __init__(self, job: Job) -> None:
        self._job = job
        self._bench = Bench(_opened(job.backend), job.tolerance, job.flush)
        self.device = identify(self._bench.backend)
        given = {"outputs": job.outputs, "restore": job.restore}
        self._arrays = arrays_in({k: a() if callable(a) else a for k, a in given.items()})
        marked = {id(a) for k, a in self._arrays.items() if k.startswith("outputs")}
        self._outputs = [k for k, array in self._arrays.items() if id(array) in marked]
        #: False once the objective has given a cost: it times itself, and must not be disturbed.
        self._gives_launches = True

    @classmethod
    def of(cls, job: Job) -> Evaluator:
        kept = getattr(cls._kept, "evaluator", None)
        if kept is None or kept._job.token != job.token:
            kept = cls._kept.evaluator = cls(job)
        return kept

    def answer(self, request: Request) -> Reply:
        trials: tuple[Trial, ...] = ()
        try:
            with self._bench.stage(self._arrays, outputs=self._outputs) as stage:
                if request.reference is not None and not self._bench.has_reference:
                    self._run_reference(stage, request.reference)
                if request.retime:
                    trials = self._retime(stage, request.points)
                else:
                    trials = (self._attempt(stage, request.points[0], request.best),)
        except Exception:
            if not trials:
                raise
            return Reply(self.device, trials, broken=True)
        return Reply(self.device, trials)

    def _attempt(self, stage: Stage, point: Point, best: KernelStatistics | None) -> Trial:
        try:
            return self._measure(stage, point, best)
        except (Exception, SystemExit) as error:
            return self._failed(error)

    def _failed(self, error: BaseException) -> Trial:
        if isinstance(error, Exception) and self._bench.backend.is_finding(error):
            raise error
        return failed_trial({}, error)

    def _start(self, stage: Stage, point: Point) -> Callable[[], Any] | float:
        """Runs once, untimed. Returns the launch, or the cost if the objective gave one."""
        marking = self._bench.marking_new_memory if self._gives_launches else contextlib.nullcontext
        with stage.marked(follow=False), marking():
            stage.run(lambda: self._job.objective(**self._job.config(point)))
            given, stage.returned = stage.returned, None
        self._gives_launches = callable(given)
        if not callable(given):
            if not stage.exact:
                stage.run(lambda: self._job.objective(**self._job.config(point)))
                stage.returned = None
            return _cost(given)
        with stage.marked():
            stage.run(given)
        return given

    def _measure(self, stage: Stage, point: Point, best: KernelStatistics | None) -> Trial:
        launch = self._start(stage, point)
        # First runs are compared, since later ones pile up in the arrays that the objective made.
        with self._bench.judging(str(self._job.config(point)), stage):
            if not callable(launch):
                return Trial({}, launch)
            times, pruned = sample(lambda: stage.time(launch), self._job.repeat, best=best)
        return Trial({}, times.median, "pruned" if pruned else "ok", None, times.samples)

    def _run_reference(self, stage: Stage, point: Point) -> None:
        config = self._job.config(point)
        try:
            launch = self._start(stage, point)
            if callable(launch) and not stage.exact:
                stage.run(launch)
        except Exception as error:
            raise TuningError(f"the reference, {config}, failed: {summary(error)}") from error
        self._bench.adopt(str(config), stage)

    def _retime(self, stage: Stage, points: tuple[Point, ...]) -> tuple[Trial, ...]:
        launches: dict[int, Any] = {}
        samples: list[list[float]] = [[] for _ in points]
        failures: dict[int, Trial] = {}
        for i in interleaved(len(points), 2 * self._job.repeat):
            if i in failures:
                continue
            try:
                if i not in launches:
                    launches[i] = self._start(stage, points[i])
                    self._bench.check(stage)
                samples[i].append(stage.time(launches[i]))
            except Exception as error:
                failures[i] = self._failed(error)
        return tuple(
            failures.get(i) or Trial({}, KernelStatistics(s).median, "retimed", None, tuple(s))
            for i, s in enumerate(samples)
        )


def _cost(given: Any) -> float:
    if isinstance(given, str | bytes) or not hasattr(given, "__float__"):
        raise TypeError(f"the objective must return a cost or a launch, not {given!r}")
    if not math.isfinite(cost := float(given)):
        raise ValueError(f"the objective returned {cost}")
    return cost


def serve(job: Job, request: Request, wanted: Identity) -> Reply:
    """What an executor's worker runs."""
    evaluator = Evaluator.of(job)
    if evaluator.device != wanted:
        return Reply(evaluator.device)
    with exclusive(evaluator.device):
        return evaluator.answer(request)


def identify(backend: Backend | Callable[[], Backend]) -> Identity:
    device = _opened(backend).identity()
    visible = ",".join(os.environ.get(name, "") for name in _DEVICE_VARIABLES)
    return replace(device, unit=device.unit or visible)


def _opened(backend: Backend | Callable[[], Backend]) -> Backend:
    opened = backend if isinstance(backend, Backend) else backend()
    if not isinstance(opened, Backend):
        raise TypeError(f"backend= must give a Backend, not {opened!r}")
    return opened


@contextlib.contextmanager
def exclusive(device: Identity) -> Iterator[None]:
    """Keeps this user's other workers on this machine off the device."""
    user = str(os.getuid()) if hasattr(os, "getuid") else getpass.getuser()
    name = digest(user, socket.gethostname(), device.name, device.unit)
    with locked(Path(tempfile.gettempdir(), f"nv-autotune-{name}.lock")):
        yield
