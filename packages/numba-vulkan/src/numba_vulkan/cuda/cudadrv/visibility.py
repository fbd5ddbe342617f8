"""Which devices a CUDA program sees, and in which order."""

from __future__ import annotations

import uuid

from numba.core import config

from numba_vulkan.base.settings import CUDA_VISIBLE_DEVICES
from numba_vulkan.device import devices
from numba_vulkan.device.current import current
from nv_runtime import DeviceInfo, NoDeviceError


def uuid_of(info: DeviceInfo) -> str:
    return f"GPU-{uuid.UUID(bytes=info.uuid)}"


def visible_devices() -> list[DeviceInfo]:
    """Programs take device 0 for the best and spread work over all.

    So the preferred device comes first, and no CPU driver follows it. ``CUDA_VISIBLE_DEVICES``
    picks from that list. If nothing is left, this raises `NoDeviceError`.
    """
    if config.DISABLE_CUDA:
        raise NoDeviceError("CUDA is disabled, since NUMBA_DISABLE_CUDA is set.")
    first = devices.preferred_device()
    others = (d for d in devices.list_devices() if d.index != first.index and d.kind != "cpu")
    found = [first, *others]
    if not CUDA_VISIBLE_DEVICES.is_set():
        return found
    text = CUDA_VISIBLE_DEVICES.text() or ""
    if picked := _picked(found, text):
        return picked
    raise NoDeviceError(
        f"{CUDA_VISIBLE_DEVICES.name} is {text!r}, which hides every device. Unset it, or give "
        f"numbers from 0 to {len(found) - 1}."
    )


def _picked(found: list[DeviceInfo], text: str) -> list[DeviceInfo]:
    """As in CUDA, an entry is a number or the start of a UUID, and a wrong one ends the list."""
    picked: list[DeviceInfo] = []
    for entry in map(str.strip, text.split(",")):
        named = [
            info
            for number, info in enumerate(found)
            if entry == str(number)
            or (entry.startswith("GPU-") and uuid_of(info).startswith(entry))
        ]
        if len(named) != 1 or named[0] in picked:
            break
        picked += named
    return picked


def visible_device() -> devices.Device:
    """This thread's device. Where the environment hides some, it starts as the first visible."""
    if config.DISABLE_CUDA or CUDA_VISIBLE_DEVICES.is_set():
        first = visible_devices()[0]
        if current.device is None and devices._selected is None:
            devices.select_device(first.index)
    return devices.get_device()
