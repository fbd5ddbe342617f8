"""Keeps each submission short, for systems that reset a device when one takes about 2 seconds.

Nothing says beforehand how long a launch will take. So work goes to the device alone until work of
its kind, and at least its size, has been seen to end quickly. Only then does it share a batch.
"""

from __future__ import annotations

from collections import deque
from time import perf_counter
from typing import NamedTuple

#: Work is quick if its batch ended this many seconds after it was submitted.
QUICK = 0.01
#: A batch holds this many pieces of quick work at most: half a second.
MOST_IN_A_BATCH = 50
#: What is in a batch that has run for this long is no longer taken to be quick.
SLOW = 0.25


class Workload:
    """One kind of work, such as a pipeline's launches."""

    __slots__ = ("quick_size",)

    def __init__(self, quick_size: int = 0) -> None:
        #: The largest piece that has been seen to be quick, in groups or bytes.
        self.quick_size = quick_size


class _Flight(NamedTuple):
    ticket: int
    submitted: float
    pieces: list[tuple[Workload, int]]


class Pace:
    """What one timeline has submitted, and when."""

    def __init__(self) -> None:
        self._pieces: list[tuple[Workload, int]] = []
        self._flights: deque[_Flight] = deque()
        self._last_landing = 0.0

    def fills_batch(self, work: Workload, size: int) -> bool:
        """Note a piece of work in the open batch, and say whether the batch must end with it."""
        self._pieces.append((work, size))
        return size > work.quick_size or len(self._pieces) >= MOST_IN_A_BATCH

    def submitted(self, ticket: int) -> None:
        if self._pieces:
            self._flights.append(_Flight(ticket, perf_counter(), self._pieces))
            self._pieces = []

    def observe(self, completed: int) -> None:
        """Learn from how far the device has come just now. Needs the context's lock."""
        now, flights = perf_counter(), self._flights
        while flights and flights[0].ticket <= completed:
            flight, self._last_landing = flights.popleft(), now
            if now - flight.submitted <= QUICK:
                for work, size in flight.pieces:
                    work.quick_size = max(work.quick_size, size)
        if flights and now - max(flights[0].submitted, self._last_landing) > SLOW:
            for work, _ in flights[0].pieces:
                work.quick_size = 0
