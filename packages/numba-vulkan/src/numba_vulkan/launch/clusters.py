"""Copies, for one launch, of arrays that live elsewhere. They overlap as their originals do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from numba_vulkan.arrays import DeviceArray, DeviceRecord, layout, transfers
from numba_vulkan.arrays.creation import compact_strides
from numba_vulkan.arrays.kinds import WIDEST_ACCESS, kind_of
from numba_vulkan.arrays.pinned import mapped_at
from numba_vulkan.arrays.storage import Pointer, Storage
from numba_vulkan.device.streams import Stream
from numba_vulkan.device.tracing import traced
from numba_vulkan.launch.arguments import Path

#: How hard NumPy tries to show that two arrays with interleaved elements share none.
_MAX_WORK = 1000


@dataclass(eq=False)
class Visitor:
    """An argument in the host's memory or a CUDA library's, and its copy."""

    path: Path
    array: Any
    #: The address of its first element, where it lives.
    address: int
    record: bool
    readonly: bool
    copy_in: bool
    copy_out: bool
    copy: DeviceArray = field(init=False)

    def __post_init__(self) -> None:
        low, high = layout.reach(self.array)
        self.start, self.end = self.address + low, self.address + high

    def place(self, strides: layout.Shape, stream: Stream, start: Pointer | None = None) -> None:
        shape, dtype, device = self.array.shape, self.array.dtype, stream.device
        if self.record:
            self.copy = DeviceRecord(dtype, 0, start, device=device)
        else:
            self.copy = DeviceArray(shape, strides, dtype, 0, start, device=device)
        self.copy._kind = kind_of(self.copy, record=self.record, readonly=self.readonly)


class Cluster:
    """Visitors that are copied as one range of bytes."""

    def __init__(self, visitors: list[Visitor], stream: Stream) -> None:
        self.visitors, self.stream = visitors, stream
        self.start = min(visitor.start for visitor in visitors)
        self.nbytes = max(visitor.end for visitor in visitors) - self.start
        self.place()

    def place(self) -> None:
        self.padding = self.start % WIDEST_ACCESS
        self.storage = Storage.allocate(self.stream.device, self.padding + self.nbytes)
        for visitor in self.visitors:
            visitor.place(visitor.array.strides, self.stream, self.copy_of(visitor.address))

    def copy_of(self, address: int) -> Pointer:
        return Pointer(self.storage, self.padding + address - self.start)

    def bring(self) -> None:
        raise NotImplementedError

    def send_back(self, changed: list[Visitor], wait: bool) -> None:
        raise NotImplementedError


class LoneHostArray(Cluster):
    """Nothing depends on the distances between its elements, so the gaps stay behind."""

    def place(self) -> None:
        self.visitors[0].place(compact_strides(self.visitors[0].array), self.stream)

    def bring(self) -> None:
        transfers.assign(self.visitors[0].copy, self.visitors[0].array, self.stream)

    def send_back(self, changed: list[Visitor], wait: bool) -> None:
        transfers.download(changed[0].array, changed[0].copy, self.stream, wait)


class HostRange(Cluster):
    def bring(self) -> None:
        described = {"version": 3, "shape": (self.nbytes,), "typestr": "|u1"}
        span = SimpleNamespace(__array_interface__=described | {"data": (self.start, True)})
        copy = DeviceArray(self.nbytes, 1, np.uint8, 0, self.copy_of(self.start))
        transfers.upload(copy, np.asarray(span), self.stream)

    def send_back(self, changed: list[Visitor], wait: bool) -> None:
        # Only the arrays' own cells go back: those between them may have changed meanwhile.
        landing = np.empty(self.nbytes, np.uint8)
        scatter = [
            (a, np.ndarray(a.shape, a.dtype, landing, address - self.start, a.strides))
            for a, address in ((visitor.array, visitor.address) for visitor in changed)
        ]
        with traced("download", self.stream, nbytes=self.nbytes):
            transfers.receive(self.storage, self.padding, landing, scatter, self.stream, wait)


class InPlace(Cluster):
    """A host array in mapped memory. A copy would hide what other arrays over it write."""

    def __init__(self, visitor: Visitor, start: Pointer, stream: Stream) -> None:
        self.storage, self.padding = start
        super().__init__([visitor], stream)

    def place(self) -> None:
        (visitor,) = self.visitors
        visitor.place(visitor.array.strides, self.stream, self.copy_of(visitor.address))

    def bring(self) -> None:
        transfers.await_host(self.visitors[0].array)

    def send_back(self, changed: list[Visitor], wait: bool) -> None:
        pass


class CudaRanges:
    """All of a launch's copies of CUDA's memory. They travel together, since each trip waits."""

    def __init__(self, visitors: list[Visitor], stream: Stream) -> None:
        self._ranges = [Cluster(group, stream) for group in _groups(visitors, _bounds_meet)]
        self.visitors, self._stream = visitors, stream
        self.nbytes = sum(each.nbytes for each in self._ranges)

    def bring(self) -> None:
        from numba_vulkan.arrays.interop.importing import Passage, pull

        wanted = (r for r in self._ranges if r.nbytes and any(v.copy_in for v in r.visitors))
        pull([Passage(r.start, r.nbytes, r.copy_of(r.start)) for r in wanted], self._stream)

    def send_back(self, changed: list[Visitor], wait: bool) -> None:
        from numba_vulkan.arrays.interop.importing import Passage, push

        passages = {
            Passage(visitor.start, visitor.end - visitor.start, each.copy_of(visitor.start))
            for each in self._ranges
            for visitor in each.visitors
            if visitor in changed and visitor.start < visitor.end
        }
        push(passages, self._stream)


def clusters(
    hosts: list[Visitor], foreign: list[Visitor], stream: Stream
) -> list[Cluster | CudaRanges]:
    """Give each visitor its copy, which is yet to be filled."""
    found: list[Cluster | CudaRanges] = [CudaRanges(foreign, stream)] if foreign else []
    for group in _groups(hosts, _share_cells):
        # One that is not to be copied back is meant to be worked on apart from its original.
        places = [v.copy_out and mapped_at(v.start, v.end, stream.device) for v in group]
        if all(places):
            found += [InPlace(v, at, stream) for v, at in zip(group, places, strict=True) if at]
            continue
        lone = len(group) == 1 and not _overlaps_itself(group[0].array)
        found.append((LoneHostArray if lone else HostRange)(group, stream))
    return found


def _groups(
    visitors: Sequence[Visitor], linked: Callable[[Visitor, Visitor], bool]
) -> list[list[Visitor]]:
    groups: list[list[Visitor]] = []
    for visitor in visitors:
        apart, joined = [], [visitor]
        for group in groups:
            if any(linked(visitor, member) for member in group):
                joined += group
            else:
                apart.append(group)
        groups = [*apart, joined]
    return groups


def _bounds_meet(a: Visitor, b: Visitor) -> bool:
    return max(a.start, b.start) < min(a.end, b.end)


def _share_cells(a: Visitor, b: Visitor) -> bool:
    try:
        return _bounds_meet(a, b) and np.shares_memory(a.array, b.array, _MAX_WORK)  # type: ignore
    except np.exceptions.TooHardError:
        return True


def _overlaps_itself(array: np.ndarray) -> bool:
    """A broadcast axis does not count, since a compact copy keeps it."""
    return not array.flags.forc and layout.may_overlap_itself(array[layout.without_repeats(array)])
