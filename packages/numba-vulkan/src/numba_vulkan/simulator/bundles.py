"""Vectors, matrices and tiles in Python. Each thread of a warp holds the whole of a tile."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_vulkan.arrays.storage import plain_dtype
from numba_vulkan.frontend.intrinsics import matrix, vectors
from numba_vulkan.frontend.lowering.bundles import IN_PLACE
from numba_vulkan.simulator.scheduling import Meeting, current


class ValueArray(np.ndarray):
    """An array that is a value: ``v += w`` makes a new one, and no part can be assigned."""

    x, y, z, w = (property(lambda self, i=i: self[i]) for i in range(4))  # type: ignore[misc]

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError("the parts of a vector or a matrix cannot be assigned. Build a new one.")

    def __array_function__(self, *call: Any) -> Any:  # type: ignore[override]
        found = super().__array_function__(*call)  # Some, such as np.cross, give a plain array.
        return found.view(ValueArray) if isinstance(found, np.ndarray) else found

    def __str__(self) -> str:
        return str(self.tolist())

    __repr__ = __str__


for _in_place, _plain in IN_PLACE.items():
    setattr(ValueArray, f"__{_in_place.__name__}__", functools.partialmethod(_plain))


def _small(shape: tuple[int, ...], *parts: Any) -> ValueArray:
    made = np.array(parts[0] if len(parts) == 1 else parts)
    if made.shape != shape:
        raise ValueError(f"values of shape {made.shape} do not fit a vector or matrix of {shape}")
    return made.view(ValueArray)


def _with_the_warp() -> None:
    current().meet(Meeting("warp"))


def _overlap(array: np.ndarray, row: int, column: int, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The elements that a tile and an array have in common, as an index into each."""
    axes = zip((row, column), shape, array.shape, strict=True)
    rows, columns = (np.arange(max(at, 0), min(at + n, extent)) for at, n, extent in axes)
    return np.ix_(rows - row, columns - column), np.ix_(rows, columns)


def _load(array: np.ndarray, row: int, column: int, shape: tuple[int, ...]) -> ValueArray:
    _with_the_warp()
    tile, (inner, outer) = np.zeros(shape, array.dtype), _overlap(array, row, column, shape)
    tile[inner] = array[outer]
    _with_the_warp()
    return tile.view(ValueArray)


def _store(array: np.ndarray, row: int, column: int, tile: ValueArray) -> None:
    _with_the_warp()
    inner, outer = _overlap(array, row, column, tile.shape)
    array[outer] = tile[inner]
    _with_the_warp()


def _window(array: np.ndarray, row: int, column: int, shape: tuple[int, ...]) -> np.ndarray:
    window = array[row : row + shape[0], column : column + shape[1]]
    if min(row, column) < 0 or window.shape != shape:
        raise IndexError(f"a window of {shape} at {row, column} is outside shape {array.shape}")
    return window


def _multiply_add(a: np.ndarray, b: np.ndarray, sums: ValueArray) -> Any:
    _with_the_warp()
    result = sums + a.astype(sums.dtype) @ b.astype(sums.dtype)
    _with_the_warp()
    return result


def _map(function: Callable[..., Any], *operands: Any) -> ValueArray:
    shape = next(x.shape for x in operands if isinstance(x, ValueArray))
    results = [
        function(*(x[at] if isinstance(x, ValueArray) else x for x in operands))
        for at in np.ndindex(shape)
    ]
    return np.array(results).reshape(shape).view(ValueArray)


STAND_INS: dict[object, object] = {
    **{getattr(vectors, f"vec{n}"): functools.partial(_small, (n,)) for n in (2, 3, 4)},
    **{getattr(vectors, f"mat{n}"): functools.partial(_small, (n, n)) for n in (2, 3, 4)},
    matrix.zeros: lambda shape, dtype: np.zeros(shape, plain_dtype(dtype)).view(ValueArray),
    matrix.load: _load,
    matrix.store: _store,
    matrix.window: _window,
    matrix.multiply_add: _multiply_add,
    matrix.map: _map,
    matrix.rows: lambda tile: np.indices(tile.shape, np.int32)[0].view(ValueArray),
    matrix.columns: lambda tile: np.indices(tile.shape, np.int32)[1].view(ValueArray),
}
