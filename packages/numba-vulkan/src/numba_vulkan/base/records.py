"""Numba's types for dtypes, with those that its own `from_dtype` cannot make."""

from __future__ import annotations

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype, from_dtype

from numba_vulkan.base.bfloat import bfloat16, is_bfloat16


class Subarray(types.NestedArray):
    """A field that is an array of booleans or times, for which Numba knows no width."""

    def __init__(self, dtype: types.Type, shape: tuple[int, ...], itemsize: int) -> None:
        self._shape, self._itemsize = shape, itemsize
        types.Array.__init__(self, dtype, len(shape), "C", name=f"nestedarray({dtype}, {shape})")

    @property
    def size(self) -> int:
        return self._itemsize


def element_type(dtype: np.dtype) -> types.Type:
    """Numba's type for the elements of an array."""
    if dtype.fields is not None:
        fields = [
            (
                name,
                {"type": element_type(field), "offset": offset, "title": next(iter(title), None)},
            )
            for name, (field, offset, *title) in dtype.fields.items()
        ]
        return types.Record(fields, dtype.itemsize, dtype.isalignedstruct)
    if is_bfloat16(dtype):
        return bfloat16
    if dtype.subdtype is None:
        return types.float16 if dtype == np.float16 else from_dtype(dtype)
    shape: tuple[int, ...] = ()
    while dtype.subdtype is not None:
        dtype, shape = dtype.base, shape + dtype.shape
    element = element_type(dtype)
    if hasattr(element, "bitwidth"):
        return types.NestedArray(element, shape)
    return Subarray(element, shape, dtype.itemsize)


def dtype_of_element(element: types.Type) -> np.dtype:
    """The reverse of `element_type`. NumPy knows bfloat16 by name once ml_dtypes is imported."""
    return np.dtype(element.name) if element in (types.float16, bfloat16) else as_dtype(element)


def _needs_own_type(dtype: np.dtype) -> bool:
    return bool(dtype.fields) or is_bfloat16(dtype)


def type_of_records(value: object) -> types.Type | None:
    """The type of an array, scalar or dtype of records or of bfloat16. None for anything else."""
    if isinstance(value, np.dtype):
        return types.DType(element_type(value)) if _needs_own_type(value) else None
    if isinstance(value, type) and issubclass(value, np.generic) and value.__name__ == "bfloat16":
        return types.NumberClass(bfloat16)
    if not (isinstance(value, np.ndarray | np.generic) and _needs_own_type(value.dtype)):
        return None
    record = element_type(value.dtype)
    if isinstance(value, np.generic):
        return record
    order = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
    return types.Array(record, value.ndim, order, readonly=not value.flags.writeable)
