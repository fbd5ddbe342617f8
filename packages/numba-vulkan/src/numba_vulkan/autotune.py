"""Choosing the fastest of several launches, on the Vulkan device."""

from numba_vulkan.tuning.launches import autotune

__all__ = ["autotune"]
