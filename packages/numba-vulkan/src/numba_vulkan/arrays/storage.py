"""The memory under device arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype

import nv_runtime
from numba_vulkan.device import backlog

if TYPE_CHECKING:
    from numba_vulkan.device.devices import Device
    from numba_vulkan.device.streams import Stream


class Observer:
    """While it is among `observers`, it is told what happens to device memory."""

    def allocated(self, storage: Storage) -> None:
        pass

    def writing(self, storage: Storage) -> None:
        """A write to `storage`, which was `watched`, is about to be queued."""

    def overwriting(self, storages: Collection[Storage]) -> contextlib.AbstractContextManager[None]:
        """Goes around a launch that writes to `storages` and reads none of them."""
        return contextlib.nullcontext()


observers: list[Observer] = []


class Storage:
    """A buffer that arrays are views of. Unless they are `shared`, two never overlap."""

    __slots__ = (
        "__weakref__",
        "address",
        "buffer",
        "device",
        "echo",
        "nbytes",
        "shared",
        "watched",
    )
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
        #: Deferred work may have yet to read it, or an `Observer` waits for a write to it.
        self.watched = False
        #: Its number among the device's echoes, or 0. One that has an echo is `watched`.
        self.echo = 0

    @staticmethod
    def allocate(device: Device, nbytes: int) -> Storage:
        try:
            storage = _Borrowed(device, device.raw.borrow(nbytes))
        except MemoryError:
            if not device._backlog.relieve():
                raise
            storage = _Borrowed(device, device.raw.borrow(nbytes))
        for observer in observers:
            observer.allocated(storage)
        return storage

    def before_write(self) -> bool:
        """Start the deferred work that must see the present contents. Returns True."""
        if self.watched:
            with backlog.lock:
                self.device._backlog.start_readers(self)
                self.watched, self.echo = False, 0
            for observer in [*observers]:
                observer.writing(self)
        return True

    def frozen(self) -> Storage:
        """The same memory, for arrays that must not write to it."""
        return self if self.readonly else _ReadOnly(self)


class _ReadOnly(Storage):
    __slots__ = ("_original",)
    readonly = True

    def __init__(self, original: Storage) -> None:
        super().__init__(original.device, original.buffer)
        self.shared, self._original = _SameAs(original), original

    def before_write(self) -> bool:
        # An export asks this, and a library such as PyTorch writes to read-only memory too.
        return self._original.before_write()


class _Borrowed(Storage):
    __slots__ = ()

    def __del__(self) -> None:
        try:
            self.device.raw.give_back(self.buffer, self.shared is None)
        except AttributeError:  # Ctrl-C cut __init__ short.
            return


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


class _SameAs(Sharing):
    def __init__(self, original: Storage) -> None:
        self._original, shared = original, original.shared
        self.space, self.origin = (
            (shared.space, shared.origin) if shared and shared.space else (original, 0)
        )

    @contextlib.contextmanager
    def turn(self, stream: Stream) -> Iterator[None]:
        with (self._original.shared or Sharing()).turn(stream):
            yield


def turns(storages: tuple[Storage, ...], stream: Stream) -> contextlib.ExitStack:
    """Orders the work within the block with that of the libraries that share this memory."""
    with contextlib.ExitStack() as held:
        for storage in dict.fromkeys(storages):
            if storage.shared is not None:
                held.enter_context(storage.shared.turn(stream))
        return held.pop_all()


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
