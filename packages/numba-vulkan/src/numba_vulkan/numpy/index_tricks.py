"""Making index arrays, and building arrays from slices."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy import index_exp, ndindex, s_
from numpy.typing import ArrayLike

from numba_vulkan.arrays.layout import as_shape
from numba_vulkan.numpy.arguments import ShapeLike, check_cast, operands, together
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import array
from numba_vulkan.numpy.elementwise import clip
from numba_vulkan.numpy.joining import concatenate, stack
from numba_vulkan.numpy.ranges import arange, linspace, meshgrid
from numba_vulkan.numpy.rearranging import resize
from numba_vulkan.numpy.shapes import broadcast_arrays, moveaxis

__all__ = [
    "c_", "flatiter", "index_exp", "ix_", "mgrid", "ndindex", "ogrid", "r_", "ravel_multi_index",
    "s_", "unravel_index",
]  # fmt: skip


_Part = ndarray | np.ndarray | list | complex | slice | str


def _range_of(part: slice) -> ndarray:
    """An imaginary step is a number of points, of which the last is the end."""
    start = 0 if part.start is None else part.start
    if isinstance(part.step, complex | np.complexfloating):
        return asarray(linspace(start, part.stop, int(abs(complex(part.step)))))
    return arange(start, part.stop, part.step)


class _Joiner:
    """``r_`` and ``c_``. A first string gives "axis,dimensions,place of the old axes"."""

    def __init__(self, axis: int, least: int, place: int) -> None:
        self._defaults = axis, least, place

    def __getitem__(self, key: _Part | tuple[_Part, ...]) -> ndarray:
        keys = key if isinstance(key, tuple) else (key,)
        given: list[int] = []
        if keys and isinstance(keys[0], str):
            given, keys = [int(n) for n in keys[0].split(",")], keys[1:]
        axis, least, place = (*given, *self._defaults[len(given) :])
        items = [_range_of(item) if isinstance(item, slice) else item for item in keys]
        return concatenate([self._widened(part, least, place) for part in operands(*items)], axis)

    @staticmethod
    def _widened(part: ndarray, least: int, place: int) -> ndarray:
        added, wide = least - part.ndim, array(part, copy=None, ndmin=least)
        if added <= 0 or not part.ndim:
            return wide
        start = place if place >= 0 else place + added + 1
        return moveaxis(wide, range(added, least), range(start, start + part.ndim))


class _Grid:
    """``mgrid`` and ``ogrid``."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> ndarray | tuple[ndarray, ...]:
        if isinstance(key, slice):
            return _range_of(key)
        lines = [_range_of(part) for part in key]
        dtype = np.result_type(*(line.dtype for line in lines))
        lines = [line.astype(dtype, copy=False) for line in lines]
        grids = meshgrid(*lines, copy=False, sparse=self._sparse, indexing="ij")
        return grids if self._sparse else stack(grids)


r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)
mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)


def ix_(*args: ArrayLike) -> tuple[ndarray, ...]:
    lines = together(*args)
    if any(line.ndim != 1 for line in lines):
        raise ValueError("Cross index must be 1 dimensional")
    lines = [a.nonzero()[0] if a.dtype == bool else a if a.size else a.astype(int) for a in lines]
    return meshgrid(*lines, copy=False, sparse=True, indexing="ij")


def _steps(shape: tuple[int, ...], order: str) -> list[int]:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return [math.prod(shape[k + 1 :] if order == "C" else shape[:k]) for k in range(len(shape))]


def _integers(index: ndarray) -> ndarray:
    check_cast(index.dtype, np.dtype(np.int64), "same_kind")
    return index.astype(np.int64, copy=False)


def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[ndarray, ...]:
    flat, shape = _integers(asarray(indices)), as_shape(shape)
    if ((flat < 0) | (flat >= math.prod(shape))).any():
        raise ValueError(f"an index is out of bounds for array with size {math.prod(shape)}")
    return tuple(flat // step % n for step, n in zip(_steps(shape, order), shape, strict=True))


def ravel_multi_index(
    multi_index: Sequence[ArrayLike] | ndarray,
    dims: ShapeLike,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
) -> ndarray:
    shape, lines = as_shape(dims), broadcast_arrays(*multi_index)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if len(lines) != len(shape) or not lines:
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    if math.prod(shape) >= 2**63 or (0 in shape and lines[0].size):
        raise ValueError(f"invalid dims: {shape} has no elements, or too many")
    terms = []
    for line, n, step, how in zip(
        map(_integers, lines), shape, _steps(shape, order), modes, strict=True
    ):
        if how not in ("raise", "wrap", "clip"):
            raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {how!r})")
        if how == "raise" and ((line < 0) | (line >= n)).any():
            raise ValueError("invalid entry in coordinates array")
        terms.append((line % n if how == "wrap" else clip(line, 0, n - 1)) * step)
    return sum(terms[1:], terms[0])


class flatiter:
    """``a.flat``: an array's elements in C order, to read, to assign and to iterate over."""

    def __init__(self, base: ndarray) -> None:
        self.base = base
        self.index = 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[ndarray]:
        return self

    def __next__(self) -> ndarray:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def _cell(self, key: int) -> tuple[int, ...]:
        if not -len(self) <= key < len(self):
            raise IndexError(f"index {key} is out of bounds for size {len(self)}")
        return tuple(map(int, np.unravel_index(key % len(self), self.base.shape)))

    def __getitem__(self, key: ArrayLike | slice) -> ndarray:
        if isinstance(key, int):
            return self.base[self._cell(key)]
        return self.base.reshape(-1)[key].copy()

    def __setitem__(self, key: ArrayLike | slice, value: ArrayLike) -> None:
        base = self.base
        if isinstance(key, int):
            base[self._cell(key)] = value
            return
        line = base.reshape(-1) if base.flags.c_contiguous else base.flatten()
        if not np.isscalar(value):
            if not (value := asarray(value, device=base.device)).size:
                return
            value = resize(value, line[key].shape)
        line[key] = value
        if not base.flags.c_contiguous:
            base[...] = line.reshape(base.shape)

    def copy(self) -> ndarray:
        return self.base.flatten()

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.copy(), dtype, copy=copy)
