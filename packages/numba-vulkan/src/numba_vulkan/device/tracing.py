"""Lets a profiler see each launch and transfer."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import nv_runtime
    from numba_vulkan.device.streams import Stream
    from numba_vulkan.kernels.compiled import CompiledKernel

__all__ = ["Activity", "listening"]

Kind = Literal["launch", "upload", "download", "copy", "fill", "replay"]


@dataclass(kw_only=True)
class Activity:
    """One piece of work that has been queued."""

    kind: Kind
    stream: Stream
    #: The bytes that a transfer moves.
    nbytes: int = 0
    #: What a launch runs, and on how many groups.
    kernel: CompiledKernel | None = None
    groups: tuple[int, int, int] | None = None
    #: When the host began and finished queueing it, by `time.perf_counter`.
    host_start: float = 0.0
    host_end: float = 0.0
    #: With ``timed=True``: where the work starts on the device's clock, and how long it takes.
    start: nv_runtime.Event | None = None
    timer: nv_runtime.Timer | None = None

    @property
    def name(self) -> str:
        return self.kernel.name if self.kernel else self.kind

    @property
    def seconds(self) -> float:
        """Wait for the work, and return the time that it took on the device."""
        if self.timer is None:
            raise ValueError("only a listener with timed=True gets the device's times")
        return self.timer.seconds


Listener = Callable[[Activity], object]

_listeners: list[tuple[Listener, bool]] = []
#: While this holds anything, launches leave their fast path: each listener and open recording.
detours: list[object] = []
_UNWATCHED = contextlib.nullcontext()


@contextlib.contextmanager
def listening(listener: Listener, *, timed: bool = False) -> Iterator[None]:
    """Call `listener` with each `Activity` of any thread, just after it is queued."""
    entry = (listener, timed)
    _listeners.append(entry)
    detours.append(entry)
    try:
        yield
    finally:
        _listeners.remove(entry)
        detours.remove(entry)


def traced(kind: Kind, stream: Stream, **details: Any) -> contextlib.AbstractContextManager[None]:
    """Report the work that is queued within the block."""
    return _traced(Activity(kind=kind, stream=stream, **details)) if _listeners else _UNWATCHED


@contextlib.contextmanager
def _traced(activity: Activity) -> Iterator[None]:
    listeners, raw = list(_listeners), activity.stream.raw
    activity.host_start = time.perf_counter()
    if any(timed for _, timed in listeners):
        activity.start, activity.timer = raw.event(timing=True), raw.timer()
    with activity.timer or _UNWATCHED:
        yield
    activity.host_end = time.perf_counter()
    for listener, _ in listeners:
        listener(activity)
