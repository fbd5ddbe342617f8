"""Host memory that a device can reach: copies skip staging, and kernels can work in place."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.creation import described
from numba_vulkan.arrays.storage import Pointer, Sharing, Storage
from numba_vulkan.arrays.transfers import pinned_ranges
from numba_vulkan.device.devices import Device, get_device
from numba_vulkan.device.streams import stream_on

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike

#: The host memory that some device array works on in place.
_mapped: weakref.WeakSet[Storage] = weakref.WeakSet()


class MappedArray(np.ndarray):
    """A NumPy array that kernels read and write in place. Synchronize before looking at it."""

    _mapping: Storage | None = None

    def __array_finalize__(self, parent: Any) -> None:
        self._mapping = getattr(parent, "_mapping", None)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from it is an ordinary array."""
        return result[()] if return_scalar else result

    def copy_to_host(self, ary: Any = None, stream: StreamLike = 0) -> np.ndarray:
        """As for a device array, the copy follows the work that is queued."""
        return self._mapped().copy_to_host(ary, stream)

    def copy_to_device(self, ary: Any, stream: StreamLike = 0) -> None:
        self._mapped().copy_to_device(ary, stream)
        if not stream:
            self._mapped().device.default_stream.synchronize()

    def _mapped(self) -> DeviceArray:
        if (array := self.on_device()) is None:
            raise TypeError("this is a copy of a mapped array, and lies in ordinary host memory")
        return array

    def on_device(self) -> DeviceArray | None:
        """The same memory as a device array, or None if this is a copy that lies elsewhere."""
        storage = self._mapping
        if storage is None or storage.shared is None:
            return None
        offset = self.ctypes.data - storage.shared.origin
        if not 0 <= offset < max(storage.nbytes, 1):
            return None
        return DeviceArray(self.shape, self.strides, self.dtype, 0, Pointer(storage, offset))


def pinned_array(
    shape: Any, dtype: DTypeLike = np.float64, strides: Any = None, order: str = "C"
) -> np.ndarray:
    """A NumPy array, with undefined contents, that a device copies to and from at full speed."""
    return _allocate(np.ndarray, get_device(), shape, dtype, strides, order)[0]


def mapped_array(
    shape: Any,
    dtype: DTypeLike = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: StreamLike = 0,
    portable: bool = False,
    wc: bool = False,
) -> MappedArray:
    """A `MappedArray` with undefined contents. `portable` and `wc` are CUDA's, and do nothing."""
    device = stream_on(None, stream).device
    array, storage = _allocate(MappedArray, device, shape, dtype, strides, order)
    array._mapping = storage
    _mapped.add(storage)
    return array


def _allocate(cls: type, device: Device, *description: Any) -> tuple[Any, Storage]:
    shape, strides, dtype = described(*description)
    if min(strides, default=0) < 0:
        raise ValueError(f"the strides of a new array cannot be negative: {strides}")
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    buffer = device.raw.allocate(0 if 0 in shape else last + dtype.itemsize, host=True)
    memory = buffer.host
    assert memory is not None
    weakref.finalize(memory, pinned_ranges.pop, _note_pinned(memory))
    storage = Storage(device, buffer)
    storage.shared = Sharing("host", memory.ctypes.data)
    return cls(shape, dtype, memory, 0, strides), storage


def _note_pinned(memory: np.ndarray) -> object:
    key = object()
    pinned_ranges[key] = memory.ctypes.data, memory.ctypes.data + memory.nbytes
    return key


@contextlib.contextmanager
def mapping(array: np.ndarray, stream: StreamLike = 0, used: bool = True) -> Iterator[DeviceArray]:
    """Let the device reach a contiguous array in place. The block's end waits for the device.

    Without `used`, the caller only wants the memory pinned, and drops the device array.
    """
    device = stream_on(None, stream).device
    axes = layout.packing_axes(array)
    storage = Storage(device, device.raw.pin(array if axes is None else array.transpose(axes)))
    storage.shared = Sharing("host", array.ctypes.data)
    key = _note_pinned(array)
    if used:
        _mapped.add(storage)
    try:
        yield DeviceArray(array.shape, array.strides, array.dtype, stream, Pointer(storage, 0))
    finally:
        del pinned_ranges[key]
        _mapped.discard(storage)
        device.synchronize()


def mapped_at(start: int, end: int, device: Device) -> Pointer | None:
    """Where `device` reaches these addresses of the host in place, if it does."""
    for storage in list(_mapped) if _mapped else ():
        assert storage.shared is not None
        low, high = start - storage.shared.origin, end - storage.shared.origin
        if storage.device is device and 0 <= low < high <= storage.nbytes:
            return Pointer(storage, low)
    return None
