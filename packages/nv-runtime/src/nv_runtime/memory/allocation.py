"""One block of the driver's memory, with the one ``VkBuffer`` that spans it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nv_runtime.errors import FeatureError
from nv_runtime.vulkan.adapter import BUFFER_USAGE, CACHED, COHERENT, DEVICE_LOCAL, VISIBLE
from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import VK, chain, ffi, struct

_OPAQUE_FD = VK.EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
_HOST_POINTER = VK.EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
_WHOLE_SIZE = 2**64 - 1


@dataclass(frozen=True)
class Placement:
    """What a memory type must be, should be and should not be, as ``VkMemoryPropertyFlags``."""

    required: int
    preferred: int = 0
    avoided: int = 0

    def choose(self, types: Sequence[tuple[int, int]], heaps: Sequence[int], allowed: int) -> int:
        """The best of the (flags, heap) `types` whose bit is set in `allowed`."""
        ranked = [
            (flags & self.preferred != self.preferred, flags & self.avoided, -heaps[heap], index)
            for index, (flags, heap) in enumerate(types)
            # Protected, lazily allocated and AMD's uncached memory are for other uses.
            if allowed >> index & 1
            and flags & self.required == self.required
            and not flags & ~(DEVICE_LOCAL | VISIBLE | COHERENT | CACHED)
        ]
        if not ranked:
            raise FeatureError(f"the device has no memory with properties {self.required:#x}.")
        return min(ranked)[-1]


#: A discrete card's window into its own memory may be small, and reading through it is slow.
ON_DEVICE = Placement(DEVICE_LOCAL, avoided=VISIBLE)
#: AMD's integrated devices call only their uncached memory their own, though it is all one.
UNIFIED = Placement(VISIBLE | COHERENT | CACHED, preferred=DEVICE_LOCAL)
ON_HOST = Placement(VISIBLE | COHERENT, preferred=CACHED, avoided=DEVICE_LOCAL)
#: Reading uncached memory is many times slower than invalidating a cache.
STAGING = Placement(VISIBLE, preferred=CACHED, avoided=DEVICE_LOCAL)


class Mapping:
    """Mapped memory as NumPy sees it. Arrays made from it keep `owner` alive."""

    def __init__(self, pointer: int, nbytes: int, *owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (pointer, False),
            "shape": (nbytes,),
            "typestr": "|u1",
        }


class Allocation:
    """A block of the driver's memory, in which one or more buffers lie."""

    def __init__(
        self,
        context: Context,
        nbytes: int,
        placement: Placement,
        *,
        exportable: bool = False,
        imported: tuple[int, object] | None = None,
    ) -> None:
        self._context = context
        self._exportable = exportable
        self._callbacks: list[Callable[[], object]] = []
        self._mappings: weakref.WeakSet[Mapping] = weakref.WeakSet()
        self._memory = None
        #: The host's address of the block, or 0 if it is not mapped.
        self._pointer = imported[0] if imported else 0
        info = struct("BufferCreateInfo", size=nbytes, usage=BUFFER_USAGE)
        if exportable or imported:
            kind = _HOST_POINTER if imported else _OPAQUE_FD
            info = chain(info, struct("ExternalMemoryBufferCreateInfo", handleTypes=kind))
        self._buffer = context.create("Buffer", info)
        try:
            self._back(nbytes, placement, imported)
        except BaseException:
            self._free()
            raise
        address = struct("BufferDeviceAddressInfo", buffer=self._buffer)
        self._address: int = context.vk.vkGetBufferDeviceAddress(context.handle, address)

    def _back(self, nbytes: int, placement: Placement, imported: tuple[int, object] | None) -> None:
        context, adapter = self._context, self._context.adapter
        needs = ffi.new("VkMemoryRequirements*")
        context.vk.vkGetBufferMemoryRequirements(context.handle, self._buffer, needs)
        allowed = needs.memoryTypeBits
        extras = [struct("MemoryAllocateFlagsInfo", flags=VK.MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)]
        if self._exportable:
            extras.append(struct("ExportMemoryAllocateInfo", handleTypes=_OPAQUE_FD))
        if imported:
            pointer = ffi.cast("void*", self._pointer)
            found = struct("MemoryHostPointerPropertiesEXT")
            context.call("vkGetMemoryHostPointerPropertiesEXT", _HOST_POINTER, pointer, found)
            allowed &= found.memoryTypeBits
            extras.append(
                struct(
                    "ImportMemoryHostPointerInfoEXT", handleType=_HOST_POINTER, pHostPointer=pointer
                )
            )
        #: The size of the block, which whoever imports it must give.
        self.nbytes: int = nbytes if imported else needs.size
        index = placement.choose(adapter.memory_types, adapter.heap_sizes, allowed)
        info = struct("MemoryAllocateInfo", allocationSize=self.nbytes, memoryTypeIndex=index)
        self._memory = context.create("DeviceMemory", chain(info, *extras))
        context.call("vkBindBufferMemory", self._buffer, self._memory, 0)
        if imported:
            context.handles.borrowed[id(self._memory)] = imported[1]
        elif placement.required & VISIBLE:
            mapped = ffi.new("void**")
            context.call("vkMapMemory", self._memory, 0, _WHOLE_SIZE, 0, mapped)
            self._pointer = int(ffi.cast("uintptr_t", mapped[0]))

    def export_fd(self) -> int:
        """A new opaque file descriptor for the block, which the caller owns.

        CUDA's ``cuImportExternalMemory`` and other Vulkan devices with the same UUID take it.
        """
        context = self._context
        with context.lock:
            context.require_usable()
            if not self._exportable:
                raise FeatureError(
                    f"this memory of {context.adapter.name} cannot be exported. Only device "
                    "buffers can, and only where features.external_memory is set."
                )
            info = struct("MemoryGetFdInfoKHR", memory=self._memory, handleType=_OPAQUE_FD)
            descriptor = ffi.new("int*")
            context.call("vkGetMemoryFdKHR", info, descriptor)
        return int(descriptor[0])

    def on_free(self, callback: Callable[[], object]) -> None:
        """Call `callback` before the pool or `Device.close` hands the block back to the driver."""
        self._callbacks.append(callback)

    def _array(self, offset: int, nbytes: int, owner: object = None) -> np.ndarray:
        with self._context.lock:
            self._context.require_usable()
            mapping = Mapping(self._pointer + offset, nbytes, owner, self._context.lease)
            self._mappings.add(mapping)
        return np.asarray(mapping)

    def _exchange(self, command: str, offset: int, nbytes: int) -> None:
        """Flush or invalidate a range that is aligned to ``nonCoherentAtomSize``."""
        span = struct("MappedMemoryRange", memory=self._memory, offset=offset, size=nbytes)
        self._context.call(command, 1, span)

    def _free(self) -> None:
        while self._callbacks:
            self._callbacks.pop()()
        self._context.destroy(self._buffer, self._memory)
