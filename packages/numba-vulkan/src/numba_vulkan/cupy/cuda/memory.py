"""Memory pools. Each device has one of its own, and every pool here is a view of that."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from numba_vulkan.arrays import DeviceArray, pinned_array
from numba_vulkan.cupy.modules import missing_from
from numba_vulkan.device.devices import get_device
from numba_vulkan.numpy import asarray, ndarray
from numba_vulkan.numpy.pointers import Memory, MemoryPointer
from nv_runtime import OutOfMemoryError

__all__ = [
    "MemoryAsyncPool",
    "MemoryPointer",
    "MemoryPool",
    "OutOfMemoryError",
    "PinnedMemoryPool",
    "UnownedMemory",
    "alloc",
    "alloc_pinned_memory",
    "get_allocator",
    "malloc_async",
    "malloc_managed",
    "set_allocator",
    "set_pinned_memory_allocator",
    "using_allocator",
]

_Allocator = Callable[[int], Any] | None


def UnownedMemory(ptr: int, size: int, owner: object, device_id: int = -1) -> Memory:
    """Bytes within the array `owner`, or on an NVIDIA card those at one of CUDA's addresses."""
    if isinstance(owner, ndarray | DeviceArray):
        whole = asarray(owner).data.mem
        if whole.ptr <= ptr <= ptr + size <= whole.ptr + whole.size:
            return Memory(MemoryPointer(whole, ptr - whole.ptr).place, size)
    interface = {"shape": (size,), "typestr": "|u1", "data": (ptr, False), "version": 3}
    theirs = SimpleNamespace(__cuda_array_interface__=interface, owner=owner)
    return Memory(asarray(theirs).data.place, size)


def alloc(size: int) -> MemoryPointer:
    return ndarray((size,), np.uint8).data


malloc_async = malloc_managed = alloc


def alloc_pinned_memory(size: int) -> np.ndarray:
    """Bytes that ``numpy.frombuffer`` takes."""
    return pinned_array(size, np.uint8)


class MemoryPool:
    """The current device's pool."""

    _host = False
    _limit = 0

    def __init__(self, allocator: _Allocator = None) -> None:
        pass

    def malloc(self, size: int) -> Any:
        return alloc_pinned_memory(size) if self._host else alloc(size)

    def _bytes(self) -> tuple[int, int]:
        device = get_device()
        device.synchronize()  # Deferred arrays have no memory yet, and keep dropped ones alive.
        return device.raw.pool_info(host=self._host)

    def used_bytes(self) -> int:
        return self._bytes()[0]

    def total_bytes(self) -> int:
        return self._bytes()[1]

    def free_bytes(self) -> int:
        used, total = self._bytes()
        return total - used

    def n_free_blocks(self) -> int:
        """Free memory is not kept in blocks, so it counts as one."""
        return min(self.free_bytes(), 1)

    def free_all_blocks(self, stream: object = None) -> None:
        get_device().raw.trim()

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        """Note a limit, for `get_limit`. Nothing enforces it."""
        self._limit = size or int((fraction or 0) * get_device().memory_info()[1])

    def get_limit(self) -> int:
        return self._limit


class PinnedMemoryPool(MemoryPool):
    _host = True


MemoryAsyncPool = MemoryPool
_pool, _pinned_pool = MemoryPool(), PinnedMemoryPool()


def get_default_memory_pool() -> MemoryPool:
    return _pool


def get_default_pinned_memory_pool() -> PinnedMemoryPool:
    return _pinned_pool


def get_allocator() -> _Allocator:
    return _pool.malloc


def set_allocator(allocator: _Allocator = None) -> None:
    """Has no effect: arrays always come from the device's pool."""


set_pinned_memory_allocator = set_allocator


@contextlib.contextmanager
def using_allocator(allocator: _Allocator = None) -> Iterator[None]:
    yield


__getattr__ = missing_from("cupy.cuda.memory")
