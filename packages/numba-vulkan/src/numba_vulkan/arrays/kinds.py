"""What a kernel is specialised on, of an array."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numba.core import errors, types

from numba_vulkan.base.records import element_type

if TYPE_CHECKING:
    from numba_vulkan.arrays.array import DeviceArray
    from numba_vulkan.device.devices import Device

#: The first count that a narrowed kernel cannot hold.
INDEX_LIMIT = 2**31


@dataclass(frozen=True, eq=False)
class ArrayKind:
    """Arrays that one compiled kernel can take in one place share one of these."""

    device: Device
    type: types.Type
    #: Its size and each extent are below `INDEX_LIMIT`.
    small: bool
    #: The power of 2 that each element's address is a multiple of, or 0 where the type tells.
    alignment: int


def kind_of(array: DeviceArray, *, record: bool = False, readonly: bool = False) -> ArrayKind:
    order = "C" if array.is_c_contiguous() else "F" if array.is_f_contiguous() else "A"
    steps = array.address
    for extent, stride in zip(array.shape, array.strides, strict=True):
        steps |= stride if extent > 1 else 0
    aligned = not steps % array.dtype.alignment
    steps |= array.dtype.itemsize | 16
    alignment = steps & -steps if array.dtype.kind in "Vc" else 0
    small = max(array.size, *array.shape, 0) < INDEX_LIMIT
    # Dtypes compare equal whether or not they were made with align=True.
    dtype = array.dtype, array.dtype.isalignedstruct
    key = dtype, array.ndim, order, aligned, alignment, small, record, readonly
    kinds = array.device._kinds
    if (kind := kinds.get(key)) is None:
        typed = element_of(array.dtype)
        if not record:
            typed = types.Array(typed, array.ndim, order, readonly=readonly, aligned=aligned)
        kind = kinds.setdefault(key, ArrayKind(array.device, typed, small, alignment))
    return kind


def element_of(dtype: np.dtype) -> types.Type:
    try:
        return element_type(dtype)
    except (errors.NumbaError, NotImplementedError):
        raise errors.NumbaTypeError(f"Unsupported array dtype: {dtype}") from None
