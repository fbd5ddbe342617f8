"""Everything that the runtime raises."""


class VulkanError(RuntimeError):
    """The base of the runtime's errors, and a driver's failure that has no class of its own."""


class NoDeviceError(VulkanError):
    """There is no loader, no driver, or no device that fits the request."""


class DeviceLostError(VulkanError):
    """The device has stopped for good, and the contents of its buffers are gone."""


class ForkError(VulkanError):
    """Vulkan was used in the child of a ``fork``, where the driver's state is not valid."""


class ClosedError(VulkanError):
    """A closed device or a freed buffer was used."""


class FeatureError(VulkanError):
    """The device lacks a feature that was asked for."""


class OutOfMemoryError(VulkanError, MemoryError):
    """The device or the host has no room. The device can still be used."""


class LimitError(VulkanError, ValueError):
    """A figure is above what the device allows."""


class ModuleError(VulkanError, ValueError):
    """A module is not well-formed compute SPIR-V."""


class ArgumentError(VulkanError, ValueError):
    """Arguments do not fit the module, the buffer or the device they were given to."""
