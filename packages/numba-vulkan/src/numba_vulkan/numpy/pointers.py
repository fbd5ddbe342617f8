"""An array's ``data``, as CuPy has it: a place in a device's memory."""

from __future__ import annotations

from dataclasses import dataclass

from numba_vulkan.arrays.storage import Pointer
from numba_vulkan.device.devices import Device


@dataclass(frozen=True)
class Memory:
    """Bytes on a device, which this keeps alive."""

    start: Pointer
    size: int

    @property
    def ptr(self) -> int:
        """The address as Vulkan has it. It tells places apart, and means nothing to CUDA."""
        return self.start.storage.address + self.start.offset


@dataclass(frozen=True)
class MemoryPointer:
    """``ndarray(shape, dtype, pointer, strides)`` is a view of what lies there."""

    mem: Memory
    offset: int

    @property
    def place(self) -> Pointer:
        return Pointer(self.mem.start.storage, self.mem.start.offset + self.offset)

    @property
    def ptr(self) -> int:
        return self.mem.ptr + self.offset

    @property
    def device(self) -> Device:
        return self.mem.start.storage.device

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> MemoryPointer:
        return MemoryPointer(self.mem, self.offset + offset)
