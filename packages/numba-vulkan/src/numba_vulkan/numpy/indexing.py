"""Indexing by arrays and masks, and the functions that take and put by index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.algorithms.elementwise.terms import is_opaque
from numba_vulkan.algorithms.indexing.moving import gather, scatter
from numba_vulkan.algorithms.indexing.visiting import Selection
from numba_vulkan.algorithms.masks import ITEMSIZES, selected, spread
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.numpy.arguments import delivered, one_axis, together
from numba_vulkan.numpy.array import asarray, ndarray, stream_of, unwrap, wrap
from numba_vulkan.numpy.elementwise import clip, full, indices_along, where
from numba_vulkan.numpy.selections import (
    Indices,
    Pick,
    along_axis,
    as_indices,
    placed,
    select,
)
from numba_vulkan.numpy.tallies import tally_of

__all__ = [
    "choose",
    "compress",
    "extract",
    "place",
    "put",
    "put_along_axis",
    "putmask",
    "take",
    "take_along_axis",
]

Mode = Literal["raise", "wrap", "clip"]


def getitem(a: ndarray, key: tuple[Any, ...]) -> ndarray:
    if (plain := _with_integers(a, key)) is not None:
        return a[plain]
    array, stream = unwrap(a), stream_of(a)
    if (mask := _lone_mask(a, key)) is not None and _picks_words(mask, a):
        return wrap(selected(array, tally_of(mask), stream))
    return wrap(gather(select(array, key)[0], stream))


def _with_integers(a: ndarray, key: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The key with its 0-d arrays read, if it then gives a view.

    They stand where NumPy has scalars, and ``a[a[:, 0].argmax()][1] = 0`` must change `a`.
    """
    integers = 0
    for item in key:
        if isinstance(item, ndarray):
            if item.shape or item.dtype.kind not in "iu":
                return None
        elif item is None or item is ... or type(item) is slice:
            continue
        elif type(item) is not int and not isinstance(item, np.integer):
            return None
        integers += 1
    if integers == len(key) == a.ndim:
        return None  # One element is a copy either way, and needs no wait.
    return tuple(int(item) if isinstance(item, ndarray) else item for item in key)


def setitem(a: ndarray, key: tuple[Any, ...], value: Any) -> None:
    values = operand(value, a, a.dtype)
    if (mask := _lone_mask(a, key)) is not None:
        inner = a.shape[mask.ndim :]
        if not inner and values.ndim > 1:
            raise TypeError(
                "boolean array indexing assignment requires a 0 or 1-dimensional input, input has "
                f"{values.ndim} dimensions"
            )
        if values.size == 1 and not is_opaque(a.dtype):
            # With one value, nothing depends on how many elements are chosen, so nothing waits.
            chosen = mask.reshape(mask.shape + (1,) * len(inner)) if inner else mask
            a[...] = where(chosen, values.reshape(()) if values.ndim else values, a)
            return
        direct = _picks_words(mask, a) and a.flags.c_contiguous
        if direct and values.shape == ((tally := tally_of(mask)).total,):
            spread(unwrap(a, write=True), tally, unwrap(values), stream_of(a))
            return
    selection, distinct = select(unwrap(a, write=True), key)
    scatter(selection, fitted(values, selection), stream_of(a), distinct)


def _picks_words(mask: ndarray, a: ndarray) -> bool:
    return mask.ndim == a.ndim and a.itemsize in ITEMSIZES


def operand(value: Any, beside: ndarray, dtype: np.dtype | None = None) -> ndarray:
    """`value` on another array's device. A number gets there as an argument, with no upload."""
    if isinstance(value, int | float | complex | np.number) and beside.dtype.kind in "biufc":
        host = np.asarray(value, dtype)
        return full((), host.flat[0], host.dtype, device=beside.device)
    if isinstance(value, ndarray) and value.device is beside.device:
        return value if dtype is None or dtype == value.dtype else value.astype(dtype)
    return asarray(value, dtype, device=beside.device)


def _lone_mask(a: ndarray, key: tuple[Any, ...]) -> ndarray | None:
    """The key, if it is just a mask on the device that fits the first axes."""
    mask = key[0]
    if len(key) == 1 and isinstance(mask, ndarray) and mask.dtype.kind == "b":
        return mask if mask.shape == a.shape[: mask.ndim] and mask.device is a.device else None
    return None


def fitted(values: ndarray, selection: Selection) -> DeviceArray:
    """The values, which must broadcast to the selection."""
    if not values.ndim or values.shape == selection.shape:
        return unwrap(values)
    shape = (1,) * (values.ndim - len(selection.shape)) + selection.shape
    if any(n not in (1, m) for n, m in zip(values.shape[::-1], shape[::-1], strict=False)):
        raise ValueError(
            f"shape mismatch: value array of shape {values.shape} could not be broadcast to "
            f"indexing result of shape {selection.shape}"
        )
    return unwrap(values)


def _integers(indices: Any, extent: int, mode: Mode) -> Indices:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    given = as_indices(indices)
    if given.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, not {given.dtype}")
    if mode == "raise" or not extent:
        return given
    given = given.astype(np.int64, copy=False)
    return given % extent if mode == "wrap" else clip(given, 0, extent - 1)


def take(
    a: ArrayLike,
    indices: Any,
    axis: int | None = None,
    out: ndarray | None = None,
    mode: Mode = "raise",
) -> ndarray:
    """The elements at `indices` along an axis, or of the flattened array."""
    a = together(a, indices)[0] if isinstance(indices, ndarray) else asarray(a)
    a, axis = one_axis(a, axis)
    selection = along_axis(unwrap(a), _integers(indices, a.shape[axis], mode), axis)
    return delivered(wrap(gather(selection, stream_of(a))), out)


def _along(array: DeviceArray, indices: Any, axis: int) -> Selection:
    given = as_indices(indices)
    if given.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if given.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    others = tuple(1 if k == axis else n for k, n in enumerate(array.shape))
    try:
        shape = np.broadcast_shapes(others, given.shape)
    except ValueError:
        raise IndexError(
            f"shape mismatch: indices of shape {given.shape} do not fit an array of shape "
            f"{array.shape} along axis {axis}"
        ) from None
    strides = tuple(step * (n != 1) for n, step in zip(others, array.strides, strict=True))
    pick = Pick(given, array.shape[axis], array.strides[axis], axis)
    return Selection(array, shape, strides, placed(array, [pick], shape))


def take_along_axis(arr: ArrayLike, indices: Any, axis: int | None = -1) -> ndarray:
    """From each line along an axis, the elements that the same line of `indices` names."""
    arr, axis = one_axis(asarray(arr), axis, scalars=False)
    return wrap(gather(_along(unwrap(arr), indices, axis), stream_of(arr)))


def put_along_axis(arr: ndarray, indices: Any, values: Any, axis: int | None) -> None:
    """Write `values` where `take_along_axis` would read."""
    if axis is None:
        if as_indices(indices).ndim != 1:
            raise ValueError("when axis=None, `indices` must have a single dimension.")
        _set_flat(arr, as_indices(indices), values)
        return
    arr, axis = one_axis(written(arr), axis, scalars=False)
    selection = _along(unwrap(arr, write=True), indices, axis)
    values = asarray(values, arr.dtype, device=arr.device)
    scatter(selection, fitted(values, selection), stream_of(arr))


def written(a: object) -> ndarray:
    """An argument that is changed in place. A copy of a host array would lose the change."""
    if not isinstance(a, ndarray | DeviceArray):
        raise TypeError(
            f"the array that is written must be on the device, and this is a {type(a).__name__}. "
            "Move it there with asarray first."
        )
    return asarray(a)


def _set_flat(a: ndarray, key: Indices, values: Any) -> None:
    a = written(a)
    line = a.reshape(-1)
    line[key] = values
    if not unwrap(line).overlaps(unwrap(a, write=True)):
        a[...] = line.reshape(a.shape)


def _repeated(values: ndarray, count: int) -> ndarray:
    """The flattened values, over and over, cut to a length to which they broadcast."""
    values = values.reshape(-1)
    if values.size == 1 or values.size >= count:
        return values[:count]
    return values[indices_along((count,), 0, device=values.device) % values.size]


def put(a: ndarray, ind: ArrayLike, v: ArrayLike, mode: Mode = "raise") -> None:
    """``a.flat[ind] = v``, with `v` repeated as often as it takes."""
    a = written(a)
    indices = _integers(ind, a.size, mode).astype(np.int64, copy=False).reshape(-1)
    if (values := asarray(v, a.dtype, device=a.device)).size:
        _set_flat(a, indices, _repeated(values, indices.size))


def _mask_for(a: ndarray, mask: ArrayLike) -> ndarray:
    chosen = asarray(mask, bool, device=a.device)
    if chosen.size != a.size:
        raise ValueError(f"mask and data must be the same size, not {chosen.size} and {a.size}")
    return chosen


def putmask(a: ndarray, mask: ArrayLike, values: Any) -> None:
    """Where `mask` is true, set ``a.flat[n] = values[n]``, with `values` repeated."""
    a = written(a)
    chosen = _mask_for(a, mask).reshape(a.shape)
    if isinstance(values, ndarray | np.ndarray) and not np.can_cast(values.dtype, a.dtype):
        raise TypeError(f"cannot cast values from {values.dtype} to {a.dtype} without loss")
    if (values := _repeated(asarray(values, a.dtype, device=a.device), a.size)).size:
        a[...] = where(chosen, values.reshape(() if values.size == 1 else a.shape), a)


def place(arr: ndarray, mask: ArrayLike, vals: ArrayLike) -> None:
    """Set the elements where `mask` is true to `vals` in turn, with `vals` repeated."""
    arr = written(arr)
    chosen = _mask_for(arr, mask).reshape(arr.shape)
    values, count = asarray(vals, arr.dtype, device=arr.device), int(chosen.sum())
    if count and not values.size:
        raise ValueError("Cannot insert from an empty array!")
    arr[chosen] = _repeated(values, count)


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: ndarray | None = None
) -> ndarray:
    """The slices along an axis for which `condition`, which may be shorter, is true."""
    condition, a = together(condition, a)
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    a, axis = one_axis(a, axis)
    mask, extent = condition.astype(bool, copy=False), a.shape[axis]
    if mask.size > extent and mask[extent:].any():
        raise IndexError(f"condition is true beyond axis {axis}, whose size is {extent}")
    before = (slice(None),) * axis
    return delivered(a[*before, : mask.size][*before, mask[:extent]], out)


def extract(condition: ArrayLike, arr: ArrayLike) -> ndarray:
    """The flattened elements for which the flattened `condition` is true."""
    condition, arr = together(condition, arr)
    return compress(condition.reshape(-1), arr.reshape(-1))


def choose(
    a: ArrayLike, choices: Sequence[Any] | ndarray, out: ndarray | None = None, mode: Mode = "raise"
) -> ndarray:
    """For each element of `a`, that of the choice which it numbers. To raise, it waits."""
    if not (count := len(choices)):
        raise ValueError("0-length sequence.")
    a, *options = together(a, *choices)
    given = [
        c if type(c) in (int, float, complex) else o for c, o in zip(choices, options, strict=True)
    ]
    dtype = np.result_type(*(getattr(option, "dtype", option) for option in given))
    numbers = asarray(_integers(a, count, mode), np.int64)
    if mode == "raise" and ((numbers < 0) | (numbers >= count)).any():
        raise ValueError("invalid entry in choice array")
    result = options[0].astype(dtype)
    for number, option in enumerate(options):
        result = where(numbers == number, option.astype(dtype, copy=False), result)
    return delivered(result, out)
