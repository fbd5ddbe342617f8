"""Recording launches once, to run them many times for the cost of one call."""

from __future__ import annotations

import nv_runtime
from numba_vulkan.device import tracing
from numba_vulkan.device.current import current, refuse_while_recording
from numba_vulkan.device.devices import Device, get_device
from numba_vulkan.device.streams import Stream, stream_on

__all__ = ["Recording", "record"]


class Recording:
    """The launches, fills and copies between device arrays that a ``with`` block held.

    Grids and scalar arguments stay as they were recorded. Arrays are read at each replay, and
    live as long as the recording.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._raw = (device._checker or device.raw).recording()
        self._state = "new"
        self._prints = False

    def __enter__(self) -> Recording:
        refuse_while_recording("start another recording")
        if self._state != "new":
            raise RuntimeError("a recording is made once. Start another with record().")
        self.device._backlog.start()
        self._state, current.recording = "open", self
        tracing.detours.append(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self._state = "cut short"
        try:
            self.device._backlog.start()
            self._state = "cut short" if kind else "complete"
        finally:
            current.recording = None
            tracing.detours.remove(self)

    def replay(self, stream: Stream | int | None = None) -> None:
        """Queue all that was recorded, in order."""
        refuse_while_recording("replay")
        if self._state != "complete":
            raise RuntimeError(
                f"this recording is {self._state}: its 'with' block must end, with no error, first."
            )
        on = self.device.default_stream if stream is None else stream_on(self.device, stream)
        self.device._backlog.start()
        if tracing.detours or self._prints:
            with tracing.traced("replay", on), self.device._mailboxes.printing():
                on.raw.replay(self._raw)
        else:
            on.raw.replay(self._raw)

    __call__ = replay

    def _take(self, device: Device, used: tuple[object, ...]) -> nv_runtime.Recording:
        """What to record a command into, which needs the objects in `used`."""
        if device is not self.device:
            refuse_while_recording(f"use {device} beside {self.device}")
        self._raw.keep(*used)
        self._prints |= any(getattr(item, "prints", False) for item in used)
        return self._raw


def record(device: int | str | Device | None = None) -> Recording:
    """Within ``with record() as steps:`` this thread's launches are noted, and not run.

    ``steps.replay()`` runs them.
    """
    return Recording(get_device(device))
