"""Lets a profiler see each launch and transfer."""

from numba_vulkan.device.tracing import Activity, listening

__all__ = ["Activity", "listening"]
