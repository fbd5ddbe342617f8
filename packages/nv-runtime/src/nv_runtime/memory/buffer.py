"""Buffers: ranges of memory that kernels reach by address or through a descriptor."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from nv_runtime.errors import ArgumentError, ClosedError
from nv_runtime.memory.allocation import Allocation
from nv_runtime.vulkan.context import Context

if TYPE_CHECKING:
    from nv_runtime.devices.device import Device


class Claim:
    """The hold on a range of memory that a buffer shares with its views."""

    __slots__ = ("__weakref__", "_release", "freed", "shown")

    def __init__(self, release: Callable[[], object]) -> None:
        # Of several threads that free at once, only one can pop this.
        self._release = [release]
        self.freed = False
        #: Whether the host has been given an array over the memory, which nothing can take back.
        self.shown = False

    def free(self) -> None:
        self.freed = True
        if not self.shown:
            self.__del__()

    def __del__(self) -> None:
        try:
            release = self._release.pop()
        except (IndexError, AttributeError):  # Released already, or Ctrl-C cut __init__ short.
            return
        release()


class Buffer:
    """Bytes on a device, or on the host where the device can reach them.

    The memory is reused once the buffer and its views are dropped or freed, and the work that was
    queued until then has ended, on every stream.
    """

    __slots__ = (
        "__weakref__",
        "_claim",
        "_on_host",
        "address",
        "allocation",
        "device",
        "nbytes",
        "offset",
    )

    def __init__(
        self,
        device: Device,
        allocation: Allocation,
        offset: int,
        nbytes: int,
        claim: Claim,
        on_host: bool,
    ) -> None:
        self.device = device
        #: The block that the buffer lies in, and where.
        self.allocation = allocation
        self.offset = offset
        self.nbytes = nbytes
        #: What a kernel uses as a pointer to the first byte.
        self.address = allocation._address + offset
        self._claim = claim
        self._on_host = on_host

    @property
    def host(self) -> np.ndarray | None:
        """A host buffer's memory as an array of ``uint8``, which keeps it alive. Otherwise None.

        What a kernel writes is there once its stream has been synchronized.
        """
        if not self._on_host:
            return None
        self._span(self.device._context, 0, None)
        self._claim.shown = True
        return self.allocation._array(self.offset, self.nbytes, self._claim)

    def view(self, offset: int, nbytes: int | None = None) -> Buffer:
        """A buffer over part of the same memory."""
        start, nbytes = self._span(self.device._context, offset, nbytes)
        return Buffer(self.device, self.allocation, start, nbytes, self._claim, self._on_host)

    def read(self, dtype: DTypeLike = np.uint8) -> np.ndarray:
        """A copy of the contents, made on the default stream."""
        count, rest = divmod(self.nbytes, np.dtype(dtype).itemsize)
        if rest:
            raise ArgumentError(f"{self.nbytes:,} bytes are no whole number of {np.dtype(dtype)}.")
        out = np.empty(count, dtype)
        self.device.default_stream.download(self, out)
        return out

    def free(self) -> None:
        """Give up the memory without waiting for the last reference to it, or to a view, to go."""
        self._claim.free()

    def _span(self, context: Context, offset: int, nbytes: int | None) -> tuple[int, int]:
        """The checked start, within the allocation, and size of a part of the buffer."""
        if self.device._context is not context:
            raise ArgumentError(
                f"the buffer belongs to another device ({self.device.name}) than the one it is "
                f"used on ({context.adapter.name}). Copy its contents through the host."
            )
        if self._claim.freed:
            raise ClosedError("the buffer has been freed.")
        offset = operator.index(offset)
        nbytes = self.nbytes - offset if nbytes is None else operator.index(nbytes)
        if not 0 <= offset <= offset + nbytes <= self.nbytes:
            raise ArgumentError(
                f"{nbytes:,} bytes at offset {offset:,} do not lie in a buffer of {self.nbytes:,}."
            )
        return self.offset + offset, nbytes

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Buffer cannot be pickled or copied; read() gives its contents.")

    def __repr__(self) -> str:
        return f"<Buffer of {self.nbytes:,} bytes at {self.address:#x} on {self.device.name}>"


def span_of(buffer: Buffer, context: Context, offset: int, nbytes: int | None) -> tuple[int, int]:
    if not isinstance(buffer, Buffer):
        raise ArgumentError(f"expected a Buffer, not {type(buffer).__name__}.")
    return buffer._span(context, offset, nbytes)


def bytes_of(data: Any, *, writable: bool = False) -> np.ndarray:
    """The memory of a contiguous array or bytes-like object, as a flat array of ``uint8``."""
    try:
        array = np.asarray(data if isinstance(data, np.ndarray) else memoryview(data))
    except TypeError:
        raise ArgumentError(
            f"expected an array or a bytes-like object, not {type(data).__name__}."
        ) from None
    if array.dtype.hasobject:
        raise ArgumentError("an array of Python objects means nothing to a device.")
    if not array.flags.forc:
        raise ArgumentError("the array is not contiguous; numpy.ascontiguousarray makes it so.")
    if writable and not array.flags.writeable:
        raise ArgumentError("the array that should receive the data is read-only.")
    return array.ravel(order="K").view(np.uint8) if array.nbytes else np.empty(0, np.uint8)
