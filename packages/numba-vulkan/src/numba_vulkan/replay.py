"""Recording launches once, to run them many times for the cost of one call."""

from numba_vulkan.device.recording import Recording, record

__all__ = ["Recording", "record"]
