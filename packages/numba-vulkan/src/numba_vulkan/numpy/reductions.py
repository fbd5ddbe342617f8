"""Sums, extrema and their kin. Each fuses with the expression that it is given."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.algorithms.elementwise.terms import is_short_float
from numba_vulkan.algorithms.reduce.requests import Axes, How, normalized, reduced
from numba_vulkan.arrays.storage import plain_dtype
from numba_vulkan.base.errors import warn
from numba_vulkan.device.backlog import lock
from numba_vulkan.device.streams import current_stream
from numba_vulkan.numpy import deferral, results, views
from numba_vulkan.numpy.array import asarray, ndarray

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]


#: The default of `initial`, as in NumPy. With None, a reduction starts at its first element.
IDENTITY = np._NoValue  # type: ignore[attr-defined]
_DOUBLE = np.dtype(np.float64)


def reduce(
    how: How,
    a: ArrayLike,
    axis: Axes,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = IDENTITY,
    where: Any = True,
) -> ndarray:
    array = a if type(a) is ndarray else asarray(a)
    shape, device = array._form.shape, array.device
    axes, stream = normalized(axis, len(shape)), current_stream(device)
    target = None if out is None else results.output(out[0] if type(out) is tuple else out)
    mask = None if where is True else results.mask_of(where, device)
    wanted = None if dtype is None else plain_dtype(dtype)
    into = None if target is None else target.dtype
    start = None if initial is IDENTITY else _number(initial)
    with lock:
        chosen = None if mask is None else deferral.taken(mask, stream)
        source = array if array._waiting is None else deferral.taken(array, stream)
        folded = reduced(how, source, axes, stream, wanted, into, start, chosen, initial is None)
    result = ndarray._of(folded, device)
    if keepdims:
        kept = views.reshaped(
            result._form, tuple(1 if i in axes else n for i, n in enumerate(shape))
        )
        assert kept is not None
        result._form = kept
    return result if target is None else _delivered(result, target, out)


def _number(value: Any) -> Any:
    if not isinstance(value, ndarray):
        return value
    if value.ndim:
        raise ValueError(f"initial must be a number, not an array of shape {value.shape}.")
    return value._scalar()


def _delivered(result: ndarray, target: ndarray, out: Any) -> ndarray:
    if result.shape != target.shape:
        raise ValueError(
            f"output parameter for reduction operation has shape {target.shape}, where the result "
            f"has {result.shape}"
        )
    target._assign(result, temporary=True)
    return out[0] if type(out) is tuple else out


def sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = IDENTITY,
    where: Any = True,
) -> ndarray:
    """As accurate as NumPy's pairwise sum, along any axis, and the same on every run."""
    return reduce(np.add, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = IDENTITY,
    where: Any = True,
) -> ndarray:
    return reduce(np.multiply, a, axis, dtype, out, keepdims, initial, where)


def min(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = IDENTITY,
    where: Any = True,
) -> ndarray:
    return reduce(np.minimum, a, axis, None, out, keepdims, initial, where)


def max(
    a: ArrayLike,
    axis: Axes = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = IDENTITY,
    where: Any = True,
) -> ndarray:
    return reduce(np.maximum, a, axis, None, out, keepdims, initial, where)


def any(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> ndarray:
    return reduce(np.logical_or, a, axis, bool, out, keepdims, IDENTITY, where)


def all(
    a: ArrayLike, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> ndarray:
    return reduce(np.logical_and, a, axis, bool, out, keepdims, IDENTITY, where)


def _search(how: str, a: ArrayLike, axis: int | None, out: Any, keepdims: bool) -> ndarray:
    if isinstance(axis, tuple):
        raise TypeError("'tuple' object cannot be interpreted as an integer")
    return reduce(how, a, axis, None, out, keepdims)


def argmin(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> ndarray:
    """The position of the first smallest element, or of the first NaN."""
    return _search("argmin", a, axis, out, keepdims)


def argmax(
    a: ArrayLike, axis: int | None = None, out: Any = None, *, keepdims: bool = False
) -> ndarray:
    """The position of the first largest element, or of the first NaN."""
    return _search("argmax", a, axis, out, keepdims)


def mean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> ndarray:
    array = asarray(a)
    given = array._form.dtype
    wanted = np.dtype(dtype) if dtype is not None else _DOUBLE if given.kind in "biu" else given
    if where is True and wanted.kind in "fc" and array._form.size:
        return reduce("mean", array, axis, wanted, out, keepdims)
    half = dtype is None and is_short_float(given)
    dtype = np.float32 if half else None if wanted.kind in "mM" else wanted
    total = sum(array, axis, dtype, None, keepdims, IDENTITY, where)
    count: int | ndarray = math.prod(array.shape[i] for i in normalized(axis, array.ndim))
    if (mask := results.mask_of(where, array.device)) is not None:
        counted = total.real.dtype if total.dtype.kind in "fc" and total.itemsize > 2 else None
        count = sum(mask._broadcast(array.shape), axis, keepdims=keepdims).astype(counted or int)
    elif not count:
        warn("Mean of empty slice", RuntimeWarning)
    # The count may be too large for float16.
    wide = total.astype(np.float32) if is_short_float(total.dtype) else total
    result = (wide / count).astype(given if half else total.dtype, copy=False)
    return result if out is None else _delivered(result, results.output(out), out)
