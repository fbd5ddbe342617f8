"""Buffers that are handed on at once, without waiting for the device to be done with them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nv_runtime.vulkan.context import Context

if TYPE_CHECKING:
    from nv_runtime.memory.buffer import Buffer

_MOST_SIZES = 256


class Spares:
    """A loop that drops an array on each turn gets the same buffer back, for the cost of a lookup.

    That is safe while all unfinished work is on the default stream, since that stream and every
    blocking one run later work after it. Finalizers come here, so nothing takes a lock.
    """

    def __init__(self, context: Context, limit: int) -> None:
        self._context, self._limit = context, limit
        self._idle: dict[int, list[Buffer]] = {}
        self._bytes = 0
        #: If a buffer became garbage along with its borrower, the collector would free it while
        #: the borrower's finalizer gave it back.
        self.lent: set[Buffer] = set()

    def take(self, nbytes: int) -> Buffer | None:
        try:
            buffer = self._idle[nbytes].pop()
        except LookupError:
            return None
        self._bytes -= nbytes
        self.lent.add(buffer)
        return buffer

    def give(self, buffer: Buffer, reusable: bool = True) -> None:
        """Take back a buffer of `Device.borrow`. It must not be used afterwards."""
        self.lent.discard(buffer)
        context, nbytes = self._context, buffer.nbytes
        if not reusable or context.failure is not None or buffer._claim.freed:
            return
        if len(context.timelines) > 1:
            for timeline in context.timelines[1:]:
                if timeline.ticket > timeline.completed:
                    return
        idle = self._idle.get(nbytes)
        if idle is None or self._bytes + nbytes > self._limit:
            if nbytes > self._limit:
                return
            if self._bytes + nbytes > self._limit or len(self._idle) >= _MOST_SIZES:
                self.clear()
            idle = self._idle.setdefault(nbytes, [])
        self._bytes += nbytes
        idle.append(buffer)

    def clear(self) -> bool:
        """Let the idle buffers go the usual way. Returns whether there were any."""
        held, self._idle, self._bytes = any(list(self._idle.values())), {}, 0
        return held
