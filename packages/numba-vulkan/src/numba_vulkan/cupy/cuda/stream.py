"""Streams and events. They are the package's own, so kernels take them too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba_vulkan.cupy.absent import stand_in
from numba_vulkan.cupy.cuda.device import Device
from numba_vulkan.cupy.modules import missing_from
from numba_vulkan.device import streams
from numba_vulkan.device.devices import get_device


class Event(streams.Event):
    def __init__(
        self, block: bool = False, disable_timing: bool = False, interprocess: bool = False
    ) -> None:
        super().__init__(timing=not disable_timing)

    @property
    def done(self) -> bool:
        return self.query()

    def record(self, stream: streams.StreamLike = None) -> None:
        """Mark the end of the work so far on `stream`, or else on the current one."""
        super().record(streams.current_stream() if stream is None else stream)


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """The milliseconds between two events."""
    return start_event.elapsed_time(end_event)


class _Null:
    """``Stream.null``, which is looked up late, since it belongs to the current device."""

    def __get__(self, instance: object, owner: type[Stream]) -> Stream:
        return Stream(null=True)


class Stream(streams.Stream):
    """A stream on the current device. It always keeps its order with the default one."""

    null = ptds = _Null()
    #: Other libraries are given the default stream, which every stream keeps its order with.
    ptr = 0
    is_non_blocking = False
    begin_capture = stand_in("cupy.cuda.Stream", "begin_capture")

    def __init__(
        self,
        null: bool = False,
        non_blocking: bool = False,
        ptds: bool = False,
        priority: int | None = None,
    ) -> None:
        super().__init__(raw=get_device().raw.default_stream if null or ptds else None)

    @property
    def done(self) -> bool:
        return self.query()

    @property
    def device_id(self) -> int:
        return Device(self.device).id

    def is_capturing(self) -> bool:
        return False

    def record(self, event: Event | None = None) -> Event:
        event = event or Event(disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def launch_host_func(self, callback: Callable[[Any], object], arg: Any) -> None:
        """Call ``callback(arg)`` after the work so far and before any later, by waiting for it."""
        self.synchronize()
        callback(arg)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, streams.Stream) and other.raw is self.raw

    def __hash__(self) -> int:
        return hash(self.raw)


class ExternalStream(Stream):
    """A stream of another library's. Work goes to the default stream, which all others follow."""

    def __init__(self, ptr: int, device_id: int = -1) -> None:
        super().__init__(null=True)


def get_current_stream(device_id: int = -1) -> Stream:
    with Device(None if device_id < 0 else device_id):
        stream = streams.current_stream()
        if isinstance(stream, Stream):
            return stream
        same = Stream(null=True)
        same.raw = stream.raw
        return same


__getattr__ = missing_from("cupy.cuda.stream")
