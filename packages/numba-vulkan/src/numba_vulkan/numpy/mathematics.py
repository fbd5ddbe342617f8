"""Elementwise functions that are not ufuncs in NumPy. Each is an expression, and so fuses."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.numpy import elementwise, ufuncs
from numba_vulkan.numpy.arguments import delivered, inexact
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import empty_like
from numba_vulkan.numpy.elementwise import scalar_function, where

__all__ = [
    "angle", "around", "clip", "fix", "i0", "imag", "nan_to_num", "real", "real_if_close", "round",
    "sinc",
]  # fmt: skip


def real(val: ArrayLike) -> ndarray:
    return asarray(val).real


def imag(val: ArrayLike) -> ndarray:
    return asarray(val).imag


def by_parts(function: Callable[[ndarray], ndarray], a: ndarray) -> ndarray:
    """Apply a real function to an array, or to each part of a complex one."""
    if a.dtype.kind != "c":
        return function(a)
    parts = function(a.real), function(a.imag)
    result = empty_like(parts[0], np.result_type(parts[0].dtype, np.complex64))
    result.real[...], result.imag[...] = parts
    return result


def angle(z: ArrayLike, deg: bool = False) -> ndarray:
    z = asarray(z)
    radians = ufuncs.arctan2(z.imag, z.real) if z.dtype.kind == "c" else ufuncs.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


def real_if_close(a: ArrayLike, tol: float = 100) -> ndarray:
    a = asarray(a)
    if a.dtype.kind != "c":
        return a
    return a.real if (abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)).all() else a


def round(a: ArrayLike, decimals: int = 0, out: ndarray | None = None) -> ndarray:
    a, decimals = asarray(a), operator.index(decimals)
    if a.dtype.kind in "iu" and decimals >= 0:
        return delivered(+a, out)
    if not decimals:
        return ufuncs.rint(a, out=out)
    scale = 10.0 ** min(abs(decimals), 308)
    if decimals > 0:
        return delivered(by_parts(lambda x: ufuncs.rint(x * scale) / scale, a), out)
    coarse = by_parts(lambda x: ufuncs.rint(x / scale) * scale, a)
    return delivered(coarse.astype(a.dtype, copy=False), out)


around = round


def fix(x: ArrayLike, out: ndarray | None = None) -> ndarray:
    return ufuncs.trunc(x, out=out)


def clip(
    a: ArrayLike,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: ndarray | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    **options: object,
) -> ndarray:
    """The limits go by the standard's names and by NumPy's older ones."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("a limit of clip() is given under both of its names")
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    return elementwise.clip(a, low, high, out, **options)


def nan_to_num(
    x: ArrayLike,
    copy: bool | None = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> ndarray:
    x = asarray(x)
    if x.dtype.kind not in "fc":
        return x.copy("K") if copy else x
    largest = np.finfo(x.dtype).max

    def replaced(part: ndarray) -> ndarray:
        result = where(part == np.inf, largest if posinf is None else posinf, part)
        result = where(part == -np.inf, -largest if neginf is None else neginf, result)
        return where(ufuncs.isnan(part), nan, result).astype(part.dtype, copy=False)

    return delivered(by_parts(replaced, x), None if copy else x)


def sinc(x: ArrayLike) -> ndarray:
    turned = asarray(x) * math.pi
    return where(turned == 0, 1, ufuncs.sin(turned) / turned)


@scalar_function
def _bessel(x: float) -> float:
    """I0 of ``x >= 0``. The terms of both series are positive, so nothing cancels."""
    total = term = 1.0
    if x < 20:
        for k in range(1, 40):
            term *= x * x / (4 * k * k)
            total += term
        return total
    for k in range(1, 30):
        term *= (2 * k - 1) ** 2 / (8 * k * x)
        total += term
    root = math.exp(x / 2)
    return root * (total / math.sqrt(2 * math.pi * x)) * root


def i0(x: ArrayLike) -> ndarray:
    x = asarray(x)
    if x.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    return _bessel(np.dtype(np.float64), abs(x.astype(np.float64))).astype(inexact(x.dtype))
