"""The threads of a simulated launch. One runs at a time, until it ends or must wait for others.

A thread that waits keeps its Python stack, so the next one needs a thread of the operating system
to itself. A kernel in which none waits runs wholly on the caller's.
"""

from __future__ import annotations

import collections
import contextvars
import ctypes
import itertools
import math
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from numba_vulkan.base.faults import DEADLOCK
from numba_vulkan.frontend.target.bundles import WARP
from numba_vulkan.launch.grid import Triple


@dataclass(frozen=True)
class Meeting:
    """What a thread waits for. A "pause" waits for nobody, and only lets others run."""

    scope: Literal["subgroup", "warp", "group", "grid", "pause"]
    #: What this thread shows the others.
    value: Any = None
    #: For a subgroup or a warp, its width; and for a warp, the lanes that must come.
    width: int = WARP
    mask: int = -1
    #: How far the thread has come. The lanes of a subgroup meet only if they agree in it.
    position: tuple[int, ...] = ()


@dataclass(eq=False)
class Group:
    id: Triple
    #: Those that have not ended.
    threads: list[Thread] = field(default_factory=list)
    shared: dict[object, Any] = field(default_factory=dict)


class _Abandoned(BaseException):
    """Unwinds a thread that was waiting when another one failed."""


class Thread:
    def __init__(self, schedule: Schedule, group: Group, id: Triple, rank: int) -> None:
        self.schedule, self.group, self.id, self.rank = schedule, group, id, rank
        self.meeting: Meeting | None = None
        #: The values of those that it last met, by their rank in the group.
        self.met: dict[int, Any] = {}
        #: How many atomic operations in a row have changed nothing.
        self.idle = 0
        #: None until it first waits.
        self.turn: threading.Semaphore | None = None

    def meet(self, meeting: Meeting) -> dict[int, Any]:
        self.meeting, self.turn = meeting, self.turn or threading.Semaphore(0)
        self.schedule.pass_on(self.turn)
        return self.met


_here = threading.local()


def current() -> Thread:
    return _here.thread  # type: ignore[no-any-return]


def _points(extents: Triple) -> Iterator[Triple]:
    return ((x, y, z) for z, y, x in itertools.product(*map(range, extents[::-1])))


class Schedule:
    """Runs `body` once in each thread of a grid."""

    def __init__(self, groups: Triple, local_size: Triple, body: Callable[[], None]) -> None:
        self.groups, self.local_size, self._body = groups, local_size, body
        self.size = math.prod(local_size)
        #: The first exception, and the thread that raised it.
        self.failure: tuple[BaseException, Thread] | None = None
        self._unstarted = _points(groups)
        self._started: list[Group] = []
        self._ready: collections.deque[Thread] = collections.deque()
        self._done = threading.Semaphore(0)
        self._running = threading.get_ident()

    def run(self) -> None:
        self._work(self._next())
        self._sleep(self._done)

    def pass_on(self, turn: threading.Semaphore) -> None:
        """Let others run, until the calling thread is given its `turn` again."""
        following = self._next()
        assert following is not None  # The caller has not ended.
        if following.turn is not None:
            following.turn.release()
        else:
            context, trace = contextvars.copy_context(), sys.gettrace()
            arguments = self._work_traced, following, trace
            threading.Thread(target=context.run, args=arguments, daemon=True).start()
        self._sleep(turn)
        if self.failure:
            raise _Abandoned

    def _sleep(self, turn: threading.Semaphore) -> None:
        while True:
            try:
                turn.acquire()
                break
            except KeyboardInterrupt:  # Only the main thread gets it, but it is for whoever runs.
                ident, kind = ctypes.c_ulong(self._running), ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, kind)
        self._running = threading.get_ident()

    def _work_traced(self, thread: Thread, trace: Any) -> None:
        self._running = threading.get_ident()
        sys.settrace(trace)  # A debugger's breakpoints then hold here too.
        self._work(thread)

    def _work(self, thread: Thread | None) -> None:
        """Run new threads, until the turn goes to one that has a stack of its own."""
        while thread is not None and thread.turn is None:
            _here.thread = thread
            try:
                self._body()
            except BaseException as error:
                self.failure = self.failure or (error, thread)
            thread.group.threads.remove(thread)
            thread = self._next()
        _here.thread = None
        (thread.turn if thread and thread.turn else self._done).release()

    def _next(self) -> Thread | None:
        if not self._ready and not self.failure:
            self._started = [group for group in self._started if group.threads]
            self._make_ready()
        if self.failure:
            return next((t for group in self._started for t in group.threads if t.turn), None)
        return self._ready.popleft() if self._ready else None

    def _make_ready(self) -> None:
        """Every thread that has begun is waiting. The smallest meetings are held first."""
        for group in self._started:
            for lanes in _meetings_of_lanes(group.threads):
                self._release(lanes)
        for group in () if self._ready else self._started:
            if len(_at("group", group.threads)) == len(group.threads):
                self._release(group.threads)
        if self._ready:
            return
        waiting = [thread for group in self._started for thread in group.threads]
        if (id := next(self._unstarted, None)) is not None:
            self._started.append(group := Group(id))
            points = enumerate(_points(self.local_size))
            group.threads += (Thread(self, group, point, rank) for rank, point in points)
            self._ready += group.threads
        self._release(_at("pause", waiting))
        if self._ready or not waiting:
            return
        if len(_at("grid", waiting)) == len(waiting):
            self._release(waiting)
        else:
            self.failure = RuntimeError(DEADLOCK), waiting[0]

    def _release(self, threads: list[Thread]) -> None:
        values = {thread.rank: thread.meeting and thread.meeting.value for thread in threads}
        for thread in threads:
            thread.met, thread.meeting = values, None
        self._ready += threads


def _at(scope: str, threads: list[Thread]) -> list[Thread]:
    return [thread for thread in threads if thread.meeting and thread.meeting.scope == scope]


def _meetings_of_lanes(threads: list[Thread]) -> Iterator[list[Thread]]:
    """The sets of a group's waiting threads that can go on together."""
    teams: dict[tuple[str, int, int, int], dict[Thread, Meeting]] = {}
    for thread in threads:
        if (meeting := thread.meeting) and meeting.scope in ("subgroup", "warp"):
            key = meeting.scope, meeting.width, thread.rank // meeting.width, meeting.mask
            teams.setdefault(key, {})[thread] = meeting
    for (scope, width, number, mask), team in teams.items():
        if scope == "subgroup":
            # Those that are furthest behind go first, so that they can catch up with the others.
            first = min(meeting.position for meeting in team.values())
            yield [thread for thread, meeting in team.items() if meeting.position == first]
        elif all(
            t in team for t in threads if t.rank // width == number and mask >> t.rank % width & 1
        ):
            yield list(team)
