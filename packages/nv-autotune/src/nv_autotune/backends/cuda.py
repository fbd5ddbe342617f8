"""CuPy and numba.cuda."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ClassVar

import numpy as np

from nv_autotune.backends.markers import MARKER, after_construction, this_thread
from nv_autotune.backends.nvidia import driver_version
from nv_autotune.backends.protocol import FLUSH_BYTES, Backend, Identity, derives_from, span_of
from nv_autotune.backends.tolerance import Tolerance

_CUDA_ERROR_OUT_OF_MEMORY = 2


class CupyBackend(Backend):
    """Times by CUDA events on CuPy's current stream. `device` is an index."""

    name = "cupy"
    libraries = ("cupy", "cupyx")
    kernel_attributes: ClassVar = {
        "cupy": ("code", "options", "operation", "preamble", "map_expr", "reduce_expr", "_func")
    }

    def __init__(self, device: int | None = None) -> None:
        import cupy

        super().__init__(device)
        self._cupy, self._context = cupy, cupy.cuda.Device(self.device)

    @classmethod
    def handles(cls, kind: type) -> bool:
        return derives_from(kind, "cupy", "ndarray")

    @staticmethod
    def current_device() -> Hashable:
        import cupy

        return cupy.cuda.runtime.getDevice()

    @classmethod
    def device_of(cls, array: Any) -> Hashable:
        return array.data.device_id

    def identity(self) -> Identity:
        runtime = self._cupy.cuda.runtime
        name = runtime.getDeviceProperties(self.device)["name"].decode()
        driver = driver_version(str(runtime.driverGetVersion()))
        return Identity(self.name, name, driver, self._context.pci_bus_id)

    def wait(self) -> None:
        self._context.synchronize()

    def time(self, launch: Callable[[], object]) -> float:
        cuda = self._cupy.cuda
        with self._context:
            start, end = cuda.Event(), cuda.Event()
            start.record()
        launch()
        with self._context:
            end.record()
        self.wait()
        return cuda.get_elapsed_time(start, end) / 1e3

    def flush_cache(self) -> None:
        with self._context:
            self._cupy.zeros(FLUSH_BYTES, np.uint8)

    def save(self, array: Any) -> Any:
        with self._context:
            return array.copy()

    def to_host(self, array: Any) -> np.ndarray:
        # `get` first packs a strided array on the device, where there may be no room.
        try:
            return array.get(order="A")
        except MemoryError:
            if array.size <= 1:
                raise
            parts = self._cupy.array_split(array, 2, axis := int(np.argmax(array.shape)))
            return np.concatenate([self.to_host(part) for part in parts], axis)

    def restore(self, array: Any, saved: Any) -> None:
        with self._context:
            if not isinstance(saved, np.ndarray):
                array[...] = saved
            elif array.flags.c_contiguous or array.flags.f_contiguous:
                array.set(saved)
            else:
                array[...] = self._cupy.asarray(saved)

    def compare(self, array: Any, saved: Any, tolerance: Tolerance) -> str | None:
        try:
            with self._context:
                if not isinstance(saved, np.ndarray) and self._cupy.array_equal(array, saved):
                    return None
        except MemoryError:
            pass
        return super().compare(array, saved, tolerance)

    @contextlib.contextmanager
    def marking_new_memory(self) -> Iterator[None]:
        cupy, allocate = self._cupy, self._cupy.cuda.get_allocator()

        def allocate_marked(size: int) -> Any:
            memory = allocate(size)
            stream = cupy.cuda.get_current_stream()
            if size > 1 and not (this_thread.is_timing or stream.is_capturing()):
                cupy.ndarray(size // 2, np.uint16, memory).fill(MARKER)
                stream.synchronize()  # It may be used on any stream.
            return memory

        with cupy.cuda.using_allocator(allocate_marked):
            yield


class NumbaCudaBackend(Backend):
    """Times by CUDA events on numba.cuda's default stream. `device` is an index."""

    name = "numba.cuda"
    libraries = ("numba.cuda",)

    def __init__(self, device: int | None = None) -> None:
        from numba import cuda

        super().__init__(device)
        self._cuda, self._context = cuda, cuda.gpus[self.device]

    @classmethod
    def handles(cls, kind: type) -> bool:
        # Mapped and managed arrays are NumPy arrays too, and are saved as such.
        on_device = derives_from(kind, "numba.cuda", "DeviceNDArrayBase")
        return on_device and not issubclass(kind, np.ndarray)

    @staticmethod
    def current_device() -> Hashable:
        # Asking the driver is too slow for every launch, and most machines have one device.
        if _numba_device_count() == 1:
            return 0
        from numba import cuda

        return cuda.get_current_device().id

    def identity(self) -> Identity:
        name = self._context.name
        name = name.decode() if isinstance(name, bytes) else name
        version = ".".join(map(str, self._cuda.cudadrv.driver.driver.get_version()))
        return Identity(self.name, name, driver_version(version), str(self._context.uuid))

    def wait(self) -> None:
        with self._context:
            self._cuda.synchronize()

    def time(self, launch: Callable[[], object]) -> float:
        with self._context:
            start, end = self._cuda.event(), self._cuda.event()
            start.record()
            launch()
            end.record()
            self.wait()
            return start.elapsed_time(end) / 1e3

    def flush_cache(self) -> None:
        with self._context:
            self._cuda.cudadrv.driver.device_memset(self._ballast, 0, FLUSH_BYTES)

    @functools.cached_property
    def _ballast(self) -> Any:
        return self._cuda.device_array(FLUSH_BYTES, np.uint8)

    def save(self, array: Any) -> Any:
        if not _dense(array):
            return self.to_host(array)
        try:
            with self._context:
                saved = self._cuda.device_array_like(array)
                saved.copy_to_device(array)
        except Exception as error:
            if getattr(error, "code", None) == _CUDA_ERROR_OUT_OF_MEMORY or (
                "OUT_OF_MEMORY" in str(error)
            ):
                raise MemoryError(str(error)) from error
            raise
        return saved

    def to_host(self, array: Any) -> np.ndarray:
        with self._context:
            if _dense(array):
                return array.copy_to_host()
            _, _, elements = self._download_span(array)
            return elements.copy()

    def restore(self, array: Any, saved: Any) -> None:
        with self._context:
            if _dense(array):
                array.copy_to_device(saved)
            else:
                span, downloaded, elements = self._download_span(array)
                elements[...] = saved
                span.copy_to_device(downloaded)

    def marking_new_memory(self) -> contextlib.AbstractContextManager[None]:
        def mark(array: Any, *args: Any, gpu_data: Any = None, **_: Any) -> None:
            if gpu_data is None and len(args) < 5 and array.alloc_size:  # Else it is a view.
                pattern = np.full((array.alloc_size + 1) // 2, MARKER)
                self._cuda.cudadrv.driver.host_to_device(array, pattern, array.alloc_size)

        return after_construction(self._cuda.cudadrv.devicearray.DeviceNDArrayBase, mark)

    def _download_span(self, view: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """The bytes that a strided view spans, their host copy, and the view within that copy.

        numba.cuda copies contiguous memory only.
        """
        below, size = span_of(view.shape, view.strides, view.dtype.itemsize)
        address = view.__cuda_array_interface__["data"][0] - below
        interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
        span = self._cuda.from_cuda_array_interface(interface, owner=view)
        host = span.copy_to_host()
        return span, host, np.ndarray(view.shape, view.dtype, host, below, view.strides)


@functools.cache
def _numba_device_count() -> int:
    from numba import cuda

    return len(cuda.gpus)


def _dense(array: Any) -> bool:
    return array.size == 0 or array.is_c_contiguous() or array.is_f_contiguous()
