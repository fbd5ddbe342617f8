"""Devices, streams and events."""

from numba_vulkan.device.devices import (
    Device,
    event,
    get_device,
    list_devices,
    open_device,
    select_device,
    stream,
    synchronize,
)
from numba_vulkan.device.streams import Event, Stream

__all__ = [
    "Device",
    "Event",
    "Stream",
    "event",
    "get_device",
    "list_devices",
    "open_device",
    "select_device",
    "stream",
    "synchronize",
]
