"""The memory under device arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype

import nv_runtime

if TYPE_CHECKING:
    from numba_vulkan.device.devices import Device
    from numba_vulkan.device.streams import Stream


class Storage:
    """A buffer that arrays are views of. Unless they are `shared`, two never overlap."""

    __slots__ = ("__weakref__", "address", "buffer", "device", "nbytes", "shared")
    #: The memory is another library's, and kernels work on a copy of it.
    foreign = False
    readonly = False

    def __init__(self, device: Device, buffer: nv_runtime.Buffer) -> None:
        self.device = device
        self.buffer = buffer
        self.address = buffer.address
        self.nbytes = buffer.nbytes
        #: Who else uses the memory. Work on it takes the slow way, through `Sharing`.
        self.shared: Sharing | None = None

    @classmethod
    def allocate(cls, device: Device, nbytes: int) -> Storage:
        return cls(device, device.raw.allocate(nbytes))


class Sharing:
    """How work on a buffer is ordered with another library's."""

    def __init__(
        self, space: Literal["host", "cuda"] | Storage | None = None, origin: int = 0
    ) -> None:
        #: Where the memory has the address `origin`. Buffers of one space may overlap.
        self.space, self.origin = space, origin

    @contextlib.contextmanager
    def turn(self, stream: Stream) -> Iterator[None]:
        """Work that is queued within the block follows the other's, and precedes its next."""
        yield


class Pointer(NamedTuple):
    """A place in a buffer: what numba.cuda calls an array's ``gpu_data``."""

    storage: Storage
    offset: int


def plain_dtype(given: Any) -> np.dtype:
    """The dtype that `given` names, if its bytes mean the same to a device."""
    dtype = np.dtype(as_dtype(given) if isinstance(given, types.Type) else given)
    if dtype.hasobject:
        raise TypeError(f"a device cannot hold Python objects, as dtype {dtype} does")
    if not dtype.isnative:
        raise TypeError(
            f"dtype {dtype.str} has the other byte order. Convert it with "
            "array.astype(array.dtype.newbyteorder('='))."
        )
    return dtype
