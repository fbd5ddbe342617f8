"""Parts of SciPy for the arrays of `numba_vulkan.numpy`, computed on the device."""

from numba_vulkan.scipy import fft, linalg, ndimage, signal, special

__all__ = ["fft", "linalg", "ndimage", "signal", "special"]
