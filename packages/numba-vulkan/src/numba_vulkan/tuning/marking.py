"""Markers in device memory, by which the tuner sees what a candidate leaves unwritten."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from numba_vulkan.arrays import DeviceArray, transfers
from numba_vulkan.arrays.storage import Observer, Storage, observers
from numba_vulkan.device import tracing
from nv_autotune.backends.markers import (
    MARKER,
    Mask,
    marked,
    numbers,
    overlay,
    this_thread,
    with_marker,
)

#: Each costs two round trips of the array. One that takes more to fill is no longer followed.
_MOST_LAUNCHES = 16


@contextlib.contextmanager
def _observing(observer: Observer) -> Iterator[None]:
    observers.append(observer)
    try:
        yield
    finally:
        observers.remove(observer)


class _NewMemory(Observer):
    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def allocated(self, storage: Storage) -> None:
        if threading.get_ident() == self._thread and not this_thread.is_timing:
            stream, even = storage.device.default_stream.raw, storage.nbytes // 2 * 2
            if even:
                stream.fill(storage.buffer, MARKER.tobytes(), 0, even)
            if storage.nbytes > even:
                stream.fill(storage.buffer, MARKER.tobytes()[:1], even, 1)


def marking_new_memory() -> contextlib.AbstractContextManager[None]:
    return _observing(_NewMemory())


class _Writes(Observer):
    """Follows arrays for as long as only kernels that never read them write to them.

    An array holds the marker during such a launch alone, so nothing can come to read it.
    """

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._thread, self._launches = threading.get_ident(), 0
        self._arrays: dict[int, DeviceArray] = {}
        self.unwritten: dict[int, Mask] = {}
        for given in arrays:
            array = transfers.as_array(given)
            if array._storage.shared is None:  # Others can write shared memory unseen.
                self._arrays[id(given)], array._storage.watched = array, True
                parts = numbers(np.broadcast_to(np.zeros((), array.dtype), array.shape))
                self.unwritten[id(given)] = Mask([np.broadcast_to(True, p.shape) for p in parts])

    def writing(self, storage: Storage) -> None:
        for key, array in list(self._arrays.items()):
            if array._storage is storage:
                self._arrays.pop(key, None)
                self.unwritten.pop(key, None)

    def queued(self, activity: tracing.Activity) -> None:
        if activity.kind == "replay":  # It does not say what it writes.
            self._arrays.clear()
            self.unwritten.clear()

    @contextlib.contextmanager
    def overwriting(self, storages: Collection[Storage]) -> Iterator[None]:
        arrays = {k: array for k, array in list(self._arrays.items()) if array._storage in storages}
        self._launches += bool(arrays)
        is_own = threading.get_ident() == self._thread and not this_thread.is_timing
        if not (arrays and is_own and self._launches <= _MOST_LAUNCHES):
            yield
            return
        self._arrays = {k: array for k, array in self._arrays.items() if k not in arrays}
        device = next(iter(arrays.values())).device
        device.synchronize()
        before = {key: array.copy_to_host() for key, array in arrays.items()}
        for key, array in arrays.items():
            array[...] = with_marker(before[key].copy())
        device.synchronize()
        try:
            yield
        finally:
            device.synchronize()
            for key, after in {k: array.copy_to_host() for k, array in arrays.items()}.items():
                mask = marked(after)
                arrays[key][...] = overlay(after, before[key], mask)
                self.unwritten[key] &= mask
            device.synchronize()
            self._arrays |= arrays
            for array in arrays.values():
                array._storage.watched = True


@contextlib.contextmanager
def following(arrays: Sequence[Any]) -> Iterator[dict[int, Mask]]:
    writes = _Writes(arrays)
    # Listening also takes launches off their fast path, which tells no observer.
    with _observing(writes), tracing.listening(writes.queued):
        yield writes.unwritten
