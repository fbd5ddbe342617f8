"""Points in a stream's work, and the time between two of them."""

from __future__ import annotations

import functools
from time import perf_counter
from types import TracebackType
from typing import TYPE_CHECKING, Any

from nv_runtime.errors import ArgumentError
from nv_runtime.queues.timeline import Timeline
from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import VK, ffi, struct

if TYPE_CHECKING:
    from nv_runtime.devices.device import Device
    from nv_runtime.queues.stream import Stream

_QUERIES_PER_POOL = 64


class Stamps:
    """A device's timestamp queries, each a (pool, index). Every method needs the context's lock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._free: list[tuple[Any, int]] = []

    def write(self, timeline: Timeline) -> tuple[Any, int]:
        context = self._context
        commands = timeline.next()
        if not self._free:
            context.collect()
        if not self._free:
            info = struct(
                "QueryPoolCreateInfo",
                queryType=VK.QUERY_TYPE_TIMESTAMP,
                queryCount=_QUERIES_PER_POOL,
            )
            pool = context.create("QueryPool", info)
            self._free += [(pool, index) for index in range(_QUERIES_PER_POOL)]
        query = self._free.pop()
        context.vk.vkCmdResetQueryPool(commands, *query, 1)
        context.vk.vkCmdWriteTimestamp(commands, VK.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, *query)
        return query

    def read(self, query: tuple[Any, int]) -> int:
        self._context.require_usable()
        ticks = ffi.new("uint64_t*")
        flags = VK.QUERY_RESULT_64_BIT | VK.QUERY_RESULT_WAIT_BIT
        self._context.call("vkGetQueryPoolResults", *query, 1, 8, ticks, 8, flags)
        return int(ticks[0])

    def retire(self, query: tuple[Any, int]) -> None:
        self._context.retire(functools.partial(self._free.append, query))

    def seconds(self, start: int, end: int) -> float:
        """The signed time between two readings of a counter that may have wrapped."""
        adapter = self._context.adapter
        half = 1 << adapter.timestamp_bits - 1
        ticks = (end - start + half) % (2 * half) - half
        return float(ticks * adapter.properties.timestampPeriod * 1e-9)


class Event:
    """The point in a stream's work at which `Stream.event` was called."""

    _query: tuple[Any, int] | None = None
    _host_time: float | None = None

    def __init__(self, device: Device, timeline: Timeline, timing: bool) -> None:
        self.device = device
        self._timeline = timeline
        context = timeline.context
        if timing and not context.features.timestamps:
            timeline.finish()
            self._host_time = perf_counter()
        with context.lock:
            context.require_usable()
            timeline.follow_peers()
            if timing and context.features.timestamps:
                self._query = device._stamps.write(timeline)
            self._ticket = timeline.ticket

    def __del__(self) -> None:
        if self._query is not None:
            self.device._stamps.retire(self._query)

    def synchronize(self) -> None:
        """Wait for the work before the event."""
        self._timeline.context.require_usable()
        self._timeline.wait(self._ticket)
        self.device._settle()

    def query(self) -> bool:
        """Whether the work before the event has ended."""
        self._timeline.context.require_usable()
        if self._ticket <= self._timeline.ending:  # A read has returned, so the answer must be yes.
            self._timeline.wait(self._ticket)
        done = self._timeline.reached(self._ticket)
        if done:
            self.device._settle()
        return done

    def seconds_since(self, earlier: Event) -> float:
        """Wait for both events, and return the time that the device took from one to the other."""
        if earlier.device is not self.device:
            raise ArgumentError("the events belong to different devices, whose clocks differ.")
        earlier.synchronize()
        self.synchronize()
        if self._host_time is not None and earlier._host_time is not None:
            return self._host_time - earlier._host_time
        if self._query is None or earlier._query is None:
            raise ArgumentError("both events must be made with timing=True.")
        stamps = self.device._stamps
        with self._timeline.context.lock:
            return stamps.seconds(stamps.read(earlier._query), stamps.read(self._query))


class Timer:
    """Times the work that is queued on a stream inside a ``with`` block.

    That work is held back until the block ends, so the time has no gaps in which the device
    waited for the host.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._start: Event | None = None
        self._end: Event | None = None

    def __enter__(self) -> Timer:
        timeline = self._stream._timeline
        timeline.__enter__()
        try:
            self._start, self._end = Event(self._stream.device, timeline, timing=True), None
        except BaseException:
            self._let_go()
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None:
                self._end = Event(self._stream.device, self._stream._timeline, timing=True)
        finally:
            self._let_go()

    def _let_go(self) -> None:
        self._stream._timeline.__exit__()

    @property
    def seconds(self) -> float:
        """Wait for the work, and return the time that it took."""
        if self._start is None or self._end is None:
            raise ArgumentError("a timer has its time only after its 'with' block has ended.")
        return self._end.seconds_since(self._start)
