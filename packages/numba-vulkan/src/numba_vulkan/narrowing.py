"""Which 64-bit types a kernel computes in 32 bits."""

from numba_vulkan.base.modes import Mode

__all__ = ["Mode"]
