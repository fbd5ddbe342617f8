"""The device array under numba.cuda's names, and the functions that libraries call beside it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.arrays import (
    DeviceArray,
    DeviceRecord,
    MappedArray,
    layout,
    to_device,
    transfers,
)
from numba_vulkan.arrays.array import NOT_CONTIGUOUS
from numba_vulkan.arrays.storage import Pointer

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


__all__ = [
    "DeviceNDArray",
    "DeviceNDArrayBase",
    "DeviceRecord",
    "ManagedNDArray",
    "MappedNDArray",
    "array_core",
    "auto_device",
    "errmsg_contiguous_buffer",
    "from_array_like",
    "from_record_like",
    "is_contiguous",
    "is_cuda_ndarray",
    "require_cuda_ndarray",
    "sentry_contiguous",
    "verify_cuda_ndarray_interface",
]

DeviceNDArray = DeviceNDArrayBase = DeviceArray
MappedNDArray = ManagedNDArray = MappedArray
errmsg_contiguous_buffer = NOT_CONTIGUOUS


def is_cuda_ndarray(obj: Any) -> bool:
    return isinstance(obj, DeviceArray | MappedArray)


def require_cuda_ndarray(obj: Any) -> None:
    if not is_cuda_ndarray(obj):
        raise ValueError(f"expected a device array, not {type(obj).__name__}")


verify_cuda_ndarray_interface = require_cuda_ndarray


def from_array_like(
    ary: Any, stream: StreamLike = 0, gpu_data: Pointer | None = None
) -> DeviceArray:
    """An array with the shape, strides and dtype of `ary`, new or over `gpu_data`."""
    return DeviceArray(ary.shape, ary.strides, ary.dtype, stream, gpu_data)


def from_record_like(
    rec: Any, stream: StreamLike = 0, gpu_data: Pointer | None = None
) -> DeviceRecord:
    return DeviceRecord(rec.dtype, stream, gpu_data)


def array_core(ary: Any) -> Any:
    """The array without its broadcast axes."""
    if 0 not in ary.strides or not ary.size:
        return ary
    return ary[(*(slice(None) if stride else 0 for stride in ary.strides), ...)]


def is_contiguous(ary: Any) -> bool:
    """Whether the array is contiguous in C order, apart from its broadcast axes."""
    core = array_core(ary)
    return layout.is_packed(core.shape, core.strides, core.itemsize)


def sentry_contiguous(ary: Any) -> None:
    flags = array_core(ary).flags
    if not (flags["C_CONTIGUOUS"] or flags["F_CONTIGUOUS"]):
        raise ValueError(NOT_CONTIGUOUS)


def auto_device(
    obj: Any, stream: StreamLike = 0, copy: bool = True, user_explicit: bool = False
) -> tuple[DeviceArray, bool]:
    """A contiguous array on the device, and whether it had to be made."""
    array = transfers.as_array(obj)
    if isinstance(array, DeviceArray):
        return array, False
    sentry_contiguous(array)
    return to_device(obj if isinstance(obj, np.void) else array, stream, copy), True
