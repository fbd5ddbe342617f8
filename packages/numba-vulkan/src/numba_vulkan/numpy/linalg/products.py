"""Repeated products, and the array API standard's stricter forms of NumPy's functions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.numpy import matrices, products
from numba_vulkan.numpy.arguments import delivered, together
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.linalg.solving import check_square, inv


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """The cross products of vectors of 3 elements."""
    a, b = together(x1, x2)
    if a.shape[axis] != 3 or b.shape[axis] != 3:
        raise ValueError(f"both arrays must hold vectors of 3 elements, not {a.shape}, {b.shape}")
    return products.cross(a, b, axis=axis)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """The outer product of two vectors."""
    a, b = together(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"both arrays must be one-dimensional, not {a.shape} and {b.shape}")
    return products.outer(a, b)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> ndarray:
    """A view of each matrix's diagonal."""
    return matrices.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> ndarray:
    """The sum of each matrix's diagonal."""
    return matrices.trace(x, offset, -2, -1, dtype)


def matrix_power(a: ArrayLike, n: int) -> ndarray:
    """Each matrix to an integer power, by repeated squaring."""
    base = asarray(a)
    check_square(base)
    n = operator.index(n)
    if n == 0:
        identity = matrices.eye(base.shape[-1], dtype=base.dtype, device=base.device)
        return identity._broadcast(base.shape).copy("C")
    result = base = inv(base) if n < 0 else base
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ base
    return result


def multi_dot(arrays: Sequence[ArrayLike], *, out: ndarray | None = None) -> ndarray:
    """The product of several matrices, in the cheapest order. The ends may be vectors."""
    factors = together(*arrays)
    if len(factors) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(factors) == 2:
        return products.dot(factors[0], factors[1], out)
    first, *middle, last = factors
    if {first.ndim, last.ndim} - {1, 2} or any(factor.ndim != 2 for factor in middle):
        raise LinAlgError("multi_dot takes matrices, and vectors at its ends")
    sides = [len(first) if first.ndim == 2 else 1, *map(len, factors[1:])]
    sides.append(last.shape[1] if last.ndim == 2 else 1)

    @functools.cache
    def cheapest(start: int, end: int) -> tuple[int, int]:
        """The multiplications that ``factors[start:end]`` takes, and where it is cut last."""
        costs = [
            (
                cheapest(start, cut)[0]
                + cheapest(cut, end)[0]
                + sides[start] * sides[cut] * sides[end],
                cut,
            )
            for cut in range(start + 1, end)
        ]
        return min(costs, default=(0, start))

    def product(start: int, end: int) -> ndarray:
        cut = cheapest(start, end)[1]
        return factors[start] if cut == start else product(start, cut) @ product(cut, end)

    return delivered(product(0, len(factors)), out)
