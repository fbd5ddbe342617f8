"""Reading a few bytes, where the time goes into the round trip and none into the copy."""

from __future__ import annotations

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from nv_runtime.memory.allocation import Allocation
from nv_runtime.memory.buffer import Buffer
from nv_runtime.memory.pools import Memory
from nv_runtime.queues.timeline import Timeline
from nv_runtime.queues.transfers import INLINE_BYTES, Staging, Transfers

#: A read of a few bytes brings the aligned stretch of this size with it, which costs no more.
_STRETCH_BYTES = 256
_MOST_ERRANDS = 32
#: The bytes of a copy reach the host 4 µs before the signal that it has ended, on an H200. So
#: their place is first filled with a byte that is rare in numbers, and once that is gone from all
#: of it, they have landed. Data that holds this byte waits for the signal.
_VACANT = 0xA7
#: After so many seconds there is nothing worth gaining by that.
_WATCH_SECONDS = 200e-6

#: An allocation, an offset in it and a count of bytes.
_Place = tuple[Allocation, int, int]


@dataclass(slots=True)
class _Errand:
    """A finished command buffer that copies one place to the host, and where the bytes land."""

    commands: Any
    staging: Staging
    landed: memoryview
    vacant: bytes
    #: It must not be run again or changed before the default stream has reached this ticket.
    busy_until: int = 0


class Reads:
    """Loops read the same places again and again, so the commands for each place are kept."""

    def __init__(self, memory: Memory, transfers: Transfers) -> None:
        self._context, self._pool, self._transfers = memory.context, memory.staging, transfers
        #: Those that no thread is running, by place and shift, the one unused for longest first.
        self._errands: dict[tuple[_Place, int], _Errand] = {}
        #: Errands work in two shifts, so that a read never waits for the last one's signal.
        self._shift = 0
        #: Vulkan promises nothing of memory before the signal, so only these drivers are trusted.
        self._may_watch = self._context.features.is_cpu or self._context.adapter.is_nvidias
        #: The ticket, address and bytes of the last read that brought neighbours along. They hold
        #: until any other work is queued.
        self._last = (-1, 0, b"")

    def read(self, timeline: Timeline, buffer: Buffer, start: int, nbytes: int) -> bytes:
        context, source = self._context, buffer.allocation
        if source._pointer:
            with context.lock:
                context.require_usable()
                timeline.follow_peers()
            self._transfers.drain(timeline)
            return source._array(start, nbytes).tobytes()
        if nbytes > INLINE_BYTES:
            out = np.empty(nbytes, np.uint8)
            self._transfers.download(timeline, buffer, start, out, True, None)
            return out.tobytes()
        if nbytes == buffer.nbytes or nbytes >= _STRETCH_BYTES:
            return self._fetch(timeline, (source, start, nbytes))[1]
        ticket, address, data = self._last
        at = source._address + start - address
        unchanged = ticket == timeline.ticket and len(context.timelines) == 1
        if unchanged and 0 <= at <= len(data) - nbytes and context.failure is None:
            return data[at : at + nbytes]
        first = max(start - start % _STRETCH_BYTES, buffer.offset)
        end = min(max(first + _STRETCH_BYTES, start + nbytes), buffer.offset + buffer.nbytes)
        ticket, data = self._fetch(timeline, (source, first, end - first))
        self._last = ticket, source._address + first, data
        return data[start - first : start - first + nbytes]

    def _fetch(self, timeline: Timeline, place: _Place) -> tuple[int, bytes]:
        """The ticket of the batch that ends with the copy, and the bytes."""
        context, pending = self._context, self._transfers.pending
        self._shift = shift = 1 - self._shift
        errand = self._take((place, shift)) or self._prepare(*place)
        coherent = context.features.cached_coherent_memory
        # Other streams and unfinished copies go by the signal, and would pay for its lateness.
        if watched := self._may_watch and coherent and not pending and len(context.timelines) == 1:
            errand.landed[:] = errand.vacant
        ticket = timeline.wind_up(errand.commands)
        if watched and (data := _seen_landing(errand.landed, timeline, ticket)):
            timeline.ending = errand.busy_until = ticket
        else:
            timeline.wait(ticket)
            if not coherent:
                errand.staging.exchange("vkInvalidateMappedMemoryRanges")
            data = errand.landed.tobytes()
        # If two threads have read one place at once, the other's errand is kept to be taken over.
        if self._errands.setdefault((place, shift), errand) is not errand:
            self._errands[place, id(errand)] = errand
        if pending:
            self._transfers.settle()
        return ticket, data

    def _take(self, key: tuple[_Place, int]) -> _Errand | None:
        if errand := self._errands.pop(key, None):
            self._context.timelines[0].wait(errand.busy_until)
        return errand

    def _prepare(self, source: Allocation, start: int, nbytes: int) -> _Errand:
        context, kept = self._context, list(self._errands)
        spare = self._take(kept[0]) if len(kept) >= _MOST_ERRANDS else None
        with context.lock:
            context.require_usable()
            staging = spare.staging if spare else Staging(self._pool, INLINE_BYTES)
            commands = context.timelines[0].copier(
                spare and spare.commands, *staging.place(), source._buffer, start, nbytes
            )
            # A view's `obj` is the whole array that it was cut from.
            room = memoryview(spare.landed.obj) if spare else staging.bytes().data
        return _Errand(commands, staging, room[:nbytes], bytes([_VACANT]) * nbytes)

    def close(self) -> None:
        """Let go of the memory whose mapping would keep the device's handle alive."""
        self._errands.clear()


def _seen_landing(landed: memoryview, timeline: Timeline, ticket: int) -> bytes | None:
    """The bytes, if they have all plainly arrived before the signal has.

    Earlier work has ended by then, with a barrier that shows its writes to the host.
    """
    until = perf_counter() + _WATCH_SECONDS
    while not timeline.reached(ticket) and perf_counter() < until:
        if _VACANT not in (data := landed.tobytes()):
            return data
    return None
