"""Numba's types for dtypes, with those that its own `from_dtype` cannot make."""

from __future__ import annotations

import numpy as np
from numba.core import types
from numba.np.numpy_support import from_dtype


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
    if dtype.subdtype is None:
        return types.float16 if dtype == np.float16 else from_dtype(dtype)
    shape: tuple[int, ...] = ()
    while dtype.subdtype is not None:
        dtype, shape = dtype.base, shape + dtype.shape
    element = element_type(dtype)
    if hasattr(element, "bitwidth"):
        return types.NestedArray(element, shape)
    return Subarray(element, shape, dtype.itemsize)


def type_of_records(value: object) -> types.Type | None:
    """The type of a structured array, scalar or dtype on the host. None for anything else."""
    if isinstance(value, np.dtype):
        return types.DType(element_type(value)) if value.fields else None
    if not (isinstance(value, np.ndarray | np.void) and value.dtype.fields):
        return None
    record = element_type(value.dtype)
    if isinstance(value, np.void):
        return record
    order = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
    return types.Array(record, value.ndim, order, readonly=not value.flags.writeable)
