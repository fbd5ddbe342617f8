"""Bringing anything that NumPy makes an array of to a device."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_vulkan.algorithms.elementwise import promotion
from numba_vulkan.arrays import layout, transfers
from numba_vulkan.arrays.array import DeviceArray, empty, unchecked
from numba_vulkan.arrays.interop.views import view_of
from numba_vulkan.arrays.storage import Storage, plain_dtype
from numba_vulkan.device.streams import Stream

_NESTED = (list, tuple, deque)


def described(value: Any, dtype: np.dtype | None, stream: Stream) -> DeviceArray | np.ndarray:
    """`value` as an array, where it lies. `dtype` guides the reading of Python's own values."""
    if isinstance(value, _NESTED) and _holds_device_arrays(value):
        return _stacked([described(item, dtype, stream) for item in value], dtype, stream)
    array = None if isinstance(value, bytes) else view_of(value)
    return np.asarray(value, dtype) if array is None else array


def uploaded(host: np.ndarray, stream: Stream) -> DeviceArray:
    """A copy without gaps, whose axes are in the same order in memory."""
    dtype = plain_dtype(host.dtype if host.dtype.isnative else host.dtype.newbyteorder("="))
    if dtype.char in "gG":
        promotion.check(dtype)
    ordered = host.flags.c_contiguous or 0 in host.strides
    axes = range(host.ndim) if ordered else layout.by_stride(host)
    strides = layout.strides_in_order(host.shape, dtype.itemsize, axes)
    storage = Storage.allocate(stream.device, math.prod(host.shape) * dtype.itemsize)
    array = unchecked(storage, storage.address, host.shape, strides, dtype)
    if host.size == 1 and transfers.is_recording():
        transfers.assign(array, host, stream)
    elif host.size:
        transfers.upload(array, host.astype(dtype, copy=False), stream)
    return array


def _holds_device_arrays(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, DeviceArray) or hasattr(kind, "_as_argument") for kind in kinds):
        return True
    nested = (item for item in items if isinstance(item, _NESTED))
    return any(issubclass(kind, _NESTED) for kind in kinds) and any(
        map(_holds_device_arrays, nested)
    )


def _stacked(
    items: list[DeviceArray | np.ndarray], dtype: np.dtype | None, stream: Stream
) -> DeviceArray:
    if len({item.shape for item in items}) > 1:
        raise ValueError(
            "setting an array element with a sequence. The requested array has an inhomogeneous "
            "shape."
        )
    common = np.result_type(*{item.dtype for item in items}) if dtype is None else dtype
    result = empty((len(items), *items[0].shape), plain_dtype(common), stream.device)
    for index, item in enumerate(items):
        transfers.assign(result._select(index), item, stream)
    return result
