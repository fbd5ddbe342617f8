"""Transposing a matrix on the device."""

from __future__ import annotations

from numba_vulkan.arrays import DeviceArray, device_array


def transpose(a: DeviceArray, b: DeviceArray | None = None) -> DeviceArray:
    """Write the transpose of `a` into `b`, by default a new array, and return `b`."""
    if a.ndim != 2:
        raise ValueError(f"transpose takes a matrix, not an array of shape {a.shape}")
    if b is None:
        b = device_array(a.shape[::-1], a.dtype, stream=a.stream)
    b[...] = a.swapaxes(0, 1)
    return b
