"""The few calls of NVIDIA's driver that sharing memory takes. Nothing else loads that library."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import nv_runtime

_LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_OPAQUE_FD = 1
_POINTER_DEVICE_ORDINAL = 9


class CudaError(RuntimeError):
    """A call of NVIDIA's driver failed."""


class _MemoryHandle(ctypes.Structure):
    """``CUDA_EXTERNAL_MEMORY_HANDLE_DESC``, whose union of two pointers starts with the fd."""

    _fields_ = (
        ("type", c_int),
        ("handle", c_uint64 * 2),
        ("size", c_uint64),
        ("flags", c_uint),
        ("reserved", c_uint * 16),
    )


class _BufferRange(ctypes.Structure):
    """``CUDA_EXTERNAL_MEMORY_BUFFER_DESC``."""

    _fields_ = (
        ("offset", c_uint64),
        ("size", c_uint64),
        ("flags", c_uint),
        ("reserved", c_uint * 16),
    )


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    return None if library.cuInit(0) else library


def is_present() -> bool:
    return _library() is not None


def _call(name: str, *args: Any) -> None:
    library = _library()
    if code := getattr(library, name)(*args):
        text = c_char_p()
        library.cuGetErrorString(code, byref(text))  # type: ignore[union-attr]
        raise CudaError(f"{name} failed: {(text.value or b'unknown error').decode()} ({code})")


class Card:
    """A CUDA device, through the primary context, which CuPy, PyTorch and Numba share."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._handle, identity = c_int(), ctypes.create_string_buffer(16)
        _call("cuDeviceGet", byref(self._handle), ordinal)
        _call("cuDeviceGetUuid", identity, self._handle)
        self.uuid = identity.raw
        self._lock = threading.Lock()
        self._mapped: dict[object, int] = {}

    @functools.cached_property
    def _context(self) -> c_void_p:
        context = c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(context), self._handle)
        return context

    def _call(self, name: str, *args: Any) -> None:
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            _call(name, *args)
        finally:
            _call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def synchronize(self) -> None:
        """Wait for every CUDA stream."""
        self._call("cuCtxSynchronize")

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Copy between any two addresses that CUDA knows, after its work so far, and wait."""
        self.synchronize()
        self._call("cuMemcpy", c_uint64(target), c_uint64(source), c_size_t(nbytes))
        self.synchronize()

    def can_map(self, device: nv_runtime.Device) -> bool:
        return device.info.uuid == self.uuid and device.features.external_memory

    def address_of(self, buffer: nv_runtime.Buffer) -> int:
        """Where CUDA sees a Vulkan buffer. Its whole block stays mapped until that is freed."""
        with self._lock:
            if buffer.allocation not in self._mapped:
                self._mapped[buffer.allocation] = self._map(buffer.allocation)
            return self._mapped[buffer.allocation] + buffer.offset

    def _map(self, allocation: nv_runtime.Allocation) -> int:
        memory, address, fd = c_void_p(), c_uint64(), allocation.export_fd()
        handle = _MemoryHandle(_OPAQUE_FD, (fd, 0), allocation.nbytes)
        try:
            self._call("cuImportExternalMemory", byref(memory), byref(handle))
        except CudaError:
            os.close(fd)  # CUDA takes it over only on success.
            raise

        def unmap() -> None:
            self._mapped.pop(allocation, None)
            with contextlib.suppress(CudaError):  # At exit, CUDA may have gone first.
                if address.value:
                    self._call("cuMemFree_v2", address)
                self._call("cuDestroyExternalMemory", memory)

        allocation.on_free(unmap)
        whole = _BufferRange(0, allocation.nbytes)
        self._call("cuExternalMemoryGetMappedBuffer", byref(address), memory, byref(whole))
        return address.value


@functools.cache
def cards() -> tuple[Card, ...]:
    count = c_int()
    if is_present():
        _call("cuDeviceGetCount", byref(count))
    return tuple(map(Card, range(count.value)))


def card_sharing(device: nv_runtime.Device) -> Card | None:
    """The CUDA device that can map this one's memory."""
    return next((card for card in cards() if card.can_map(device)), None)


def card_holding(address: int) -> Card:
    ordinal = c_int()
    _call("cuPointerGetAttribute", byref(ordinal), _POINTER_DEVICE_ORDINAL, c_uint64(address))
    return cards()[max(ordinal.value, 0)]
