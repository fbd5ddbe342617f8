"""The short way for a launch whose arguments include CUDA libraries' arrays.

It takes plain arrays that are all lent, or all small. Each gets a device array to stand in for it,
which is kept for later launches, so a kernel that has run with such arrays is found as quickly as
for our own. Every other launch is staged.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import nv_runtime
from numba_vulkan.arrays import DeviceArray
from numba_vulkan.arrays.interop import exporting, lending, libcuda
from numba_vulkan.arrays.interop.layouts import Layout, StandIns, layout_of
from numba_vulkan.arrays.interop.relay import Relay
from numba_vulkan.arrays.interop.turns import turn_lock
from numba_vulkan.arrays.kinds import WIDEST_ACCESS
from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream

#: Up to this much crosses the bus four times in less time than the card takes to change over.
SHUTTLE_BYTES = 256 << 10
_MOST_TRIPS = 64
#: So few threads, with no loop and no atomic operation, touch memory so seldom that they can do so
#: across the bus. That spares the launch two copies, which are a quarter of its time.
_FEW_THREADS = 1024

#: The positions of the arguments that a kernel may write, each as a path.
Written = frozenset[tuple[int, ...]]
#: An array to be copied: its position among the arguments, its layout and its address.
Guest = tuple[int, Layout, int]


class Work(NamedTuple):
    """A launch that is one dispatch, as a visit needs to know it."""

    stream: Stream
    written: Written
    #: Whether it `is_brief`.
    brief: bool
    #: Queues it with these arguments.
    launch: Callable[[Sequence[Any]], None]


class Visit(NamedTuple):
    #: The arguments, with a stand-in for each of CUDA's arrays.
    args: list[Any]
    #: Does the work with them, in its order with CUDA's.
    run: Callable[[Work, list[Any]], None]


def is_brief(module: nv_runtime.Module, threads: int) -> bool:
    return threads <= _FEW_THREADS and not (module.has_loops or module.has_atomics)


class _Shuttle:
    """Host memory that both sides reach, and the device memory in which kernels get its bytes.

    A copy within the card would make it change over to CUDA and back. The engines that copy to and
    from the host work beside either side.
    """

    def __init__(self, card: libcuda.Card, device: Device) -> None:
        storage = Storage(device, device.raw.allocate(SHUTTLE_BYTES))
        self.card, self.stand_ins, self.buffer = card, StandIns(storage), storage.buffer
        self.page = libcuda.PinnedMemory(card, SHUTTLE_BYTES)
        self.landing = device.raw.pin(self.page.array)
        self.stand_ins_on_host = StandIns(Storage(device, self.landing))
        #: The stream that may still be reading it.
        self.reader: nv_runtime.Stream | None = None
        self._trips: dict[tuple[Guest, ...], _Trip] = {}

    def trip(self, guests: tuple[Guest, ...]) -> _Trip:
        """A library's pool hands out the same addresses again and again."""
        if (trip := self._trips.get(guests)) is None:
            if len(self._trips) >= _MOST_TRIPS:
                self._trips.clear()
            trip = self._trips[guests] = _Trip(guests, self)
        return trip


class _Trip:
    """The way of some arrays through a shuttle. Those that overlap do so there too."""

    def __init__(self, guests: Sequence[Guest], shuttle: _Shuttle) -> None:
        #: For each position: where the array's bytes start, their offset here, and their count.
        self._places: dict[int, tuple[int, int, int]] = {}
        self._backs: dict[Written, tuple[int, int, list[libcuda.Call]]] = {}
        # The shuttle keeps its trips, and a cycle would delay the release of a closed device.
        self._shuttle, offsets = weakref.proxy(shuttle), []
        self.nbytes = reached = shift = 0
        for position, layout, address in sorted(guests, key=lambda g: g[2] + g[1].low):
            start, end = address + layout.low, address + layout.high
            if start >= reached:
                shift = self.nbytes + (start - self.nbytes) % WIDEST_ACCESS - start
            reached = max(reached, end)
            self.nbytes = reached + shift
            self._places[position] = start, start + shift, end - start
            offsets.append((position, layout, address + shift))
        host, fits = shuttle.page.address, self.nbytes <= SHUTTLE_BYTES
        #: Empty if they are too large.
        self.stand_ins = [(i, shuttle.stand_ins[layout, at]) for i, layout, at in offsets if fits]
        self._on_host = [(i, shuttle.stand_ins_on_host[key, at]) for i, key, at in offsets if fits]
        copies = libcuda.plain_copies((host + at, a, n) for a, at, n in self._places.values())
        self._out = [libcuda.AWAIT_ALL, *copies, libcuda.AWAIT_LEGACY]

    def _back(self, written: Written) -> tuple[int, int, list[libcuda.Call]]:
        """The offset and size of what the kernel may change, and the calls that take it back."""
        if written not in self._backs:
            changed = [place for i, place in self._places.items() if (i,) in written]
            first = min((at for _, at, _ in changed), default=0)
            end = max((at + n for _, at, n in changed), default=0)
            host = self._shuttle.page.address
            calls = libcuda.copies_to_card((a, host + at, n) for a, at, n in changed)
            self._backs[written] = first, end - first, [*calls, libcuda.AWAIT_LEGACY]
        return self._backs[written]

    def run(self, work: Work, args: list[Any]) -> None:
        shuttle, raw = self._shuttle, work.stream.raw
        with turn_lock, shuttle.card:
            if shuttle.reader is not None:
                shuttle.reader.synchronize()
            libcuda.make(self._out)
            shuttle.reader, (first, nbytes, back) = raw, self._back(work.written)
            with raw.batch():
                if work.brief:
                    work.launch(_exchanged(args, self._on_host))
                else:
                    raw.copy(shuttle.buffer, shuttle.landing, self.nbytes)
                    work.launch(args)
                    raw.copy(shuttle.landing, shuttle.buffer, nbytes, first, first)
            if not nbytes:
                return
            raw.synchronize()
            libcuda.make(back)
            shuttle.reader = None


def _exchanged(args: list[Any], stand_ins: list[tuple[int, DeviceArray]]) -> list[Any]:
    for position, stand_in in stand_ins:
        args[position] = stand_in
    return args


def _run_in_turn(relay: Relay, work: Work, args: list[Any]) -> None:
    with relay.turn(work.stream):
        work.launch(args)


def visit(args: Sequence[Any], positions: Sequence[int], device: Device) -> Visit | None:
    """The way for `args`, whose CUDA arrays are at `positions`, or None if they must be staged."""
    standing, guests, relay = list(args), [], None
    for position in positions:
        try:
            interface = args[position].__cuda_array_interface__
            layout, (address, readonly) = layout_of(interface), interface["data"]
        except Exception:  # Staging meets it again, and says which argument it is.
            return None
        if readonly or layout.low == layout.high or layout.dtype.kind == "V":
            return None
        if (loan := lending.find(address)) is not None:
            loan.relay.await_producer(interface.get("stream"))
            standing[position], relay = loan.stand_ins[layout, address - loan.address], loan.relay
        elif exporting.find(address) is None:
            guests.append((position, layout, address))
        else:
            return None
    if relay is not None:
        return None if guests else Visit(standing, functools.partial(_run_in_turn, relay))
    if (shuttle := _shuttle_of(device)) is None:
        return None
    for *_, address in guests if len(libcuda.cards()) > 1 else ():
        if libcuda.card_holding(address) is not shuttle.card:
            return None
    trip = shuttle.trip(tuple(guests))
    return Visit(_exchanged(standing, trip.stand_ins), trip.run) if trip.stand_ins else None


def _shuttle_of(device: Device) -> _Shuttle | None:
    kept = device._bridges
    if _Shuttle not in kept:
        card = libcuda.card_sharing(device.raw) if device.raw.features.host_import else None
        kept.setdefault(_Shuttle, card and _Shuttle(card, device))
    return kept[_Shuttle]
