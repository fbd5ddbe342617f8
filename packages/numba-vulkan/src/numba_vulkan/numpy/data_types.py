"""Data types and constants. They are NumPy's own, so that both libraries' arrays take them."""

from __future__ import annotations

import builtins
from typing import Literal

import numpy as np
from numpy import (
    False_,
    True_,
    bool,
    bool_,
    byte,
    cdouble,
    complex64,
    complex128,
    complexfloating,
    csingle,
    datetime64,
    double,
    dtype,
    dtypes,
    e,
    euler_gamma,
    exceptions,
    float16,
    float32,
    float64,
    floating,
    generic,
    half,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    intc,
    integer,
    intp,
    isdtype,
    isscalar,
    issubdtype,
    iterable,
    long,
    longlong,
    mintypecode,
    nan,
    newaxis,
    number,
    pi,
    promote_types,
    short,
    signedinteger,
    single,
    timedelta64,
    typecodes,
    ubyte,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
    uintc,
    uintp,
    ulong,
    ulonglong,
    unsignedinteger,
    ushort,
)
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.device.devices import Which
from numba_vulkan.numpy.arguments import setting
from numba_vulkan.numpy.array import asarray, ndarray

__all__ = [
    "False_", "True_", "astype", "bool", "bool_", "byte", "can_cast", "cdouble", "common_type",
    "complex64", "complex128", "complexfloating", "csingle", "datetime64", "double", "dtype",
    "dtypes", "e", "euler_gamma", "exceptions", "finfo", "float16", "float32", "float64",
    "floating", "generic", "half", "iinfo", "inexact", "inf", "int8", "int16", "int32", "int64",
    "int_", "intc", "integer", "intp", "isdtype", "isscalar", "issubdtype", "iterable", "long",
    "longlong", "min_scalar_type", "mintypecode", "nan", "newaxis", "number", "pi", "promote_types",
    "result_type", "short", "signedinteger", "single", "timedelta64", "typecodes", "ubyte", "uint",
    "uint8", "uint16", "uint32", "uint64", "uintc", "uintp", "ulong", "ulonglong",
    "unsignedinteger", "ushort",
]  # fmt: skip

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def _typed(value: ArrayLike | DTypeLike) -> DTypeLike:
    return value.dtype if isinstance(value, ndarray | np.ndarray) else value  # type: ignore[return-value]


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: builtins.bool = True, device: Which = None
) -> ndarray:
    return asarray(x, device=device).astype(dtype, copy=copy)


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> np.dtype:
    return np.result_type(*map(_typed, arrays_and_dtypes))


def can_cast(from_: ndarray | DTypeLike, to: DTypeLike, casting: Casting = "safe") -> builtins.bool:
    return np.can_cast(_typed(from_), to, casting)


def common_type(*arrays: ndarray) -> type:
    return np.common_type(*(np.empty(0, a.dtype) for a in arrays))


def min_scalar_type(a: ArrayLike, /) -> np.dtype:
    return a.dtype if isinstance(a, ndarray) and a.ndim else np.min_scalar_type(setting(a))


class finfo:
    """The limits of a floating type, or of an array's. They are Python's numbers."""

    def __init__(self, dtype: ndarray | DTypeLike) -> None:
        self.dtype = np.finfo(_typed(dtype)).dtype  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> float:
        if name.startswith("_") or name == "dtype":
            raise AttributeError(name)
        value = getattr(np.finfo(self.dtype), name)
        return value.item() if isinstance(value, np.generic) else value

    def __repr__(self) -> str:
        return repr(np.finfo(self.dtype))


def iinfo(int_type: ndarray | DTypeLike) -> np.iinfo:
    """The limits of an integer type, or of an array's."""
    return np.iinfo(_typed(int_type))  # type: ignore[arg-type]
