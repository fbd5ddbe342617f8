"""What a kernel is specialised on, of an array."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numba.core import errors, types

from numba_vulkan.arrays import layout
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.base.records import element_type

if TYPE_CHECKING:
    from numba_vulkan.arrays.array import DeviceArray
    from numba_vulkan.device.devices import Device

#: The first count that a narrowed kernel cannot hold.
INDEX_LIMIT = 2**31
#: The bytes of a kernel's widest access. A copy of an array is of its kind if it keeps its
#: address modulo this.
WIDEST_ACCESS = 16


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
    # Dtypes compare equal whether or not they were made with align=True.
    dtype = array.dtype, array.dtype.isalignedstruct
    low_bits = array.address % WIDEST_ACCESS
    traits = _traits(array.dtype, dtype[1], array.shape, array.strides, low_bits)
    key = dtype, traits, record, readonly
    kinds = array.device._kinds
    if (kind := kinds.get(key)) is None:
        ndim, order, aligned, alignment, small = traits
        typed = element_of(array.dtype)
        if not record:
            typed = types.Array(typed, ndim, order, readonly=readonly, aligned=aligned)
        kind = kinds.setdefault(key, ArrayKind(array.device, typed, small, alignment))
    return kind


@functools.lru_cache(maxsize=1024)
def _traits(
    dtype: np.dtype, is_aligned_struct: bool, shape: Shape, strides: Shape, steps: int
) -> tuple[int, str, bool, int, bool]:
    """`steps` starts as the low bits of the address."""
    packed = functools.partial(layout.is_packed, itemsize=dtype.itemsize)
    order = "C" if packed(shape, strides) else "F" if packed(shape[::-1], strides[::-1]) else "A"
    for extent, stride in zip(shape, strides, strict=True):
        steps |= stride if extent > 1 else 0
    aligned = not steps % dtype.alignment
    steps |= dtype.itemsize | WIDEST_ACCESS
    alignment = steps & -steps if dtype.kind in "Vc" else 0
    return len(shape), order, aligned, alignment, max(math.prod(shape), *shape, 0) < INDEX_LIMIT


def element_of(dtype: np.dtype) -> types.Type:
    try:
        return element_type(dtype)
    except (errors.NumbaError, NotImplementedError):
        raise errors.NumbaTypeError(f"Unsupported array dtype: {dtype}") from None
