"""Tests of elements and of whole arrays, and choices between arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import Axes, delivered, operands, together
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import full, ones_like, zeros_like
from numba_vulkan.numpy.elementwise import where

__all__ = [
    "allclose", "array_equal", "array_equiv", "count_nonzero", "isclose", "iscomplex",
    "iscomplexobj", "isfortran", "isneginf", "isposinf", "isreal", "isrealobj", "select",
]  # fmt: skip


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> ndarray:
    a, b = operands(*(float(x) if type(x) is int else x for x in (a, b)))
    b = b.astype(np.result_type(b.dtype, 1.0), copy=False)
    close = ((abs(a - b) <= abs(b) * rtol + atol) & ufuncs.isfinite(b)) | (a == b)
    return close | (ufuncs.isnan(a) & ufuncs.isnan(b)) if equal_nan else close


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> ndarray:
    return isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> ndarray:
    a, b = together(a1, a2)
    if a.shape != b.shape:
        return full((), False, device=a.device)
    return ((a == b) | (ufuncs.isnan(a) & ufuncs.isnan(b)) if equal_nan else a == b).all()


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    a, b = together(a1, a2)
    try:
        np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        return full((), False, device=a.device)
    return (a == b).all()


def _is_infinity(x: ArrayLike, infinity: float, out: ndarray | None) -> ndarray:
    x = asarray(x)
    if x.dtype.kind == "c":
        raise TypeError(
            f"This operation is not supported for {x.dtype} values because it would be ambiguous."
        )
    return delivered(x == infinity, out)


def isposinf(x: ArrayLike, out: ndarray | None = None) -> ndarray:
    return _is_infinity(x, np.inf, out)


def isneginf(x: ArrayLike, out: ndarray | None = None) -> ndarray:
    return _is_infinity(x, -np.inf, out)


def iscomplex(x: ArrayLike) -> ndarray:
    x = asarray(x)
    return x.imag != 0 if x.dtype.kind == "c" else zeros_like(x, bool)


def isreal(x: ArrayLike) -> ndarray:
    x = asarray(x)
    return x.imag == 0 if x.dtype.kind == "c" else ones_like(x, bool)


def iscomplexobj(x: ArrayLike) -> bool:
    return x.dtype.kind == "c" if isinstance(x, ndarray) else np.iscomplexobj(x)


def isrealobj(x: ArrayLike) -> bool:
    return not iscomplexobj(x)


def isfortran(a: ndarray) -> bool:
    return a.flags.fnc


def count_nonzero(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> ndarray:
    return asarray(a).astype(bool, copy=False).sum(axis, np.intp, keepdims=keepdims)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> ndarray:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if not len(condlist):
        raise ValueError("select with an empty condition list is not possible")
    conditions = together(*condlist)
    if any(condition.dtype != bool for condition in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    with conditions[0].device:
        *choices, result = operands(*choicelist, default)
    dtype = np.result_type(result.dtype, *(choice.dtype for choice in choices))
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice.astype(dtype, copy=False), result)
    return result
