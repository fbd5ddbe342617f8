"""The program's side of ``run --profile``: writes down what a device does, and when."""

from __future__ import annotations

import atexit
import collections
import contextlib
import json
import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from numba_vulkan.base import settings
from numba_vulkan.base.exiting import at_worker_exit
from numba_vulkan.device import tracing

if TYPE_CHECKING:
    from numba_vulkan.device.devices import Device

#: Reading a time waits for the work, so it is put off until this much more has been queued.
_LAG = 256


class Span(NamedTuple):
    """One activity. Times are seconds on `time.perf_counter`'s clock, which processes share."""

    name: str
    kind: str
    nbytes: int
    groups: tuple[int, int, int] | None
    process: int
    thread: str
    stream: str
    host_start: float
    host_seconds: float
    start: float
    seconds: float


def watch(device: Device) -> contextlib.ExitStack:
    """Profile the device, if that was asked for, until the result is closed or the process ends."""
    watching = contextlib.ExitStack()
    if folder := settings.PROFILE_FOLDER.text():
        log = _Log(device, Path(folder, f"{os.getpid()}.jsonl"))
        watching.callback(log.write)
        watching.enter_context(tracing.listening(log.note, timed=True))
        atexit.register(watching.close)
        at_worker_exit(watching.close)
    return watching


def read_spans(folder: Path) -> list[Span]:
    """What all processes wrote, less a line that one was killed in the middle of."""
    lines = [line for path in folder.iterdir() for line in path.read_text().split("\n")[:-1]]
    return [Span(*json.loads(line)) for line in lines]


class _Log:
    def __init__(self, device: Device, path: Path) -> None:
        self._device, self._path, self._process = device, path, os.getpid()
        self._pending: collections.deque[tuple[tracing.Activity, str]] = collections.deque()
        self._streams = {id(device.default_stream): 0}
        self._lock = threading.Lock()
        # One moment on both clocks.
        self._origin = device.raw.default_stream.event(timing=True)
        self._origin.synchronize()
        self._origin_time = time.perf_counter()

    def note(self, activity: tracing.Activity) -> None:
        if activity.stream.device is self._device:
            self._pending.append((activity, threading.current_thread().name))
            # A pool kills its workers once it has their results, and by then nothing is left
            # to wait for: such a download has waited for all earlier work.
            if activity.kind == "download" and activity.stream is self._device.default_stream:
                self.write()
            elif len(self._pending) >= 2 * _LAG:
                self.write(leaving=_LAG)

    def write(self, leaving: int = 0) -> None:
        # A forked child inherits the list, and cannot use the device.
        if os.getpid() != self._process:
            return
        with self._lock:
            due = [self._pending.popleft() for _ in range(len(self._pending) - leaving)]
        text = "".join(json.dumps(self._span(*entry)) + "\n" for entry in due)
        # The folder is gone if this process outlives the program that was run.
        with contextlib.suppress(FileNotFoundError), self._lock, self._path.open("a") as file:
            file.write(text)

    def _span(self, activity: tracing.Activity, thread: str) -> Span:
        assert activity.start is not None
        stream = self._streams.setdefault(id(activity.stream), len(self._streams))
        return Span(
            name=activity.name,
            kind=activity.kind,
            nbytes=activity.nbytes,
            groups=activity.groups,
            process=self._process,
            thread=thread,
            stream=f"{self._device.name}, stream {stream}",
            host_start=activity.host_start,
            host_seconds=activity.host_end - activity.host_start,
            start=self._origin_time + activity.start.seconds_since(self._origin),
            seconds=activity.seconds,
        )
