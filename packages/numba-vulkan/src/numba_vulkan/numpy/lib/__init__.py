"""What NumPy keeps under ``numpy.lib``."""

from numba_vulkan.numpy.lib import array_utils, stride_tricks

__all__ = ["array_utils", "stride_tricks"]
