"""Run compute SPIR-V on any Vulkan device."""

from .allocation import Allocation
from .buffer import Buffer
from .device import Device, open_device
from .discovery import DeviceInfo, find_device, list_devices
from .errors import (
    ArgumentError,
    ClosedError,
    DeviceLostError,
    FeatureError,
    ForkError,
    LimitError,
    ModuleError,
    NoDeviceError,
    OutOfMemoryError,
    VulkanError,
)
from .events import Event, Timer
from .features import Features
from .pipeline import Pipeline
from .profiles import PROFILES
from .recording import Recording
from .spirv import Binding, Constant, EntryPoint, Module, read_module
from .stream import Stream
from .values import Field

__all__ = [
    "PROFILES",
    "Allocation",
    "ArgumentError",
    "Binding",
    "Buffer",
    "ClosedError",
    "Constant",
    "Device",
    "DeviceInfo",
    "DeviceLostError",
    "EntryPoint",
    "Event",
    "FeatureError",
    "Features",
    "Field",
    "ForkError",
    "LimitError",
    "Module",
    "ModuleError",
    "NoDeviceError",
    "OutOfMemoryError",
    "Pipeline",
    "Recording",
    "Stream",
    "Timer",
    "VulkanError",
    "find_device",
    "list_devices",
    "open_device",
    "read_module",
]
