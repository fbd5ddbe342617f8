"""Sorting. Every sort is stable, and puts NaN last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.algorithms import sorting
from numba_vulkan.algorithms.elementwise.terms import is_short_float
from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import one_axis, together
from numba_vulkan.numpy.array import asarray, asnumpy, ndarray, stream_of, unwrap, wrap
from numba_vulkan.numpy.indexing import take_along_axis

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "sort_complex"]


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ndarray:
    """A sorted copy along an axis, or of the flattened array."""
    _check_options(kind, order, stable)
    a, axis = one_axis(asarray(a), axis, scalars=False)
    rows = _swapped(a, axis)
    if a.dtype.kind not in "biuf":
        return _restored(take_along_axis(rows, _order([rows], descending)), axis)
    return _restored(wrap(sorting.sort(unwrap(rows), stream_of(a), descending)), axis)


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
    descending: bool = False,
) -> ndarray:
    """The indices that sort along an axis, or the flattened array."""
    _check_options(kind, order, stable)
    a, axis = one_axis(asarray(a), axis)
    return _restored(_order([_swapped(a, axis)], descending), axis)


def lexsort(keys: Sequence[Any] | ndarray, axis: int = -1) -> ndarray:
    """The indices that sort by the last key, then by the one before it, and so on."""
    if not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    arrays = together(*keys)
    if len({array.shape for array in arrays}) > 1:
        raise ValueError("all keys need to be the same shape")
    first, axis = one_axis(arrays[0], axis)
    rows = [_swapped(array.reshape(first.shape), axis) for array in arrays]
    return _restored(_order(rows), axis).reshape(arrays[0].shape)


def sort_complex(a: ArrayLike) -> ndarray:
    """A sorted copy, as complex numbers."""
    result = sort(a)
    return result.astype(
        np.complex64 if result.dtype.char in "bhBHF" else np.complex128, copy=False
    )


def partition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> ndarray:
    """A copy with each element of `kth` in its sorted place. Here all the others are too."""
    return sort(_partitioned(a, kth, axis, kind), axis, order=order)


def argpartition(
    a: ArrayLike,
    kth: ArrayLike,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> ndarray:
    """The indices that give `partition`."""
    return argsort(_partitioned(a, kth, axis, kind), axis, order=order)


def _partitioned(a: ArrayLike, kth: ArrayLike, axis: int | None, kind: str) -> ndarray:
    if kind != "introselect":
        raise ValueError(f"select kind must be 'introselect', not {kind!r}")
    array, places = asarray(a), np.atleast_1d(asnumpy(kth) if isinstance(kth, ndarray) else kth)
    if places.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    lines, axis = one_axis(array, axis)
    extent = lines.shape[axis]
    for place in places.tolist() if array.size else ():
        if not -extent <= place < extent:
            raise ValueError(f"kth(={place}) out of bounds ({extent})")
    return array


def _check_options(kind: str | None, order: None, stable: bool | None) -> None:
    if order is not None:
        raise ValueError("`order` is not offered. To sort by fields, give them to lexsort.")
    if kind is not None and stable is not None:
        raise ValueError("`kind` and `stable` parameters can't be provided at the same time")
    if kind is not None and kind[:1].lower() not in ("q", "h", "m", "s"):
        raise ValueError(f"sort kind must be one of 'quick', 'heap', or 'stable' (got {kind!r})")


def _swapped(a: ndarray, axis: int) -> ndarray:
    """A view in which `axis` and the last have changed places."""
    axes = list(range(a.ndim))
    axes[axis], axes[-1] = axes[-1], axes[axis]
    return a if axis == a.ndim - 1 else a._permuted(axes)


def _restored(rows: ndarray, axis: int) -> ndarray:
    return rows if axis == rows.ndim - 1 else _swapped(rows, axis).copy("C")


def _order(keys: Sequence[ndarray], descending: bool = False) -> ndarray:
    """The int64 indices that sort rows by each key in turn, so that the last counts most."""
    order = None
    for key in (part for given in keys for part in _real_keys(given, descending)):
        rows = key if order is None else take_along_axis(key, order)
        step = wrap(sorting.argsort(unwrap(rows), stream_of(rows), descending)).astype(np.int64)
        order = step if order is None else take_along_axis(order, step)
    assert order is not None
    return order


def _real_keys(key: ndarray, descending: bool) -> list[ndarray]:
    """Integers or floats that sort as `key` does, of which the last counts most."""
    if key.dtype.kind in "biuf":
        return [key]
    if is_short_float(key.dtype):
        return [key.astype(np.float32)]
    if key.dtype.kind in "mM":
        # NaT is the least integer, and one less wraps round to the greatest.
        return [key.view(np.int64) if descending else key.view(np.int64) - 1]
    if key.dtype.kind != "c":
        raise TypeError(
            f"cannot sort {key.dtype} on the device. Sort by numbers, such as fields with lexsort."
        )
    # NumPy puts all that have a NaN last: those with one in the real part after the others.
    nans = ufuncs.isnan(key.real).astype(np.int8) * 2 + ufuncs.isnan(key.imag)
    return [key.imag, key.real, -nans if descending else nans]
