"""`jit`, and the object that it returns."""

from numba_vulkan.base.faults import raise_kernel_error
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit

__all__ = ["VulkanDispatcher", "jit", "raise_kernel_error"]
