"""An array's ``data``, as CuPy has it: a place in a device's memory."""

from __future__ import annotations

from dataclasses import dataclass

from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.devices import Device


@dataclass(frozen=True)
class MemoryPointer:
    """``ndarray(shape, dtype, pointer, strides)`` is a view of what lies there."""

    #: The allocation, which this keeps alive.
    mem: Storage
    #: The address as Vulkan has it. It tells places apart, and means nothing to CUDA.
    ptr: int

    @property
    def device(self) -> Device:
        return self.mem.device

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> MemoryPointer:
        return MemoryPointer(self.mem, self.ptr + offset)
