"""Applying a Python function to parts of an array."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import zeros_like
from numba_vulkan.numpy.joining import stack
from numba_vulkan.numpy.shapes import expand_dims, moveaxis
from numba_vulkan.ufuncs import vectorize as compiled

__all__ = ["apply_along_axis", "apply_over_axes", "piecewise", "vectorize"]


def apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> ndarray:
    lines = moveaxis(arr, axis, -1)
    axis, outer = normalize_axis_index(axis, lines.ndim), lines.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = together(lines, *(func1d(lines[i], *args, **kwargs) for i in np.ndindex(outer)))[1:]
    inner, dtype = results[0].shape, results[0].dtype
    whole = stack(results, dtype=dtype, casting="unsafe").reshape((*outer, *inner))
    return moveaxis(whole, range(len(outer), whole.ndim), range(axis, axis + len(inner)))


def apply_over_axes(
    func: Callable[[ndarray, int], ndarray], a: ArrayLike, axes: int | Sequence[int]
) -> ndarray:
    a = asarray(a)
    for axis in normalize_axis_tuple(axes, a.ndim, allow_duplicate=True):
        result = func(a, axis)
        if a.ndim - result.ndim not in (0, 1):
            raise ValueError("function is not returning an array of the correct shape")
        a = result if result.ndim == a.ndim else expand_dims(result, axis)
    return a


def piecewise(
    x: ArrayLike,
    condlist: ArrayLike,
    funclist: Sequence[Callable[..., ArrayLike] | complex],
    *args: object,
    **kw: object,
) -> ndarray:
    x = asarray(x)
    masks = asarray(condlist, bool, device=x.device)
    conditions = list(masks) if masks.ndim > x.ndim else [masks]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~stack(conditions).any(0))
    if len(funclist) != len(conditions):
        n = len(conditions)
        raise ValueError(f"with {n} condition(s), either {n} or {n + 1} functions are expected")
    result = zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[condition] = piece
        elif (values := x[condition]).size:
            result[condition] = piece(values, *args, **kw)
    return result


class vectorize:
    """A function of numbers, applied to each element. It is compiled, as a kernel's callee is."""

    def __init__(
        self,
        pyfunc: Callable[..., object],
        otypes: str | Sequence[DTypeLike] | None = None,
        doc: str | None = None,
        *,
        cache: bool = False,
    ) -> None:
        if otypes is not None and len(otypes) != 1:
            raise NotImplementedError(
                "vectorize() takes functions of one result. Make one for each."
            )
        self.pyfunc, self.otypes = pyfunc, otypes
        self.__doc__ = doc or pyfunc.__doc__
        self._ufunc = compiled(pyfunc)

    def __call__(self, *args: ArrayLike) -> ndarray:
        return asarray(self._ufunc(*together(*args)), self.otypes[0] if self.otypes else None)
