"""Devices and contexts as numba.cuda presents them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import nv_runtime
from numba_vulkan.arrays import DeviceArray, MappedArray, layout
from numba_vulkan.cuda.cudadrv.error import CudaAPIError, CudaDriverError, CudaSupportError
from numba_vulkan.cuda.cudadrv.runtime import get_version
from numba_vulkan.cuda.cudadrv.visibility import uuid_of, visible_devices
from numba_vulkan.device import devices
from numba_vulkan.device.streams import Event, Stream

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


__all__ = [
    "Context",
    "CudaAPIError",
    "CudaDriverError",
    "CudaSupportError",
    "Device",
    "Event",
    "MemoryInfo",
    "Stream",
    "device_memory_size",
    "device_memset",
    "driver",
    "event_elapsed_time",
]

USE_NV_BINDING = False
#: The first of NVIDIA's generations that has every feature on offer here.
COMPUTE_CAPABILITY = (7, 5)
#: For drivers that do not tell how many multiprocessors they have.
_ASSUMED_MULTIPROCESSORS = 8

_ATTRIBUTES: dict[str, Callable[[nv_runtime.Features], Any]] = {
    "MAX_THREADS_PER_BLOCK": lambda f: f.max_invocations,
    "MAX_BLOCK_DIM_X": lambda f: f.max_local_size[0],
    "MAX_BLOCK_DIM_Y": lambda f: f.max_local_size[1],
    "MAX_BLOCK_DIM_Z": lambda f: f.max_local_size[2],
    "MAX_GRID_DIM_X": lambda f: 2**31 - 1,
    "MAX_GRID_DIM_Y": lambda f: 2**31 - 1,
    "MAX_GRID_DIM_Z": lambda f: 2**31 - 1,
    "MAX_SHARED_MEMORY_PER_BLOCK": lambda f: f.max_shared_bytes,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": lambda f: f.max_shared_bytes,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": lambda f: f.max_shared_bytes,
    "MAX_THREADS_PER_MULTIPROCESSOR": lambda f: f.max_invocations,
    "MAX_THREADS_PER_MULTI_PROCESSOR": lambda f: f.max_invocations,
    "MULTIPROCESSOR_COUNT": lambda f: f.compute_units or _ASSUMED_MULTIPROCESSORS,
    "TOTAL_CONSTANT_MEMORY": lambda f: 64 << 10,
    "WARP_SIZE": lambda f: 32,
    "COMPUTE_CAPABILITY_MAJOR": lambda f: COMPUTE_CAPABILITY[0],
    "COMPUTE_CAPABILITY_MINOR": lambda f: COMPUTE_CAPABILITY[1],
    "COMPUTE_MODE": lambda f: 0,
    # Programs make this many streams, and no CUDA device has none.
    "ASYNC_ENGINE_COUNT": lambda f: max(f.queues - 1, 1),
    "CONCURRENT_KERNELS": lambda f: f.queues > 1,
    "GPU_OVERLAP": lambda f: f.queues > 1,
    "INTEGRATED": lambda f: f.unified_memory,
    "CAN_MAP_HOST_MEMORY": lambda f: True,
    "MANAGED_MEMORY": lambda f: True,
    "UNIFIED_ADDRESSING": lambda f: False,
    "COOPERATIVE_LAUNCH": lambda f: True,
}


class MemoryInfo(NamedTuple):
    free: int
    total: int


class Device:
    """A device, whose limits are attributes with CUDA's names. ``with device:`` works on it."""

    compute_capability = COMPUTE_CAPABILITY
    #: The compiler emulates these where the device lacks them.
    supports_float16 = supports_bfloat16 = True

    def __init__(self, info: nv_runtime.DeviceInfo, opened: devices.Device | None = None) -> None:
        # A device that the native API has selected may be none of the visible ones.
        ranked = dict.fromkeys(d.index for d in (*visible_devices(), *devices.list_devices()))
        self.id = list(ranked).index(info.index)
        self._index = info.index
        self.name = info.name.encode()
        self.uuid = uuid_of(info)
        self._features = opened.raw.features if opened else info.features
        self._opened = opened

    def _open(self) -> devices.Device:
        return devices.get_device(self._opened or self._index)

    def __getattr__(self, name: str) -> int:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"Vulkan does not tell a device's {name}")
        return int(_ATTRIBUTES[name](self._features))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_ATTRIBUTES]

    @property
    def _device(self) -> Device:
        """numba.cuda's ``gpus`` holds wrappers, which libraries look behind."""
        return self

    def get_primary_context(self) -> Context:
        return Context(self._open())

    def reset(self) -> None:
        self.get_primary_context().reset()

    def __enter__(self) -> Device:
        self._open().__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open().__exit__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Vulkan device {self.id} '{self.name.decode()}'>"


class _Deallocations:
    """Freed memory stays in a pool for the next array. `clear` hands it back to the driver."""

    def __init__(self, device: devices.Device) -> None:
        self.clear = device.raw.trim

    def __len__(self) -> int:
        return 0


class Context:
    """An open device."""

    def __init__(self, opened: devices.Device) -> None:
        self._opened = opened
        self.deallocations = _Deallocations(opened)
        self.synchronize = opened.synchronize
        self.create_stream = opened.stream
        self.create_event = devices.event

    @functools.cached_property
    def device(self) -> Device:
        return Device(self._opened.raw.info, self._opened)

    def get_memory_info(self) -> MemoryInfo:
        return MemoryInfo(*self._opened.memory_info())

    def get_default_stream(self) -> Stream:
        return self._opened.default_stream

    def reset(self) -> None:
        """Wait, and release the memory that no array uses. Arrays stay valid."""
        self.synchronize()
        self.deallocations.clear()

    def push(self) -> None:
        self._opened.__enter__()

    def pop(self) -> None:
        self._opened.__exit__()

    @contextlib.contextmanager
    def defer_cleanup(self) -> Iterator[None]:
        """Freeing an array never waits for the device here, so there is nothing to put off."""
        yield

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Context) and other._opened is self._opened

    def __hash__(self) -> int:
        return hash(self._opened)

    def __repr__(self) -> str:
        return f"<Context of {self._opened}>"


class Driver:
    @property
    def is_available(self) -> bool:
        return self.initialization_error is None

    @property
    def initialization_error(self) -> str | None:
        try:
            visible_devices()
        except nv_runtime.NoDeviceError as error:
            return str(error)
        return None

    def get_device_count(self) -> int:
        return len(visible_devices()) if self.is_available else 0

    def get_device(self, devnum: int = 0) -> Device:
        found = visible_devices()
        if not 0 <= devnum < len(found):
            raise CudaAPIError(f"there is no device {devnum}: they run from 0 to {len(found) - 1}.")
        return Device(found[devnum])

    def get_version(self) -> tuple[int, int]:
        return get_version()


driver = Driver()


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """The milliseconds between two events."""
    return evtstart.elapsed_time(evtend)


def _resident(array: Any) -> DeviceArray:
    found = array.on_device() if isinstance(array, MappedArray) else array
    if not isinstance(found, DeviceArray):
        raise TypeError(f"expected a device array or a mapped one, not {type(array).__name__}")
    return found


def device_memory_size(array: Any) -> int:
    return _resident(array).alloc_size


def device_memset(dst: Any, val: int, size: int, stream: StreamLike = 0) -> None:
    """Set the first `size` bytes of an array. With no stream, it waits for the end."""
    array = _resident(dst)
    low, high = layout.reach(array)
    if size > high - low:
        raise ValueError(f"cannot set {size:,} bytes of an array that has {high - low:,}")
    array._view((size,), (1,), np.uint8, low).setitem(..., val & 0xFF, stream)
