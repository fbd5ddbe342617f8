"""Listing the devices, and choosing one."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, field

from nv_runtime.errors import NoDeviceError, OutOfMemoryError, VulkanError
from nv_runtime.features import Features
from nv_runtime.settings import setting
from nv_runtime.vulkan.adapter import Adapter
from nv_runtime.vulkan.instance import Instance, get_instance
from nv_runtime.vulkan.loader import install_advice

#: By ``VkPhysicalDeviceType``.
_KINDS = ("other", "integrated", "discrete", "virtual", "cpu")
_PREFERENCE = ("discrete", "integrated", "virtual", "other", "cpu")


@dataclass(frozen=True)
class DeviceInfo:
    """A device that can be opened."""

    #: The position in `list_devices`.
    index: int
    name: str
    #: One of "discrete", "integrated", "virtual", "cpu" and "other".
    kind: str
    vendor_id: int
    device_id: int
    #: The driver's name and version.
    driver: str
    api_version: tuple[int, int, int]
    #: The 16 bytes by which other APIs, such as CUDA, know the same device.
    uuid: bytes
    memory_bytes: int
    features: Features = field(repr=False)
    _adapter: Adapter = field(repr=False, compare=False)


def _describe(index: int, adapter: Adapter) -> DeviceInfo:
    properties = adapter.properties
    return DeviceInfo(
        index=index,
        name=adapter.name,
        kind=_KINDS[properties.deviceType],
        vendor_id=properties.vendorID,
        device_id=properties.deviceID,
        driver=f"{properties.driverName} {properties.driverInfo or properties.driverVersion}",
        api_version=adapter.api_version,
        uuid=bytes(properties.deviceUUID),
        memory_bytes=adapter.features.memory_bytes,
        features=adapter.features,
        _adapter=adapter,
    )


@functools.cache
def _survey(instance: Instance) -> tuple[DeviceInfo, ...]:
    try:
        handles = instance.vk.enumerate(
            "vkEnumeratePhysicalDevices", "VkPhysicalDevice", instance.handle
        )
    except OutOfMemoryError:
        raise
    except VulkanError as error:
        raise NoDeviceError(f"found no Vulkan device: {error} {install_advice()}") from None
    adapters = [Adapter(instance, handle) for handle in handles]
    usable = [adapter for adapter in adapters if not adapter.unusable]
    if not usable:
        reasons = "".join(f" {item.name} is of no use: {item.unusable}." for item in adapters)
        raise NoDeviceError(f"found no usable Vulkan device.{reasons} {install_advice()}")
    return tuple(_describe(index, adapter) for index, adapter in enumerate(usable))


def list_devices() -> list[DeviceInfo]:
    """The devices with Vulkan 1.2 and buffer device addresses.

    Where there is none, `NoDeviceError` says why and what to install.
    """
    return list(_survey(get_instance()))


def find_device(which: int | str | DeviceInfo | None = None) -> DeviceInfo:
    """The device with this index, or with this in its name, whatever the case.

    The default is ``$NV_RUNTIME_DEVICE``. Among several, a discrete GPU comes first and a CPU last.
    """
    devices = list_devices()
    if isinstance(which, DeviceInfo):
        return which
    if which is None:
        which = setting("NV_RUNTIME_DEVICE") or ""
    if not isinstance(which, str):
        matches = [device for device in devices if device.index == operator.index(which)]
    elif which.isdecimal() and len(which) <= 2:
        matches = [device for device in devices if device.index == int(which)]
    else:
        matches = [device for device in devices if which.lower() in device.name.lower()]
    if not matches:
        choices = "; ".join(f"{device.index}: {device.name}" for device in devices)
        raise NoDeviceError(f"no Vulkan device matches {which!r}. The devices are {choices}.")
    return min(matches, key=lambda device: _PREFERENCE.index(device.kind))
