"""What each thread works with: its device, and the recording that it is making."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import nv_runtime
    from numba_vulkan.device.devices import Device
    from numba_vulkan.device.recording import Recording
    from numba_vulkan.device.streams import Stream


class _Current(threading.local):
    """What a thread works with."""

    device: Device | None = None
    #: The devices to go back to as ``with device:`` blocks end.
    outer: tuple[Device | None, ...] = ()
    recording: Recording | None = None
    #: Where array operations go, and the streams to go back to as ``with stream:`` blocks end.
    stream: Stream | None = None
    outer_streams: tuple[Stream | None, ...] = ()


current = _Current()


def refuse_while_recording(action: str) -> None:
    if current.recording is not None:
        raise RuntimeError(
            f"cannot {action} while recording. A recording holds launches, fills and copies on "
            "device arrays alone; do the rest before or after its 'with' block."
        )


@contextlib.contextmanager
def recorded_in(recording: Recording | None) -> Iterator[None]:
    """Work that was put off goes where it would have gone when it was asked for."""
    outer, current.recording = current.recording, recording
    try:
        yield
    finally:
        current.recording = outer


def commands_of(stream: Stream, *used: object) -> nv_runtime.Stream | nv_runtime.Recording:
    """Where work for `stream` goes: to it, or to the recording that this thread is making."""
    recording = current.recording
    return stream.raw if recording is None else recording._take(stream.device, used)
