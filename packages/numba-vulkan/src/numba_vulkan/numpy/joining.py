"""Joining arrays, and splitting them into views."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.numpy.arguments import along, check_cast, delivered, operands, setting, together
from numba_vulkan.numpy.array import asarray, empty_array, ndarray
from numba_vulkan.numpy.shapes import expand_dims, moveaxis, with_axes

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "dsplit", "dstack",
    "hsplit", "hstack", "row_stack", "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip

Arrays = Sequence[ArrayLike] | ndarray


def _parts(arrays: Arrays, verb: str = "concatenate") -> list[ndarray]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError(f"the arrays to {verb} must be in a sequence, such as a list or a tuple")
    if not len(arrays):
        raise ValueError(f"need at least one array to {verb}")
    return together(*arrays)


def _room_for(
    parts: list[ndarray],
    shape: tuple[int, ...],
    out: ndarray | None,
    dtype: DTypeLike | None,
    casting: str,
) -> ndarray:
    """The array that the parts are written to. It is never `out`, which they may overlap."""
    if out is not None and dtype is not None:
        raise TypeError("only one of out and dtype may be given")
    dtypes = {part.dtype for part in parts}
    dtype = out.dtype if out is not None else dtype
    dtype = np.result_type(*dtypes) if dtype is None else np.dtype(dtype)
    for given in dtypes:
        check_cast(given, dtype, casting)
    return empty_array(shape, dtype, "C", parts[0].device)


def concatenate(
    arrays: Arrays,
    /,
    axis: int | None = 0,
    out: ndarray | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> ndarray:
    parts = _parts(arrays)
    if axis is None:
        parts, axis = [part.ravel() for part in operands(*arrays)], 0
    model = parts[0].shape
    if not model:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(axis, len(model))
    before, after = model[:axis], model[axis + 1 :]
    for index, part in enumerate(parts):
        if (part.ndim, part.shape[:axis], part.shape[axis + 1 :]) != (len(model), before, after):
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match "
                f"exactly, but the array at index 0 has shape {model} and the array at index "
                f"{index} has shape {part.shape}"
            )
    edges = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    result = _room_for(parts, (*before, edges[-1], *after), out, dtype, casting)
    for part, (start, stop) in zip(parts, itertools.pairwise(edges), strict=True):
        result[along(axis, start, stop)] = part
    return delivered(result, out)


concat = concatenate


def stack(
    arrays: Arrays,
    axis: int = 0,
    out: ndarray | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> ndarray:
    parts = _parts(arrays, "stack")
    shape = parts[0].shape
    if any(part.shape != shape for part in parts):
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(shape) + 1)
    result = _room_for(parts, (*shape[:axis], len(parts), *shape[axis:]), out, dtype, casting)
    for index, part in enumerate(parts):
        result[(slice(None),) * axis + (index,)] = part
    return delivered(result, out)


def _widened(arrays: Arrays, least: int) -> list[ndarray]:
    return [with_axes(part, least) for part in _parts(arrays)]


def vstack(tup: Arrays, *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> ndarray:
    return concatenate(_widened(tup, 2), 0, dtype=dtype, casting=casting)


row_stack = vstack


def hstack(tup: Arrays, *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> ndarray:
    parts = _widened(tup, 1)
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


def dstack(tup: Arrays) -> ndarray:
    return concatenate(_widened(tup, 3), 2)


def column_stack(tup: Arrays) -> ndarray:
    return concatenate([a[:, None] if a.ndim == 1 else a for a in _widened(tup, 1)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    return concatenate(together(arr, values), axis)


def block(arrays: ArrayLike) -> ndarray:
    def measured(item: object) -> tuple[int, int]:
        """How deep the lists go, and the most axes that an array in them has."""
        if isinstance(item, tuple):
            raise TypeError("only lists can be used to arrange blocks, not tuples")
        if not isinstance(item, list):
            return 0, getattr(item, "ndim", 0)
        if not item:
            raise ValueError("a list of blocks cannot be empty")
        depths, ndims = zip(*map(measured, item), strict=True)
        if len(set(depths)) > 1:
            raise ValueError("List depths are mismatched.")
        return depths[0] + 1, max(ndims)

    def joined(item: ArrayLike, depth: int) -> ndarray:
        if isinstance(item, list):
            return concatenate([joined(inner, depth - 1) for inner in item], -depth)
        a = asarray(item)
        return expand_dims(a, range(max(levels, most) - a.ndim))

    levels, most = measured(arrays)
    return joined(arrays, levels) if levels else asarray(arrays, copy=True)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    x = asarray(x)
    if not x.ndim:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))


def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[ndarray]:
    ary, cuts = asarray(ary), setting(indices_or_sections)
    axis = normalize_axis_index(axis, ary.ndim)
    if cuts.ndim:
        edges = [0, *cuts.tolist(), None]
    elif cuts <= 0:
        raise ValueError("number sections must be larger than 0.")
    else:
        each, longer = divmod(ary.shape[axis], int(cuts))
        edges = [k * each + min(k, longer) for k in range(int(cuts) + 1)]
    return [ary[along(axis, start, stop)] for start, stop in itertools.pairwise(edges)]


def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[ndarray]:
    ary, cuts = asarray(ary), setting(indices_or_sections)
    if not cuts.ndim and ary.shape[axis] % cuts.item():
        raise ValueError("array split does not result in an equal division")
    return array_split(ary, cuts, axis)


def _splittable(ary: ArrayLike, name: str, least: int) -> ndarray:
    ary = asarray(ary)
    if ary.ndim < least:
        raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
    return ary


def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    ary = _splittable(ary, "hsplit", 1)
    return split(ary, indices_or_sections, int(ary.ndim > 1))


def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    return split(_splittable(ary, "vsplit", 2), indices_or_sections, 0)


def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    return split(_splittable(ary, "dsplit", 3), indices_or_sections, 2)
