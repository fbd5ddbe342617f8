"""Building a pipeline from, or into, data that can be kept on disk."""

from __future__ import annotations

import hashlib
from typing import Any

from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import NULL, ffi, struct

_DIGEST_BYTES = 32


class PipelineCache:
    """A ``VkPipelineCache`` for one module, to use in a ``with`` block.

    Drivers trust what they are fed, so the data starts with a digest of itself, the module and
    the driver.
    """

    def __init__(self, context: Context, spirv: bytes, data: bytes) -> None:
        self._context = context
        self._spirv = spirv
        payload = data[_DIGEST_BYTES:]
        self._accepted = data if data == self._sealed(payload) else None
        info = struct(
            "PipelineCacheCreateInfo",
            initialDataSize=len(payload) if self._accepted else 0,
            pInitialData=ffi.new("char[]", payload),
        )
        self.handle = context.create("PipelineCache", info)

    def _sealed(self, payload: bytes) -> bytes:
        known = self._context.adapter.properties
        driver = (known.vendorID, known.deviceID, known.driverVersion, known.pipelineCacheUUID)
        return hashlib.sha256(repr(driver).encode() + self._spirv + payload).digest() + payload

    def data(self) -> bytes:
        """The data that was given, if it was of use, and otherwise what the driver has built."""
        if self._accepted:
            return self._accepted
        size = ffi.new("size_t*")
        self._context.call("vkGetPipelineCacheData", self.handle, size, NULL)
        room = ffi.new("char[]", size[0])
        self._context.call("vkGetPipelineCacheData", self.handle, size, room)
        return self._sealed(bytes(ffi.buffer(room, size[0])))

    def __enter__(self) -> PipelineCache:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._context.destroy(self.handle)
