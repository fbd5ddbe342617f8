"""Where a search's trials run: here, in an isolated child, or on an executor's workers."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import queue
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from nv_autotune.backends.protocol import Backend, Identity, derives_from
from nv_autotune.errors import TuningError, summary, warn
from nv_autotune.search.evaluation import (
    Evaluator,
    Job,
    Reply,
    Request,
    exclusive,
    identify,
    serve,
)
from nv_autotune.search.isolation import Isolated
from nv_autotune.trial import Trial

#: How long requests may keep reaching only workers with another kind of device.
_PATIENCE_SECONDS = 60
#: A machine's name, and a device in it.
Seat: TypeAlias = tuple[str, Identity]


class Local:
    """Answers one request at a time, when its reply is asked for."""

    capacity = 1

    def __init__(self, evaluator: Evaluator | Isolated) -> None:
        self.device = evaluator.device
        self._evaluator = evaluator
        self._waiting: deque[Request] = deque()

    def submit(self, request: Request) -> None:
        self._waiting.append(request)

    def next_reply(self) -> tuple[Request, Reply]:
        request = self._waiting.popleft()
        return request, self._evaluator.answer(request)

    def close(self) -> list[tuple[Request, Reply]]:
        """Ends the work, and returns the replies that had arrived but were not asked for."""
        if isinstance(self._evaluator, Isolated):
            self._evaluator.close()
        return []


class Pool:
    """Runs on a `concurrent.futures.Executor`, whose workers cannot be chosen.

    A worker with another kind of device hands its request back, and it is submitted again.
    """

    def __init__(self, executor: Any, job: Job, device: str | None, start_method: str) -> None:
        self._executor, self._job, self._start_method = executor, job, start_method
        self._running: dict[Any, Request] = {}
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._fallback: Isolated | None = None
        self._seats = self._survey()
        self.device = _chosen(self._seats.values(), device)

    @property
    def capacity(self) -> int:
        """One request a device: more would wait there, having been chosen with less knowledge."""
        return max(1, len({_unit(seat) for seat in self._seats.values() if seat[1] == self.device}))

    def submit(self, request: Request) -> None:
        try:
            future = self._start(request)
        except concurrent.futures.BrokenExecutor as error:
            future = concurrent.futures.Future()
            future.set_exception(error)
        self._running[future] = request
        future.add_done_callback(lambda _: self._done.put(future))

    def next_reply(self) -> tuple[Request, Reply]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            future = self._done.get()
            request = self._running.pop(future)
            try:
                reply = future.result()
            except Exception as error:
                reply = self._after_loss(request, error)
            if reply.device == self.device:
                return request, reply
            if not self._running and time.monotonic() > deadline:
                raise TuningError(f"no worker with {self.device} is left")
            self.submit(request)

    def close(self) -> list[tuple[Request, Reply]]:
        arrived = []
        for future, request in self._running.items():
            if not future.done():
                future.cancel()
            elif not future.cancelled() and future.exception() is None:
                arrived.append((request, future.result()))
        if self._fallback:
            self._fallback.close()
        return [(request, reply) for request, reply in arrived if reply.device == self.device]

    def _start(self, request: Request) -> Any:
        return self._executor.submit(serve, self._job, request, self.device)

    def _survey(self) -> dict[Any, Seat]:
        """Where the workers are, as far as asking twice for each of them finds out."""
        workers = getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1
        asked = [self._executor.submit(_seat, self._job.backend, 0.02) for _ in range(2 * workers)]
        return dict(enumerate(future.result() for future in asked))

    def _after_loss(self, request: Request, error: Exception) -> Reply:
        """The reply to a request that ended in `error`."""
        if not isinstance(error, concurrent.futures.BrokenExecutor):
            raise error
        if self._fallback is None:
            warn(f"the executor is broken ({error}); the search goes on in an isolated process.")
            self._fallback = Isolated(self._job, self._start_method, None)
        if self._fallback.device != self.device:
            raise TuningError(f"the executor is broken, and {self.device} is not here") from error
        with exclusive(self.device):
            return self._fallback.answer(request)


class Cluster(Pool):
    """Runs on a Dask client, whose scheduler gives a lost worker's task to another."""

    def __init__(self, client: Any, job: Job, device: str | None, start_method: str) -> None:
        super().__init__(client, job, device, start_method)
        self._units: dict[Any, tuple[str, str]] = {}

    def _start(self, request: Request) -> Any:
        client = self._executor
        if (present := client.nthreads().keys()) != self._seats.keys():
            self._seats = {k: seat for k, seat in self._seats.items() if k in present}
            with contextlib.suppress(OSError):  # One of them has left again.
                self._seats = client.run(_seat, self._job.backend, on_error="ignore")
        self._units = {f: unit for f, unit in self._units.items() if f in self._running}
        seats = {k: _unit(seat) for k, seat in self._seats.items() if seat[1] == self.device}
        idle = next((unit for unit in seats.values() if unit not in self._units.values()), None)
        workers = [address for address, unit in seats.items() if idle in (None, unit)]
        wish = {"workers": workers, "allow_other_workers": True} if workers else {}
        future = client.submit(serve, self._job, request, self.device, pure=False, **wish)
        if idle:
            self._units[future] = idle
        return future

    def _survey(self) -> dict[Any, Seat]:
        self._executor.wait_for_workers(1)
        return self._executor.run(_seat, self._job.backend)

    def _after_loss(self, request: Request, error: Exception) -> Reply:
        if derives_from(type(error), "distributed", "KilledWorker"):
            # The scheduler gave up: several workers in turn died on this very request.
            lost = Trial({}, status="crashed", error=summary(error))
            return Reply(self.device, () if request.retime else (lost,))
        raise error


def runner_for(executor: Any, job: Job, device: str | None, start_method: str) -> Pool:
    if derives_from(type(executor), "distributed", "Client"):
        return Cluster(executor, job, device, start_method)
    if not callable(getattr(executor, "submit", None)):
        raise TypeError(
            f"executor= takes a concurrent.futures.Executor or a Dask client, not {executor!r}"
        )
    return Pool(executor, job, device, start_method)


def _seat(backend: Backend | Callable[[], Backend], linger: float = 0.0) -> Seat:
    time.sleep(linger)  # Leaves the next question to another worker.
    return socket.gethostname(), identify(backend)


def _unit(seat: Seat) -> tuple[str, str]:
    return seat[0], seat[1].unit


def _chosen(seats: Iterable[Seat], wanted: str | None) -> Identity:
    kinds = list(dict.fromkeys(device for _, device in seats))
    matching = [kind for kind in kinds if (wanted or "").lower() in str(kind).lower()]
    if len(matching) != 1:
        listed = "".join(f"\n  {kind}" for kind in kinds)
        raise TuningError(
            "a search is for one kind of device. Choose one with device=, which takes a part of "
            f"its name. The workers have:{listed}"
        )
    return matching[0]
