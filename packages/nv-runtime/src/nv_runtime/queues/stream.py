"""Streams: work that runs in order, and apart from the host."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from nv_runtime.errors import ArgumentError
from nv_runtime.memory.buffer import Buffer, bytes_of, span_of
from nv_runtime.queues.commands import Commands
from nv_runtime.queues.events import Event, Timer
from nv_runtime.queues.recording import Recording
from nv_runtime.queues.semaphores import Semaphore, checked_value
from nv_runtime.queues.timeline import Timeline
from nv_runtime.vulkan.encoder import ALL_STAGES, ANY_ACCESS
from nv_runtime.vulkan.loader import NULL, VK, ffi

if TYPE_CHECKING:
    from nv_runtime.devices.device import Device

#: ``VK_QUEUE_FAMILY_EXTERNAL``.
_EXTERNAL = 2**32 - 2
_BUFFER_BARRIERS = ffi.typeof("VkBufferMemoryBarrier[]")


class Stream(Commands):
    """Runs commands in the order given. They start by themselves, within milliseconds."""

    def __init__(self, device: Device, timeline: Timeline) -> None:
        super().__init__(device, timeline)
        self._timeline = timeline
        self._transfers = device._transfers

    def __del__(self) -> None:
        self.device._spare_timelines.append(self._timeline)

    def upload(self, buffer: Buffer, data: Any, offset: int = 0, *, borrow: bool = False) -> None:
        """Copy a contiguous array or bytes-like object into `buffer`.

        `data` may be changed as soon as this returns. With `borrow`, data that lies in a host
        buffer is read when the stream gets there, and this does not wait for that.
        """
        source = bytes_of(data)
        start, nbytes = span_of(buffer, self._context, offset, source.size)
        self._context.require_usable()
        if nbytes:
            self._transfers.upload(self._timeline, buffer, start, source, borrow)
            self._timeline.throttle()

    def download(
        self,
        buffer: Buffer,
        out: Any,
        offset: int = 0,
        *,
        wait: bool = True,
        then: Callable[[], object] | None = None,
    ) -> None:
        """Fill the contiguous array `out` from `buffer`, and then call `then`.

        Without `wait`, that has happened by the time this stream, a later event or the device is
        synchronized or found done. A later upload from `out` sees the data.
        """
        target = bytes_of(out, writable=True)
        start, _ = span_of(buffer, self._context, offset, target.size)
        self._context.require_usable()
        self._transfers.download(self._timeline, buffer, start, target, wait, then)
        if wait:
            self.device._loop_cap.check()
        self._timeline.throttle()

    def read(self, buffer: Buffer, offset: int = 0, nbytes: int | None = None) -> bytes:
        """Wait for the work so far, and return part of `buffer`. It suits a few numbers."""
        start, nbytes = span_of(buffer, self._context, offset, nbytes)
        data = self.device._reads.read(self._timeline, buffer, start, nbytes) if nbytes else b""
        self.device._loop_cap.check()
        return data

    def replay(self, recording: Recording) -> None:
        """Run the commands of `recording`."""
        context, timeline, tape = self._context, self._timeline, recording._tape
        if tape.context is not context:
            raise ArgumentError("the recording belongs to another device than the stream.")
        with context.lock:
            if not tape.sealed:
                tape.seal()
            for commands, cost in tape.pieces:
                timeline.bound = None
                context.vk.vkCmdExecuteCommands(timeline.next(), 1, commands)
                if cost is not None:
                    timeline.weigh(cost)
            timeline.recorded()
        timeline.throttle()

    def release(self, *buffers: Buffer) -> None:
        """Hand exported buffers to another API, which may use them once this stream gets here."""
        self._transfer(buffers, self._context.adapter.family, _EXTERNAL)

    def acquire(self, *buffers: Buffer) -> None:
        """Take buffers back from another API, whose work on them must have ended by here."""
        self._transfer(buffers, _EXTERNAL, self._context.adapter.family)

    def _transfer(self, buffers: tuple[Buffer, ...], owner: int, heir: int) -> None:
        # "External Resource Sharing": without these, neither side is promised the other's writes.
        context, timeline = self._context, self._timeline
        written = 0 if owner == _EXTERNAL else VK.ACCESS_MEMORY_WRITE_BIT
        accessed = 0 if heir == _EXTERNAL else ANY_ACCESS
        head = VK.STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER, NULL, written, accessed, owner, heir
        spans = [(span_of(buffer, context, 0, None), buffer.allocation) for buffer in buffers]
        rows = [(*head, allocation._buffer, *span) for span, allocation in spans if span[1]]
        if not rows:
            return
        changes = len(rows), ffi.new(_BUFFER_BARRIERS, rows)
        with context.lock:
            context.require_usable()
            timeline.barrier(timeline.next(), ALL_STAGES, ALL_STAGES, 0, 0, NULL, *changes, 0, NULL)
            # An acquisition can wait for the submission of the work that needs it.
            if heir == _EXTERNAL:
                timeline.recorded()

    def event(self, *, timing: bool = False) -> Event:
        """Mark the work so far. With `timing`, the device notes when it gets here."""
        event = Event(self.device, self._timeline, timing)
        self.flush()
        return event

    def timer(self) -> Timer:
        """A context manager that times the work queued inside it, on the device's clock."""
        return Timer(self)

    def wait_for(self, other: Event | Stream) -> None:
        """Make later work wait for an event, or for another stream's work so far.

        The device does the waiting, unless `other` belongs to another device.
        """
        if not isinstance(other, Event | Stream):
            raise ArgumentError(f"expected an Event or a Stream, not {type(other).__name__}.")
        if other.device is not self.device:
            other.synchronize()
            return
        with self._context.lock:
            self._context.require_usable()
            ticket = other._ticket if isinstance(other, Event) else other._timeline.ticket
            self._timeline.follow(other._timeline, ticket)

    def wait_for_value(self, semaphore: Semaphore, value: int) -> None:
        """Make later work wait until `semaphore` has reached `value`.

        Whoever signals that must not wait for work that is queued later.
        """
        if not isinstance(semaphore, Semaphore) or semaphore._context is not self._context:
            raise ArgumentError(f"expected a Semaphore of this device, not {semaphore!r}.")
        value = checked_value(value)
        with self._context.lock:
            self._timeline.open()
            self._timeline.wait_on(semaphore._handle, value)
            awaited = self._context.awaited
            awaited[semaphore] = max(value, awaited.get(semaphore, 0))

    def batch(self) -> AbstractContextManager[None]:
        """A context manager that holds the work inside back, and starts it all when it ends."""
        return self._timeline

    def flush(self) -> None:
        """Start the queued work now."""
        with self._context.lock:
            self._context.require_usable()
            self._timeline.submit()
        self._timeline.throttle()

    def query(self) -> bool:
        """Whether all the work so far has ended."""
        return self.event().query()

    def synchronize(self) -> None:
        """Wait for all the work so far. Ctrl-C ends the wait, though not the work."""
        context = self._context
        if self._transfers.pending and context.failure is None:
            self._transfers.drain(self._timeline)
        else:
            self._timeline.finish()
        if context.retired:
            with context.lock:
                context.collect()
        self.device._loop_cap.check()
