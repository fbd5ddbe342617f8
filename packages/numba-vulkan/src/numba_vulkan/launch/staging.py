"""Arguments that are not in the device's memory: copying them there for a launch, and back."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numba.core import errors

from numba_vulkan.arrays import DeviceArray, DeviceRecord, MappedArray, layout, transfers
from numba_vulkan.arrays.creation import compact_strides
from numba_vulkan.arrays.kinds import kind_of
from numba_vulkan.arrays.storage import Pointer, Storage, plain_dtype
from numba_vulkan.interop import view_of
from numba_vulkan.launch import arguments
from numba_vulkan.launch.arguments import Path
from numba_vulkan.parameters import flatten
from numba_vulkan.runtime import Stream, current
from numba_vulkan.tracing import traced

#: A copy keeps its original's address modulo this, and so its alignment.
_ALIGNMENT = 16
_NUMBERS = (float, complex, np.number, np.bool_, enum.Enum)


class Hint:
    """Wraps a host array to say which ways it need be copied."""

    copy_in: ClassVar[bool] = True
    copy_out: ClassVar[bool] = True

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def _numba_type_(self) -> Any:
        return arguments.typeof(self.value)


@dataclass
class Visitor:
    """An argument in the host's memory or a CUDA library's, and its copy."""

    path: Path
    array: Any
    #: The address of its first element, where it lives.
    address: int
    record: bool = False
    readonly: bool = False
    copy_in: bool = True
    copy_out: bool = True
    copy: DeviceArray = field(init=False)

    def place(self, strides: layout.Shape, stream: Stream, start: Pointer | None = None) -> None:
        shape, dtype, device = self.array.shape, self.array.dtype, stream.device
        if self.record:
            self.copy = DeviceRecord(dtype, 0, start, device=device)
        else:
            self.copy = DeviceArray(shape, strides, dtype, 0, start, device=device)
        self.copy._kind = kind_of(self.copy, record=self.record, readonly=self.readonly)


class Cluster:
    """Arguments whose bytes may overlap. They are copied as one range, so that they still do."""

    def __init__(self, first: Visitor, start: int, end: int) -> None:
        self.visitors, self.start, self.end = [first], start, end

    def place(self, stream: Stream) -> None:
        padding = self.start % _ALIGNMENT
        self.storage = Storage.allocate(stream.device, padding + self.end - self.start)
        self.origin = self.start - padding
        for visitor in self.visitors:
            visitor.place(visitor.array.strides, stream, self.copy_of(visitor.address))

    def copy_of(self, address: int) -> Pointer:
        return Pointer(self.storage, address - self.origin)


class HostCluster(Cluster):
    @property
    def compact(self) -> bool:
        """Whether it is one array, whose gaps can be left behind."""
        array = self.visitors[0].array
        stored = array[layout.without_repeats(array)] if 0 in array.strides else array
        return len(self.visitors) == 1 and not layout.may_overlap_itself(stored)

    def place(self, stream: Stream) -> None:
        if self.compact:
            self.visitors[0].place(compact_strides(self.visitors[0].array), stream)
        else:
            super().place(stream)

    def bring(self, stream: Stream) -> None:
        first = self.visitors[0]
        if not any(visitor.copy_in for visitor in self.visitors):
            return
        if self.compact:
            transfers.assign(first.copy, first.array, stream)
            return
        span = _bytes_at(self.start, self.end - self.start)
        start = self.copy_of(self.start)
        transfers.upload(DeviceArray(span.shape, (1,), np.uint8, 0, start), span, stream)

    def send_back(self, visitors: list[Visitor], stream: Stream, wait: bool) -> None:
        if self.compact:
            transfers.download(visitors[0].array, visitors[0].copy, stream, wait)
            return
        # Only the arrays' own cells go back: those between them may have changed meanwhile.
        landing = np.empty(self.end - self.start, np.uint8)
        scatter = [
            (a, np.ndarray(a.shape, a.dtype, landing, address - self.start, a.strides))
            for a, address in ((visitor.array, visitor.address) for visitor in visitors)
        ]
        with traced("download", stream, nbytes=landing.size):
            transfers.receive(
                self.storage, self.start - self.origin, landing, scatter, stream, wait
            )


class ForeignCluster(Cluster):
    def bring(self, stream: Stream) -> None:
        from numba_vulkan.interop.importing import pull

        pull(self.copy_of(self.start), self.start, self.end - self.start, stream)

    def send_back(self, visitors: list[Visitor], stream: Stream, wait: bool) -> None:
        from numba_vulkan.interop.importing import push

        for start, end in {_bounds(visitor) for visitor in visitors}:
            push(self.copy_of(start), start, end - start, stream)


class _Bytes:
    def __init__(self, address: int, nbytes: int) -> None:
        layout = {"version": 3, "shape": (nbytes,), "typestr": "|u1"}
        self.__array_interface__ = {**layout, "data": (address, True)}


def _bytes_at(address: int, nbytes: int) -> np.ndarray:
    return np.asarray(_Bytes(address, nbytes))


def _bounds(visitor: Visitor) -> tuple[int, int]:
    low, high = layout.reach(visitor.array)
    return visitor.address + low, visitor.address + high


def _clusters(visitors: list[Visitor], kind: Any) -> Iterator[Any]:
    cluster = None
    for (start, end), index in sorted((_bounds(v), i) for i, v in enumerate(visitors)):
        if start == end:
            yield kind(visitors[index], start, end)
        elif cluster is not None and start < cluster.end:
            cluster.visitors.append(visitors[index])
            cluster.end = max(cluster.end, end)
        else:
            cluster = kind(visitors[index], start, end)
            yield cluster


class Staging:
    """One launch's arguments. In `args`, every array is in the device's memory."""

    def __init__(self, dispatcher: Any, args: tuple[Any, ...], stream: Stream) -> None:
        self._dispatcher, self._stream = dispatcher, stream
        self.hosts: list[Visitor] = []
        self._foreign: list[Visitor] = []
        changes: dict[Path, Any] = {}
        for path, value in arguments.leaves(args):
            try:
                if (resident := self._admit(path, value)) is not value:
                    changes[path] = resident
            except (TypeError, OverflowError, BufferError, errors.NumbaError) as error:
                raise _naming(error, dispatcher, path) from None

        self._clusters = [*_clusters(self.hosts, HostCluster)]
        self._clusters += _clusters(self._foreign, ForeignCluster)
        if self._clusters and current.recording is not None:
            current.recording.refuse("pass arrays of the host or of another library")
        for cluster in self._clusters:
            cluster.place(stream)
        changes |= {visitor.path: visitor.copy for visitor in self.hosts + self._foreign}
        self.args: tuple[Any, ...] = arguments.replaced(args, changes) if changes else args

    def _admit(self, path: Path, value: Any) -> Any:
        """What the kernel gets in place of `value`, unless a visitor's copy does."""
        hint = value if isinstance(value, Hint) else Hint
        value = value.value if isinstance(value, Hint) else value
        if isinstance(value, _NUMBERS) or (type(value) is int and abs(value) < 2**63):
            return value
        if isinstance(value, MappedArray) and (mapped := value.on_device()) is not None:
            value = mapped
        array = value if isinstance(value, DeviceArray) else view_of(value)
        if array is None:
            _check_scalar(value)
            return value
        ways = {"copy_in": hint.copy_in, "copy_out": hint.copy_out}
        if isinstance(array, np.ndarray):
            plain_dtype(array.dtype)
            record, readonly = isinstance(value, np.void), not array.flags.writeable
            self.hosts.append(Visitor(path, array, array.ctypes.data, record, readonly, **ways))
        elif array._storage.foreign:
            record, readonly = isinstance(array, DeviceRecord), array._storage.readonly
            self._foreign.append(Visitor(path, array, array.address, record, readonly, **ways))
        return array

    def readonly(self) -> list[Visitor]:
        return [visitor for visitor in self.hosts + self._foreign if visitor.readonly]

    def bring(self, written: Collection[Path]) -> None:
        for visitor in self.readonly():
            if visitor.copy_out and visitor.path in written:
                name = arguments.label(self._dispatcher, visitor.path)
                raise ValueError(f"{name} is read-only, and the kernel writes to it. Pass a copy.")
        for cluster in self._clusters:
            if cluster.end > cluster.start:
                cluster.bring(self._stream)

    def send_back(self, written: Collection[Path], wait: bool) -> None:
        for cluster in self._clusters:
            changed = [v for v in cluster.visitors if v.copy_out and v.path in written]
            if changed and cluster.end > cluster.start:
                cluster.send_back(changed, self._stream, wait)


def _check_scalar(value: Any) -> None:
    try:
        flatten([arguments.typeof(value)])
    except (TypeError, ValueError, errors.NumbaError):
        remedy = "Make it an array with np.asarray." if isinstance(value, list) else ""
        raise TypeError(
            f"a kernel takes arrays, numbers, records and tuples of them, not a "
            f"{type(value).__name__}. {remedy}".strip()
        ) from None


def _naming(error: Exception, dispatcher: Any, path: Sequence[int]) -> Exception:
    kind = OverflowError if isinstance(error, OverflowError) else TypeError
    return kind(f"{arguments.label(dispatcher, tuple(path))}: {error}")
