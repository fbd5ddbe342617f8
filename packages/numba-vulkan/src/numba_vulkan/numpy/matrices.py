"""Diagonals and triangles: the matrices, the views and the indices."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.arrays.layout import as_shape
from numba_vulkan.device.devices import Which
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import ones, zeros
from numba_vulkan.numpy.elementwise import indices_along, where
from numba_vulkan.numpy.indexing import written
from numba_vulkan.numpy.ranges import arange
from numba_vulkan.numpy.rearranging import resize

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "eye", "fill_diagonal",
    "identity", "mask_indices", "trace", "tri", "tril", "tril_indices", "tril_indices_from", "triu",
    "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip


def _offsets(rows: int, columns: int | None, device: Which) -> ndarray:
    """For each element of a matrix, the number of the diagonal that it lies on."""
    shape = as_shape((rows, rows if columns is None else columns))
    dtype = np.dtype(np.int32 if max(shape) < 2**31 else np.int64)
    return indices_along(shape, 1, dtype, device) - indices_along(shape, 0, dtype, device)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = float,
    order: str = "C",
    *,
    device: Which = None,
) -> ndarray:
    return (_offsets(N, M, device) == operator.index(k)).astype(np.dtype(dtype), order=order)


def identity(n: int, dtype: DTypeLike | None = None) -> ndarray:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = float) -> ndarray:
    return (_offsets(N, M, None) <= k).astype(np.dtype(dtype))


def _offsets_of(m: ndarray) -> ndarray:
    if not m.ndim:
        raise TypeError("a triangle needs an array with at least one dimension")
    return _offsets(m.shape[-2:][0], m.shape[-1], m.device)


def tril(m: ArrayLike, k: int = 0) -> ndarray:
    m = asarray(m)
    return where(_offsets_of(m) <= k, m, m.dtype.type(0))


def triu(m: ArrayLike, k: int = 0) -> ndarray:
    m = asarray(m)
    return where(_offsets_of(m) >= k, m, m.dtype.type(0))


def _diagonal(a: ndarray, offset: int, axis1: int, axis2: int, writeable: bool) -> ndarray:
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    i, j = (
        normalize_axis_index(axis1, a.ndim, "axis1"),
        normalize_axis_index(axis2, a.ndim, "axis2"),
    )
    if i == j:
        raise ValueError("axis1 and axis2 cannot be the same")
    rest = [k for k in range(a.ndim) if k not in (i, j)]
    corner = a._permuted((*rest, i, j))[..., max(-offset, 0) :, max(offset, 0) :]
    shape = (*corner.shape[:-2], min(corner.shape[-2:]))
    strides = (*corner.strides[:-2], sum(corner.strides[-2:]))
    return corner._view(shape, strides, writeable=writeable)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    return _diagonal(asarray(a), offset, axis1, axis2, writeable=False)


def trace(
    a: ArrayLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


def diag(v: ArrayLike, k: int = 0) -> ndarray:
    v = asarray(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


def diagflat(v: ArrayLike, k: int = 0) -> ndarray:
    v = asarray(v).ravel()
    result = zeros((v.size + abs(k),) * 2, v.dtype, device=v.device)
    _diagonal(result, k, 0, 1, writeable=True)[...] = v
    return result


def _check_cube(a: ndarray) -> None:
    if a.ndim < 2:
        raise ValueError("array must be at least 2-d")
    if len(set(a.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")


def fill_diagonal(a: ndarray, val: ArrayLike, wrap: bool = False) -> None:
    a = written(a)
    if a.ndim != 2:
        _check_cube(a)
    elif wrap:
        a.flat[:: a.shape[1] + 1] = val
        return
    cells = a._view((min(a.shape),), (sum(a.strides),))
    if np.isscalar(val):
        cells[...] = val
    elif (values := asarray(val, device=a.device)).size:
        cells[...] = values if values.shape in ((), cells.shape) else resize(values, cells.shape)


def diag_indices(n: int, ndim: int = 2) -> tuple[ndarray, ...]:
    return (arange(n),) * ndim


def diag_indices_from(arr: ndarray) -> tuple[ndarray, ...]:
    _check_cube(arr)
    return (arange(len(arr), device=arr.device),) * arr.ndim


def mask_indices(
    n: int, mask_func: Callable[[ndarray, int], ndarray], k: int = 0
) -> tuple[ndarray, ...]:
    return mask_func(ones((n, n), int), k).nonzero()


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[ndarray, ...]:
    return (_offsets(n, m, None) <= k).nonzero()


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[ndarray, ...]:
    return (_offsets(n, m, None) >= k).nonzero()


def _matrix(arr: ArrayLike) -> ndarray:
    if (arr := asarray(arr)).ndim != 2:
        raise ValueError("input array must be 2-d")
    return arr


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[ndarray, ...]:
    return (_offsets_of(_matrix(arr)) <= k).nonzero()


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[ndarray, ...]:
    return (_offsets_of(_matrix(arr)) >= k).nonzero()


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> ndarray:
    x = asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    (n,) = as_shape(len(x) if N is None else N)
    powers = indices_along((len(x), n), 1, np.int64, x.device)
    return x[:, None] ** (powers if increasing else n - 1 - powers)
