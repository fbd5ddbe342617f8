"""A ufunc's `accumulate`, `reduceat` and `at`. Each takes NumPy's own ufunc first."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.algorithms.elementwise.forms import remember
from numba_vulkan.algorithms.elementwise.rules.integers import NEGATIVE_POWER
from numba_vulkan.algorithms.elementwise.terms import is_short_float
from numba_vulkan.algorithms.indexing import updating
from numba_vulkan.algorithms.indexing.bounds import calling_line
from numba_vulkan.algorithms.indexing.moving import offsets
from numba_vulkan.algorithms.indexing.visiting import Selection
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.ranges import reduce_ranges
from numba_vulkan.algorithms.reduce.requests import loop_dtype
from numba_vulkan.algorithms.scan import REGROUPABLE, scan
from numba_vulkan.algorithms.sorting import argsort
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream
from numba_vulkan.numpy.arguments import along, delivered, one_axis
from numba_vulkan.numpy.array import asarray, ndarray, stream_of, unwrap, wrap
from numba_vulkan.numpy.elementwise import where
from numba_vulkan.numpy.indexing import fitted, operand, written
from numba_vulkan.numpy.results import output
from numba_vulkan.numpy.searching import flatnonzero, run_starts, run_stops
from numba_vulkan.numpy.selections import along_axis, as_indices, key_item, select

_ARRAYS = ndarray, np.ndarray


@functools.cache
def _running_dtype(
    ufunc: np.ufunc, given: np.dtype, asked: np.dtype | None, out: np.dtype | None
) -> np.dtype:
    """NumPy knows, and raises for a ufunc that cannot feed on its own results."""
    if asked is None and out is not None:
        asked = loop_dtype(ufunc, given, None, out)
    if asked is not None and asked.kind in "mM" and asked == given:
        asked = None  # NumPy takes no dtype that has a unit.
    return ufunc.accumulate(np.empty(0, given), dtype=asked).dtype


def _as(a: ndarray, dtype: np.dtype) -> ndarray:
    return a if a.dtype == dtype else a.astype(dtype)


def _prepared(
    ufunc: np.ufunc, a: ArrayLike, axis: int, dtype: DTypeLike | None, out: ndarray | None
) -> tuple[ndarray, int, np.dtype]:
    """The array in the dtype that is computed in, its axis, and the result's dtype."""
    a = asarray(a)
    if not a.ndim:
        raise TypeError(f"cannot run {ufunc.__name__} along a scalar")
    if axis is None and a.ndim > 1:
        raise ValueError("this method of a ufunc does not allow multiple axes")
    a, axis = one_axis(a, axis)
    asked = None if dtype is None else np.dtype(dtype)
    result = _running_dtype(ufunc, a.dtype, asked, None if out is None else output(out).dtype)
    a = _as(a, result)
    if result.kind == "M":  # Numba's maximum of dates loses their unit, and that of durations not.
        a = a.view(result.str.replace("M8", "m8"))
    # A float16 total would stop growing at 2048, or wherever its parts happen to be cut.
    widen = is_short_float(result) and ufunc in REGROUPABLE
    return a.astype(np.float32) if widen else a, axis, result


def _has_signed_exponents(ufunc: np.ufunc, a: ndarray) -> bool:
    """These must be checked, since the kernels' ``power`` gives 0 where NumPy's raises."""
    return ufunc is np.power and a.dtype.kind == "i"


def accumulate(
    ufunc: np.ufunc,
    a: ArrayLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    a, axis, result = _prepared(ufunc, a, axis, dtype, out)
    if _has_signed_exponents(ufunc, a) and (a[along(axis, 1)] < 0).any():
        raise ValueError(NEGATIVE_POWER)
    totals = wrap(scan(ufunc, unwrap(a), axis, stream_of(a)))
    return delivered(_as(totals, result), out, "unsafe")


def reduceat(
    ufunc: np.ufunc,
    a: ArrayLike,
    indices: Any,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    a, axis, result = _prepared(ufunc, a, axis, dtype, out)
    given, extent = as_indices(indices), a.shape[axis]
    if given.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, not {given.dtype}")
    if given.ndim != 1:
        raise ValueError(f"indices must have one axis, not {given.ndim}")
    given = given.astype(np.int64, copy=False)
    if (outside := (given < 0) | (given >= extent)).any():
        raise IndexError(
            f"index {int(given[outside][0])} out-of-bounds in {ufunc.__name__}.reduceat "
            f"[0, {extent})"
        )
    starts = asarray(given, device=a.device)
    stops = run_stops(starts, extent)
    stops = where(stops > starts, stops, starts + 1)
    if _has_signed_exponents(ufunc, a):
        negative = a < 0
        if (reduceat(np.add, negative, given, axis) > negative.take(given, axis)).any():
            raise ValueError(NEGATIVE_POWER)
    totals = reduce_ranges(ufunc, unwrap(a), axis, unwrap(starts), unwrap(stops), stream_of(a))
    return delivered(_as(wrap(totals), result), out, "unsafe")


def at(ufunc: np.ufunc, a: ndarray, indices: Any, b: Any = None) -> None:
    if type(a) is type(indices) is type(b) is ndarray and a.device is indices.device is b.device:
        arrays = unwrap(a, write=True), unwrap(indices), unwrap(b)
        if _is_plain(ufunc, a, indices, b):
            _update_rows(ufunc, *arrays, calling_line(), stream_of(a))
            return
    a = written(a)
    if ufunc.nin > 2 or ufunc.nout > 1 or ufunc.signature:
        raise ValueError("`at` needs an elementwise ufunc with one or two inputs and one output")
    if (b is None) != (ufunc.nin == 1):
        raise ValueError(f"{ufunc.__name__} takes {'a' if b is None else 'no'} second operand")
    key = tuple(map(key_item, indices)) if isinstance(indices, tuple) else (key_item(indices),)
    values = None if b is None else operand(b, a)
    if not any(isinstance(item, _ARRAYS) for item in key):
        a[key] = _applied(ufunc, a[key]) if values is None else _applied(ufunc, a[key], values)
        return

    selection, _ = select(unwrap(a, write=True), key)
    if values is not None:
        given, dtype = fitted(values, selection), a.dtype
        if _combines_in(ufunc, dtype, given.dtype):
            if ufunc is np.subtract and dtype.kind in "fc":
                ufunc, values = np.add, -values.astype(dtype)
            values = _as(values, dtype)
            if ufunc is np.add and dtype.kind == "c" and not unwrap(a).overlaps(unwrap(values)):
                at(ufunc, a.real, key, values.real)
                at(ufunc, a.imag, key, values.imag)
                return
            if updating.can_update(ufunc, selection):
                updating.update(ufunc, selection, unwrap(values), stream_of(a))
                return
    if any(step % a.itemsize for step in a.strides):
        at(ufunc, packed := a.copy(), key, values)
        a[...] = packed
    elif 0 not in selection.shape:
        _at_sorted(ufunc, selection, values)


def _is_plain(ufunc: np.ufunc, a: ndarray, rows: ndarray, values: ndarray) -> bool:
    """Whether these arrays, which have memory, can go to `updating` as they are."""
    key, known = (_is_plain, ufunc, a._form, rows._form, values._form), a.device._plans
    if (plain := known.get(key)) is None:
        plain = (
            a.ndim > 0
            and rows.dtype in (np.int32, np.int64)
            and (values.dtype, values.shape) == (a.dtype, rows.shape + a.shape[1:])
            and updating.can_update(ufunc, along_axis(unwrap(a), rows, 0))
        )
        remember(known, key, plain)
    return plain


@planned
def _update_rows(
    ufunc: np.ufunc, a: DeviceArray, rows: DeviceArray, values: DeviceArray, line: int, on: Stream
) -> None:
    """The usual case of `at`. Each calling `line` has a plan of its own, for its errors to name."""
    updating.update(ufunc, along_axis(a, wrap(rows), 0), values, on)


@functools.cache
def _combines_in(ufunc: np.ufunc, target: np.dtype, given: np.dtype) -> bool:
    """Whether the values may be cast to the target's dtype first, rounding aside."""
    loop = ufunc.resolve_dtypes((target, given, None))
    if loop == (target,) * 3:
        return True
    if target.kind in "iu":
        return ufunc in (np.add, np.subtract, np.multiply) and loop[-1].kind in "iu"
    return target.kind == loop[-1].kind != "b" and ufunc in (np.add, np.subtract)


def _applied(ufunc: np.ufunc, current: ndarray, *others: ndarray) -> ndarray:
    return _as(ufunc(current, *others), current.dtype)


def _at_sorted(ufunc: np.ufunc, selection: Selection, values: ndarray | None) -> None:
    """Sort the updates by element, which brings each element's together in their order."""
    array, stream = selection.array, stream_of(selection.array)
    cells = wrap(offsets(selection, stream)).reshape(-1)
    span = wrap(updating.whole_span(array))
    order = wrap(argsort(unwrap(cells), stream, bits=span.size.bit_length())).astype(np.int64)
    cells = cells[order]
    starts = flatnonzero(run_starts(cells))
    cells, stops, operands = cells[starts], run_stops(starts, order.size), []
    if values is not None:
        spread = values.reshape(values.shape[max(values.ndim - len(selection.shape), 0) :])
        operands = [spread._broadcast(selection.shape).reshape(-1)[order]]
        alike = ufunc.resolve_dtypes((array.dtype, values.dtype, None)) == (array.dtype,) * 3
        if ufunc in REGROUPABLE and alike:
            totals = reduceat(ufunc, operands[0], starts, dtype=array.dtype)
            span[cells] = _applied(ufunc, span[cells], totals)
            return
    # Otherwise the order matters, so each round gives every element its next update.
    while starts.size:
        span[cells] = _applied(ufunc, span[cells], *(given[starts] for given in operands))
        left = starts + 1 < stops
        cells, starts, stops = cells[left], starts[left] + 1, stops[left]
