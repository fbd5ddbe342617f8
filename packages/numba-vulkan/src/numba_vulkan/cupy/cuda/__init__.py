"""``cupy.cuda``: devices, streams, events and memory."""

from numba_vulkan.cuda import is_available
from numba_vulkan.cupy.cuda import device, memory, nvtx, runtime, stream
from numba_vulkan.cupy.cuda.device import Device, get_device_id
from numba_vulkan.cupy.cuda.memory import (
    MemoryAsyncPool,
    MemoryPointer,
    MemoryPool,
    PinnedMemoryPool,
    UnownedMemory,
    alloc,
    alloc_pinned_memory,
    get_allocator,
    malloc_async,
    malloc_managed,
    set_allocator,
    set_pinned_memory_allocator,
    using_allocator,
)
from numba_vulkan.cupy.cuda.stream import (
    Event,
    ExternalStream,
    Stream,
    get_current_stream,
    get_elapsed_time,
)
from numba_vulkan.cupy.modules import missing_from

__all__ = [
    "Device", "Event", "ExternalStream", "MemoryAsyncPool", "MemoryPointer", "MemoryPool",
    "PinnedMemoryPool", "Stream", "UnownedMemory",
    "alloc", "alloc_pinned_memory", "device", "get_allocator",
    "get_current_stream", "get_device_id", "get_elapsed_time", "is_available", "malloc_async",
    "malloc_managed", "memory", "nvtx", "runtime", "set_allocator", "set_pinned_memory_allocator",
    "stream", "using_allocator",
]  # fmt: skip

__getattr__ = missing_from("cupy.cuda")
