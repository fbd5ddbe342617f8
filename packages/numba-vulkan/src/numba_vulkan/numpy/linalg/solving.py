"""Solutions, inverses, determinants and the Cholesky factor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from numba_vulkan.algorithms.linalg import cholesky as factoring
from numba_vulkan.algorithms.linalg import lu
from numba_vulkan.algorithms.linalg.determinants import determinants
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.numpy.arguments import inexact, together
from numba_vulkan.numpy.array import asarray, ndarray, stream_of, unwrap, wrap
from numba_vulkan.numpy.matrices import tril
from numba_vulkan.numpy.shapes import moveaxis


class SlogdetResult(NamedTuple):
    sign: ndarray
    logabsdet: ndarray


def check_square(a: ndarray) -> None:
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


def floating(*arrays: ndarray) -> list[ndarray]:
    """One array or two, in the dtype of a solver's result. Integers count as float64."""
    dtype = arrays[0].dtype
    if dtype.char in "fdFD" and arrays[-1].dtype == dtype:
        return list(arrays)
    if any(array.dtype.char == "e" for array in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    dtype = np.result_type(*(inexact(a.dtype) for a in arrays))
    return [array.astype(dtype, copy=False) for array in arrays]


def systems(a: ArrayLike, b: ArrayLike) -> tuple[ndarray, ndarray, bool]:
    """Matrices and right sides with equal leading axes, and whether `b` was given as a vector."""
    matrices, sides = floating(*together(a, b))
    check_square(matrices)
    if is_vector := sides.ndim == 1:
        sides = sides[:, None]
    if sides.ndim < 2 or sides.shape[-2] != matrices.shape[-1]:
        raise ValueError(f"solve: matrices of shape {matrices.shape} do not suit {np.shape(b)}")
    if matrices.shape[:-2] != sides.shape[:-2]:
        batch = np.broadcast_shapes(matrices.shape[:-2], sides.shape[:-2])
        matrices, sides = (x._broadcast(batch + x.shape[-2:]) for x in (matrices, sides))
    return matrices, sides, is_vector


def _raise_if(flag: DeviceArray, message: str) -> None:
    if wrap(flag).item():
        raise LinAlgError(message)


def solve(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The `x` of ``a @ x = b``. It waits for the device, to learn whether `a` is singular."""
    matrices, sides, is_vector = systems(a, b)
    x, singular = lu.solve(unwrap(matrices), unwrap(sides), stream_of(matrices))
    result = wrap(x)[..., 0] if is_vector else wrap(x)
    _raise_if(singular, "Singular matrix")
    return result


def inv(a: ArrayLike) -> ndarray:
    """The inverse of each matrix."""
    (matrices,) = floating(asarray(a))
    check_square(matrices)
    inverse, singular = lu.solve(unwrap(matrices), None, stream_of(matrices))
    _raise_if(singular, "Singular matrix")
    return wrap(inverse)


def _determinants(a: ArrayLike) -> tuple[DeviceArray, ...]:
    (matrices,) = floating(asarray(a))
    check_square(matrices)
    return determinants(unwrap(matrices), stream_of(matrices))


def det(a: ArrayLike) -> ndarray:
    """The determinant of each matrix."""
    return wrap(_determinants(a)[0])


def slogdet(a: ArrayLike) -> SlogdetResult:
    """Each determinant's sign, and the logarithm of its magnitude."""
    _, sign, log = _determinants(a)
    return SlogdetResult(wrap(sign), wrap(log))


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> ndarray:
    """The lower triangular `L` of ``a = L @ L.mT.conj()``, or with `upper` its conjugate transpose.

    Only that triangle of `a` is read.
    """
    (matrices,) = floating(asarray(a))
    check_square(matrices)
    factors, failed = factoring.cholesky(
        unwrap(matrices.mT if upper else matrices), stream_of(matrices)
    )
    lower = tril(wrap(factors))
    result = (lower.mT if upper else lower).astype(matrices.dtype, "C", copy=False)
    _raise_if(failed, "Matrix is not positive definite")
    return result


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> ndarray:
    """The `x` of ``tensordot(a, x, x.ndim) = b``, once `axes` of `a` are moved to its end."""
    tensor, side = together(a, b)
    if axes is not None:
        tensor = moveaxis(tensor, axes, range(-len(axes), 0))
    shape = tensor.shape[side.ndim :]
    size = math.prod(shape)
    if tensor.size != size**2:
        raise LinAlgError(
            "Input arrays must satisfy the requirement "
            "prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
        )
    return solve(tensor.reshape(size, size), side.reshape(-1)).reshape(shape)


def tensorinv(a: ArrayLike, ind: int = 2) -> ndarray:
    """The inverse under ``tensordot(..., ind)``."""
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    tensor = asarray(a)
    first, rest = tensor.shape[:ind], tensor.shape[ind:]
    return inv(tensor.reshape(math.prod(rest), math.prod(first))).reshape(rest + first)
