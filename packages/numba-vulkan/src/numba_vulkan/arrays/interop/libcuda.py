"""The few calls of NVIDIA's driver that sharing memory takes. Nothing else loads that library."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
import threading
import weakref
from collections.abc import Iterable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

import numpy as np

import nv_runtime

_LIBRARY = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_OPAQUE_FD = 1
_TIMELINE_SEMAPHORE_FD = 9
_POINTER_DEVICE_ORDINAL = 9
#: CUDA's default stream, as the CUDA array interface names it too.
LEGACY_STREAM = 1
_LEGACY = c_void_p(LEGACY_STREAM)
_NOT_READY = 600
_NON_BLOCKING = 1
_HOST, _DEVICE = 1, 2
_PORTABLE_AND_MAPPED = 3

#: The target, the source and the bytes of each.
Copies = Iterable[tuple[int, int, int]]
#: A function's name and its arguments.
Call = tuple[Any, ...]
#: The host waits for all of a card's streams, or for the legacy one.
AWAIT_ALL: Call = ("cuCtxSynchronize",)
AWAIT_LEGACY: Call = ("cuStreamSynchronize", _LEGACY)
_POP = [("cuCtxPopCurrent_v2", None)]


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


class _SemaphoreHandle(ctypes.Structure):
    """``CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC``."""

    _fields_ = (
        ("type", c_int),
        ("handle", c_uint64 * 2),
        ("flags", c_uint),
        ("reserved", c_uint * 16),
    )


class _Rows(ctypes.Structure):
    """``CUDA_MEMCPY2D``."""

    _fields_ = (
        *(
            (f"{side}_{member}", c_int if member == "kind" else c_uint64)
            for side in ("source", "target")
            for member in ("x", "y", "kind", "host", "device", "array", "pitch")
        ),
        ("width", c_size_t),
        ("height", c_size_t),
    )


#: ``CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS`` and ``_WAIT_PARAMS``, which start with the value.
_SemaphoreValue = c_uint64 * 18


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    return None if library.cuInit(0) else library


def is_present() -> bool:
    return _library() is not None


def _call(*call: Any) -> int:
    return make((call,))


def make(calls: Iterable[Call]) -> int:
    """Make the calls in turn. Returns the last one's code: 0, or that work is not ready yet."""
    if (library := _library()) is None:
        raise CudaError(f"CUDA's memory is reached through {_LIBRARY}, which cannot be loaded")
    code = 0
    for call in calls:
        if (code := getattr(library, call[0])(*call[1:])) and code != _NOT_READY:
            text = c_char_p()
            library.cuGetErrorString(code, byref(text))
            cause = (text.value or b"unknown error").decode()
            raise CudaError(f"{call[0]} failed: {cause} ({code})")
    return code


class Card:
    """A CUDA device, through the primary context, which CuPy, PyTorch and Numba share.

    ``with card:`` makes that context this thread's.
    """

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._handle, identity = c_int(), ctypes.create_string_buffer(16)
        _call("cuDeviceGet", byref(self._handle), ordinal)
        _call("cuDeviceGetUuid", identity, self._handle)
        self.uuid = identity.raw
        self._lock = threading.Lock()
        self._mapped: dict[nv_runtime.Allocation, Mapping] = {}

    @functools.cached_property
    def _push(self) -> list[Call]:
        context = c_void_p()
        _call("cuDevicePrimaryCtxRetain", byref(context), self._handle)
        return [("cuCtxPushCurrent_v2", context)]

    def __enter__(self) -> None:
        make(self._push)

    def __exit__(self, *exception: object) -> None:
        make(_POP)

    def make(self, calls: Iterable[Call]) -> None:
        with self:
            make(calls)

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for a CUDA stream, or by default for all of them."""
        self.make([AWAIT_ALL if stream is None else ("cuStreamSynchronize", c_void_p(stream))])

    def copy(self, copies: Copies) -> None:
        """Copy between any addresses that CUDA knows, and wait for that."""
        self.make([*plain_copies(copies), AWAIT_LEGACY])

    def can_map(self, device: nv_runtime.Device) -> bool:
        return device.info.uuid == self.uuid and device.features.external_memory

    def mapping(self, buffer: nv_runtime.Buffer) -> Mapping:
        """CUDA's view of the buffer's whole block, which lasts until that is freed or longer."""
        allocation = buffer.allocation
        with self._lock:
            if allocation not in self._mapped:
                self._mapped[allocation] = Mapping(self, allocation)
                allocation.on_free(functools.partial(self._mapped.pop, allocation))
            return self._mapped[allocation]

    def address_of(self, buffer: nv_runtime.Buffer) -> int:
        """Where CUDA sees a Vulkan buffer."""
        return self.mapping(buffer).address + buffer.offset

    def _import(self, name: str, description: ctypes.Structure) -> c_void_p:
        handle = c_void_p()
        try:
            with self:
                _call(name, byref(handle), byref(description))
        except CudaError:
            os.close(description.handle[0])  # CUDA takes the descriptor over only on success.
            raise
        return handle

    def _call_later(self, owner: object, *calls: Call) -> None:
        """Make these calls when `owner` has gone. The end of the process needs none."""

        def release() -> None:
            with contextlib.suppress(CudaError):
                self.make(calls)

        weakref.finalize(owner, release).atexit = False


class Mapping:
    """A block of Vulkan's memory at an address of CUDA's. It keeps the memory, whoever frees it."""

    def __init__(self, card: Card, allocation: nv_runtime.Allocation) -> None:
        handle = _MemoryHandle(_OPAQUE_FD, (allocation.export_fd(), 0), allocation.nbytes)
        memory, address = card._import("cuImportExternalMemory", handle), c_uint64()
        # Freeing an address that is still 0 does nothing.
        card._call_later(self, ("cuMemFree_v2", address), ("cuDestroyExternalMemory", memory))
        whole = _BufferRange(0, allocation.nbytes)
        with card:
            _call("cuExternalMemoryGetMappedBuffer", byref(address), memory, byref(whole))
        self.address = address.value


class Semaphore:
    """CUDA's end of a Vulkan semaphore. Its methods need the card's context."""

    def __init__(self, card: Card, semaphore: nv_runtime.Semaphore) -> None:
        description = _SemaphoreHandle(_TIMELINE_SEMAPHORE_FD, (semaphore.export_fd(), 0))
        handle = card._import("cuImportExternalSemaphore", description)
        card._call_later(self, AWAIT_ALL, ("cuDestroyExternalSemaphore", handle))
        self._handles = byref(handle)

    def signal(self, value: int, stream: int) -> None:
        """Have the stream signal `value` after its work so far."""
        self._queue("cuSignalExternalSemaphoresAsync", value, stream)

    def wait(self, value: int, stream: int) -> None:
        """Have the stream's later work wait for `value`."""
        self._queue("cuWaitExternalSemaphoresAsync", value, stream)

    def _queue(self, name: str, value: int, stream: int) -> None:
        _call(name, self._handles, _SemaphoreValue(value), 1, c_void_p(stream))


class PinnedMemory:
    """Zeroed pages of the host that the card reaches."""

    def __init__(self, card: Card, nbytes: int) -> None:
        self.array = np.frombuffer(mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY), np.uint8)
        self.address, self._on_card = self.array.ctypes.data, c_uint64()
        start = self.array.ctypes.data_as(c_void_p)  # It keeps the array.
        with card:
            _call("cuMemHostRegister_v2", start, c_size_t(nbytes), _PORTABLE_AND_MAPPED)
            card._call_later(self, AWAIT_ALL, ("cuMemHostUnregister", start))
            _call("cuMemHostGetDevicePointer_v2", byref(self._on_card), start, 0)

    def await_count(self, count: int, stream: int) -> None:
        """Have the stream's later work wait until the first 32 bits, which may wrap, get there."""
        _call("cuStreamWaitValue32_v2", c_void_p(stream), self._on_card, c_uint(count), 0)


# These need a card's context.


def plain_copies(copies: Copies) -> list[Call]:
    """The calls that start copies between any addresses that CUDA knows, on the legacy stream."""
    return [
        ("cuMemcpyAsync", c_uint64(target), c_uint64(source), c_size_t(nbytes), _LEGACY)
        for target, source, nbytes in copies
    ]


def copies_to_card(copies: Copies) -> list[Call]:
    """The same from pinned memory, by an engine that works beside Vulkan's kernels.

    CUDA gives a plain copy of less than 32 KiB to the engine that runs its kernels, and the card
    must then change over. It does not do so with a copy of two rows.
    """
    calls: list[Call] = []
    for target, source, nbytes in copies:
        if nbytes == 1:
            calls += plain_copies([(target, source, 1)])
            continue
        for skipped in range(nbytes % 2 + 1):
            rows = _Rows(source_kind=_HOST, target_kind=_DEVICE, height=2)
            rows.width = rows.source_pitch = rows.target_pitch = nbytes // 2
            rows.source_host, rows.target_device = source + skipped, target + skipped
            calls.append(("cuMemcpy2DAsync_v2", byref(rows), _LEGACY))
    return calls


def is_idle(stream: int) -> bool:
    return not _call("cuStreamQuery", c_void_p(stream))


def follows_legacy(stream: int) -> bool:
    """Whether work on the stream would wait for the legacy stream's."""
    flags = c_uint()
    _call("cuStreamGetFlags", c_void_p(stream), byref(flags))
    return not flags.value & _NON_BLOCKING


def is_capturing(stream: int) -> bool:
    """Whether what is given to the stream goes into a graph."""
    if stream == LEGACY_STREAM:  # That one cannot be captured.
        return False
    status = c_int()
    _call("cuStreamIsCapturing", c_void_p(stream), byref(status))
    return bool(status.value)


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
