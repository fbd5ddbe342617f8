"""Keeps each submission short, for systems that reset a device when one takes about 2 seconds.

Nothing says beforehand how long a launch will take. So it is expected to take as long as the last
one like it can have taken, by the host's clock, and a launch like no other to take for ever. A
batch ends with the command that uses up its time. Looking late only makes work seem slower.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from dataclasses import dataclass
from time import perf_counter

#: The seconds of expected work that end a batch. It must exceed the slices of a blocking wait,
#: since all that lands within one seems to have taken its whole length.
BUDGET = 0.1
#: The data in memory can make a launch slow without warning, so a batch holds no more than this.
MOST_IN_A_BATCH = 16
#: Copies and fills are cut into pieces of this size, and presumed to cross one lane of PCIe 1.
PIECE_BYTES = 64 << 20
SLOWEST_BYTES_A_SECOND = 250e6
_MOST_KINDS = 1024


@dataclass(slots=True, eq=False)
class Cost:
    """How long a command of one kind is expected to take."""

    seconds: float = math.inf


class Workload:
    """The costs of one pipeline's launches."""

    def __init__(self) -> None:
        self._costs: dict[bytes, Cost] = {}

    def cost(self, arguments: bytes, *sizes: int) -> Cost:
        """Launches are alike if each size, and each word of the arguments, has as many bits.

        That tells a warm-up's extents and counts from the real ones, and yet a loop's counter or
        a new address seldom makes a launch unknown.
        """
        kind = bytes(map(int.bit_length, (*sizes, *memoryview(arguments).cast("I"))))
        if (cost := self._costs.get(kind)) is None:
            if len(self._costs) >= _MOST_KINDS:
                self._costs.clear()
            cost = self._costs[kind] = Cost()
        return cost


@dataclass(slots=True)
class _Flight:
    ticket: int
    #: The device cannot have begun the batch before this time.
    earliest: float
    costs: Counter[Cost]


class Pace:
    """What one timeline has submitted, and when. Every method needs the context's lock."""

    def __init__(self) -> None:
        self._open: list[Cost] = []
        self._expected = self._last_added = 0.0
        self._flights: deque[_Flight] = deque()
        #: A batch that had not ended at a time, so that those after it had not begun.
        self._unfinished = 0, -math.inf

    @property
    def wants_news(self) -> bool:
        """Whether a new batch is about to rely on costs that those in flight may have changed."""
        return bool(self._flights) and not self._open

    def fills_batch(self, cost: Cost) -> bool:
        """Note a command in the open batch, and say whether the batch must end with it."""
        self._open.append(cost)
        self._expected += cost.seconds
        self._last_added = perf_counter()
        return self._expected >= BUDGET or len(self._open) >= MOST_IN_A_BATCH

    def submitted(self, ticket: int) -> None:
        if self._open:
            self._flights.append(_Flight(ticket, self._last_added, Counter(self._open)))
            self._open, self._expected = [], 0.0

    def observe(self, completed: int, asked: float) -> None:
        """Learn from how far the device had come at some moment since the time `asked`."""
        now, flights = perf_counter(), self._flights
        unfinished, then = self._unfinished
        self._unfinished = completed + 1, asked
        while flights and (flight := flights[0]).ticket <= completed + 1:
            if flight.ticket > unfinished:
                flight.earliest = max(flight.earliest, then)
            ended = flight.ticket <= completed
            for cost, count in flight.costs.items():
                # Any one kind may have taken all of the batch's time.
                seconds = (now - flight.earliest) / count
                cost.seconds = seconds if ended else max(seconds, cost.seconds)
            if not ended:
                return
            flights.popleft()
