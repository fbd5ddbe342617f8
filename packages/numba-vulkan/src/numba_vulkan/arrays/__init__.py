"""Arrays in a device's memory, and host arrays that it can reach."""

from numba_vulkan.arrays.array import DeviceArray, DeviceRecord
from numba_vulkan.arrays.creation import device_array, device_array_like, to_device
from numba_vulkan.arrays.pinned import MappedArray, mapped_array, pinned_array

__all__ = [
    "DeviceArray",
    "DeviceRecord",
    "MappedArray",
    "device_array",
    "device_array_like",
    "mapped_array",
    "pinned_array",
    "to_device",
]
