"""The exceptions of numba.cuda's driver layer."""

from __future__ import annotations

from nv_runtime import NoDeviceError, VulkanError

__all__ = ["CudaAPIError", "CudaDriverError", "CudaRuntimeError", "CudaSupportError"]

CudaDriverError = CudaRuntimeError = VulkanError
CudaSupportError = NoDeviceError

_INVALID_VALUE = 1


class CudaAPIError(VulkanError):
    """A launch that the device cannot take. It is made from a message, or a code and a message."""

    def __init__(self, code: int | str, msg: str | None = None) -> None:
        self.code = _INVALID_VALUE if msg is None else code
        self.msg = str(code) if msg is None else msg
        super().__init__(self.msg)
