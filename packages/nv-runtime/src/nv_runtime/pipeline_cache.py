"""The driver's store of compiled pipelines, and its way to and from the disk."""

from __future__ import annotations

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from typing import Any

from .context import Context
from .loader import NULL, ffi, struct

_DIGEST_BYTES = 32


class PipelineCache:
    """A ``VkPipelineCache``. Drivers trust what they are fed, so its data carries a checksum."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # Pipelines are built side by side, but a merge must have the cache alone.
        self._idle = threading.Condition()
        self._users = 0
        self._handle = context.create("PipelineCache", struct("PipelineCacheCreateInfo"))

    @contextlib.contextmanager
    def shared(self) -> Iterator[Any]:
        with self._idle:
            self._users += 1
        try:
            yield self._handle
        finally:
            with self._idle:
                self._users -= 1
                self._idle.notify_all()

    def _digest(self, payload: bytes) -> bytes:
        known = self._context.adapter.properties
        driver = (known.vendorID, known.deviceID, known.driverVersion, known.pipelineCacheUUID)
        return hashlib.sha256(repr(driver).encode() + payload).digest()

    def data(self) -> bytes:
        size = ffi.new("size_t*")
        with self.shared() as handle:
            self._context.call("vkGetPipelineCacheData", handle, size, NULL)
            room = ffi.new("char[]", size[0])
            self._context.call("vkGetPipelineCacheData", handle, size, room)
        payload = bytes(ffi.buffer(room, size[0]))
        return self._digest(payload) + payload

    def load(self, data: bytes) -> bool:
        digest, payload = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
        if digest != self._digest(payload):
            return False
        info = struct(
            "PipelineCacheCreateInfo",
            initialDataSize=len(payload),
            pInitialData=ffi.from_buffer(payload),
        )
        loaded = self._context.create("PipelineCache", info)
        try:
            with self._idle:
                self._idle.wait_for(lambda: not self._users)
                self._context.call("vkMergePipelineCaches", self._handle, 1, [loaded])
        finally:
            self._context.destroy(loaded)
        return True
