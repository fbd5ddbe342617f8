"""Devices, and which of them each thread works on."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
import weakref
from typing import TYPE_CHECKING, Any, NoReturn

import nv_runtime
from numba_vulkan.base import settings
from numba_vulkan.base.handing import Handed
from numba_vulkan.device import profiling
from numba_vulkan.device.backlog import Backlog
from numba_vulkan.device.current import current, refuse_while_recording
from numba_vulkan.device.echoes import Echoes
from numba_vulkan.device.mailboxes import Mailboxes
from numba_vulkan.device.streams import Event, Stream

if TYPE_CHECKING:
    from numba_vulkan.checking.checker import Checker
    from nv_compiler import Features

_checker_type: Handed[type[Checker]] = Handed("checker")
_lock = threading.RLock()
_shared: dict[int, Device] = {}
#: The device that a thread starts with.
_selected: Device | None = None


class Device:
    """An open device. ``with device:`` makes it this thread's for the length of the block."""

    def __init__(self, raw: nv_runtime.Device) -> None:
        #: The device as nv-runtime sees it.
        self.raw = raw
        self.name = raw.name
        self.index = raw.info.index
        self.closed = False
        self._mailboxes = Mailboxes(raw)
        self._backlog = Backlog(raw.features.memory_bytes)
        #: One object for each kind of array, so that a launch can compare them by identity.
        self._kinds: dict[Any, Any] = {}
        #: The pipelines of each compiled kernel.
        self._programs: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        #: The kernels that were built for whole arrays, and their launches, by pattern.
        self._routines: dict[Any, Any] = {}
        self._plans: dict[Any, Any] = {}
        self._checker = _checker_type.value(raw) if settings.CHECK.is_on() else None
        #: What carries work and data between it and CUDA, by class.
        self._bridges: dict[type, Any] = {}
        self.default_stream = Stream(self, raw.default_stream)
        self._profiling = profiling.watch(self)

    @functools.cached_property
    def features(self) -> Features:
        """What kernels are compiled for."""
        from numba_vulkan.device.probing import features_of

        found = features_of(self.raw)
        return dataclasses.replace(found, checked=True) if self._checker else found

    @functools.cached_property
    def _locks(self) -> nv_runtime.Buffer:
        """What all kernels take turns by, where the device has no 64-bit atomics."""
        from nv_compiler.shader import LOCK_BYTES

        locks = self.raw.to_buffer(bytes(LOCK_BYTES))
        self.raw.default_stream.synchronize()
        return locks

    @functools.cached_property
    def _echoes(self) -> Echoes:
        # Threads that arrive together must share one.
        return vars(self).setdefault("_echoes", Echoes(self.raw))

    @property
    def identity(self) -> dict[str, str]:
        """What tells this device and its driver from others, in any process."""
        info = self.raw.info
        return {"name": info.name, "driver": info.driver, "uuid": info.uuid.hex()}

    def stream(self) -> Stream:
        """A new stream on this device."""
        return Stream(self)

    def synchronize(self) -> None:
        """Wait for every stream, show what kernels printed, and raise what one raised."""
        refuse_while_recording("wait for the device")
        self._backlog.start()
        self.raw.synchronize()
        self._mailboxes.deliver()

    def memory_info(self) -> tuple[int, int]:
        """The bytes that are free, and the bytes in all."""
        return self.raw.memory_info()

    def close(self) -> None:
        """Wait for the device and release it. Its arrays and streams can no longer be used."""
        try:
            # Closing is the way out of a lost device, so it does not report that again.
            with contextlib.suppress(nv_runtime.DeviceLostError), self._profiling:
                self._mailboxes.deliver_last()
        finally:
            self.closed = True
            self._mailboxes.close()
            if self._checker:
                self._checker.close()
            vars(self).pop("_echoes", None)
            self.raw.close()
            self._bridges.clear()
            for table in (self._kinds, self._routines, self._plans, self._backlog.items):
                table.clear()

    def __enter__(self) -> Device:
        current.outer += (current.device,)
        current.device = self
        return self

    def __exit__(self, *exception: object) -> None:
        current.device, current.outer = current.outer[-1], current.outer[:-1]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a device cannot be pickled or copied. Pass its index instead.")

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self.name}{', closed' if self.closed else ''}>"


#: What a user may name a device by. None is the thread's own.
Which = int | str | Device | None


def list_devices() -> list[nv_runtime.DeviceInfo]:
    """Describe the devices that kernels can run on, without opening any."""
    return nv_runtime.list_devices()


def get_device(which: int | str | Device | None = None) -> Device:
    """The device with this index or this in its name, or by default this thread's.

    A thread starts with the device last selected, else the one that ``NUMBA_VULKAN_DEVICE`` names,
    else a discrete GPU if there is one.
    """
    if which is None:
        device = current.device
        if device is None or device.closed:
            device = current.device = _default_device()
        return device
    if isinstance(which, Device):
        return which
    info = nv_runtime.find_device(which)
    with _lock:
        if info.index not in _shared or _shared[info.index].closed:
            _shared[info.index] = Device(_opened(info))
        return _shared[info.index]


def _opened(info: nv_runtime.DeviceInfo) -> nv_runtime.Device:
    """Open the device, and prepare its probes meanwhile.

    NVIDIA's driver takes 160 ms to open an H100, and Python 120 to prepare. Lavapipe takes 10.
    """
    if info.kind == "cpu":
        return nv_runtime.open_device(info)
    from numba_vulkan.device import probing

    def prepare() -> None:
        with contextlib.suppress(Exception):  # Probing will meet the same error, and raise it.
            probing.prepare(info)

    helper = threading.Thread(target=prepare, name="numba_vulkan probes")
    with contextlib.suppress(RuntimeError):  # The interpreter is exiting, or has no thread left.
        helper.start()
    try:
        return nv_runtime.open_device(info)
    finally:
        if helper.is_alive():  # So that no fork or exit finds it at work.
            helper.join()


def _default_device() -> Device:
    if _selected is not None and not _selected.closed:
        return _selected
    return get_device(preferred_device().index)


def preferred_device() -> nv_runtime.DeviceInfo:
    wanted = settings.DEVICE.text()
    try:
        return nv_runtime.find_device(wanted)
    except nv_runtime.NoDeviceError as error:
        if wanted:
            error.add_note(f"{settings.DEVICE.name} is set to {wanted!r}.")
        raise


def select_device(which: int | str | Device) -> Device:
    """Work on this device in this thread, and in threads that have not used one yet."""
    global _selected
    _selected = current.device = device = get_device(which)
    return device


def open_device(which: int | str | None = None, **masked: Any) -> Device:
    """Open a device anew, with memory and streams apart from those of `get_device`.

    Keywords lower its features, to stand in for a smaller one: ``float64=False``, or
    ``**nv_runtime.PROFILES["mali"]``.
    """
    info = preferred_device() if which is None else which
    return Device(nv_runtime.open_device(info, mask=masked or None))


def stream() -> Stream:
    """A new stream on this thread's device."""
    return get_device().stream()


def event(timing: bool = True) -> Event:
    """A new event. Without `timing` it is cheaper, and serves only to wait."""
    return Event(timing)


def synchronize() -> None:
    """Wait for this thread's device, show what kernels printed, and raise what one raised."""
    get_device().synchronize()
