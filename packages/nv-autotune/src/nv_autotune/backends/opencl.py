"""PyOpenCL's arrays and buffers."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np

from nv_autotune.backends.markers import MARKER, after_construction
from nv_autotune.backends.protocol import (
    FLUSH_BYTES,
    Backend,
    CannotWait,
    Identity,
    derives_from,
    span_of,
)


class OpenCLBackend(Backend):
    """Times by markers in a command queue, which `device` is.

    A queue made without ``PROFILING_ENABLE`` is timed by the host's clock. A bare `Buffer` has
    no type, so it is compared byte by byte; wrap it in a `pyopencl.array.Array` for a tolerance.
    """

    name = "opencl"
    libraries = ("pyopencl",)
    kernel_attributes: ClassVar = {
        "pyopencl": ("_source", "operation", "preamble", "program.source")
    }

    def __init__(self, device: Any = None) -> None:
        import pyopencl

        super().__init__(device)
        self._cl: Any = pyopencl
        # A buffer knows only its context, which serves for copies but not for timing.
        self._borrowed = isinstance(self.device, pyopencl.CommandQueue)
        self._queue: Any = self.device if self._borrowed else pyopencl.CommandQueue(self.device)

    @classmethod
    def handles(cls, kind: type) -> bool:
        return derives_from(kind, "pyopencl", "Array", "Buffer", "PooledBuffer")

    @staticmethod
    def current_device() -> Hashable:
        raise LookupError("OpenCL has no current device: pass backend=OpenCLBackend(queue)")

    @classmethod
    def device_of(cls, array: Any) -> Hashable:
        return getattr(array, "queue", None) or array.context

    def identity(self) -> Identity:
        device = self._queue.device
        driver = f"{device.platform.name} {device.driver_version}"
        unit = device.platform.get_devices().index(device.parent_device or device)
        return Identity(self.name, device.name.strip(), driver, str(unit))

    def wait(self) -> None:
        if not self._borrowed:
            raise CannotWait(
                "an OpenCL buffer does not say which queue its kernels run on: "
                "pass backend=OpenCLBackend(queue)"
            )
        self._queue.finish()

    def time(self, launch: Callable[[], object]) -> float:
        if not self._queue.properties & self._cl.command_queue_properties.PROFILING_ENABLE:
            return super().time(launch)
        start = self._cl.enqueue_marker(self._queue)
        self._queue.flush()
        launch()
        end = self._cl.enqueue_marker(self._queue)
        self.wait()
        return (end.profile.end - start.profile.end) / 1e9

    def flush_cache(self) -> None:
        self._cl.enqueue_fill_buffer(self._queue, self._ballast, np.int32(0), 0, self._ballast.size)

    @functools.cached_property
    def _ballast(self) -> Any:
        return self._allocate(min(FLUSH_BYTES, self._queue.device.max_mem_alloc_size // 4 * 4))

    def save(self, array: Any) -> Any:
        span = _Span.of(array)
        if not span.dense or not span.size:
            return self.to_host(array)
        try:
            buffer = self._allocate(span.size)
            # Drivers allocate on first use, so lack of room shows only when the copy has run.
            self._copy(buffer, span.buffer, byte_count=span.size, src_offset=span.start).wait()
        except self._cl.MemoryError as error:
            raise MemoryError(str(error)) from error
        return _Span(buffer, 0, span.shape, span.strides, span.dtype)

    def to_host(self, array: Any) -> np.ndarray:
        span = _Span.of(array)
        return span.view(self._download(span)).copy(order="K")

    def restore(self, array: Any, saved: Any) -> None:
        span = _Span.of(array)
        if isinstance(saved, _Span):
            self._copy(span.buffer, saved.buffer, byte_count=span.size, dst_offset=span.start)
        elif span.size:
            host = np.empty(span.size, np.uint8) if span.dense else self._download(span)
            span.view(host)[...] = saved
            self._copy(span.buffer, host, dst_offset=span.start)

    def marking_new_memory(self) -> contextlib.AbstractContextManager[None]:
        import pyopencl.array

        def mark(array: Any, *args: Any, data: Any = None, **_: Any) -> None:
            is_new = data is None and (len(args) < 6 or args[5] is None) and array.size
            if is_new and array.context == self._queue.context:
                pattern = np.full((array.nbytes + 1) // 2, MARKER).view(np.uint8)
                self._copy(array.base_data, pattern[: array.nbytes])

        return after_construction(pyopencl.array.Array, mark)

    def _allocate(self, size: int) -> Any:
        return self._cl.Buffer(self._queue.context, self._cl.mem_flags.READ_WRITE, size)

    def _copy(self, target: Any, source: Any, **where: int) -> Any:
        return self._cl.enqueue_copy(self._queue, target, source, **where)

    def _download(self, span: _Span) -> np.ndarray:
        host = np.empty(span.size, np.uint8)
        if span.size:
            self._copy(host, span.buffer, src_offset=span.start)
        return host


def queue_of(value: Any) -> Any:
    """`value` if it is a command queue, its queue if it is an array that has one, else None."""
    if derives_from(type(value), "pyopencl", "Array"):
        return value.queue
    return value if derives_from(type(value), "pyopencl", "CommandQueue") else None


class _Span:
    """The bytes of a buffer from an array's lowest element to its highest."""

    def __init__(self, buffer: Any, start: int, shape: tuple, strides: tuple, dtype: Any) -> None:
        self.buffer, self.start = buffer, start
        self.shape, self.strides, self.dtype = shape, strides, np.dtype(dtype)
        self.below, self.size = span_of(shape, strides, self.dtype.itemsize)
        self.dense = self.size == np.prod(shape) * self.dtype.itemsize

    @classmethod
    def of(cls, array: Any) -> _Span:
        if isinstance(array, cls):
            return array
        if not hasattr(array, "base_data"):
            return cls(array, 0, (array.size,), (1,), np.uint8)
        span = cls(array.base_data, array.offset, array.shape, array.strides, array.dtype)
        span.start -= span.below
        return span

    def view(self, host: np.ndarray) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, host, self.below, self.strides)
