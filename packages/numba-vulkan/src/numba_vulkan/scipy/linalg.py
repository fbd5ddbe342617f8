"""Triangular systems, and two kinds of structured matrix."""

from __future__ import annotations

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from numba_vulkan import numpy as xp
from numba_vulkan.algorithms.linalg import triangular
from numba_vulkan.numpy import ndarray
from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import stream_of, unwrap, wrap
from numba_vulkan.numpy.linalg.solving import systems
from numba_vulkan.numpy.shapes import with_axes

__all__ = ["block_diag", "solve_triangular", "toeplitz"]

_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> ndarray:
    """The `x` of ``a @ x = b``, reading one triangle of `a`. `trans` "T" or "C" transposes it."""
    matrices, sides, is_vector = systems(a, b)
    if trans not in _TRANSPOSITIONS:
        raise ValueError(f"trans must be one of {list(_TRANSPOSITIONS)}, not {trans!r}")
    if check_finite and not (xp.isfinite(matrices).all() & xp.isfinite(sides).all()):
        raise ValueError("array must not contain infs or NaNs")
    if not unit_diagonal and (xp.linalg.diagonal(matrices) == 0).any():
        raise LinAlgError("singular matrix: its diagonal holds a zero")
    if (how := _TRANSPOSITIONS[trans]) != "N":
        matrices, lower = (matrices.conj() if how == "C" else matrices).mT, not lower
    x = triangular.solve_triangular(
        unwrap(matrices), unwrap(sides), stream_of(sides), bool(lower), bool(unit_diagonal)
    )
    return wrap(x)[..., 0] if is_vector else wrap(x)


def block_diag(*arrs: ArrayLike) -> ndarray:
    """A matrix with these along its diagonal."""
    blocks = [with_axes(block, 2) for block in together(*arrs or [np.empty(0)])]
    if any(block.ndim != 2 for block in blocks):
        raise ValueError("the blocks of block_diag must have at most two dimensions")
    shape = tuple(sum(block.shape[axis] for block in blocks) for axis in (0, 1))
    rest = result = xp.zeros(shape, xp.result_type(*blocks), device=blocks[0].device)
    for block in blocks:
        rows, columns = block.shape
        rest[:rows, :columns] = block
        rest = rest[rows:, columns:]
    return result


def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> ndarray:
    """The matrix with constant diagonals whose first column is `c`, and first row `r`."""
    column = xp.ravel(c)
    row = column.conj() if r is None else xp.ravel(r)
    values = xp.concatenate([column[::-1], row[1:]])
    size = values.itemsize
    return values[len(column) - 1 :]._view((len(column), len(row)), (-size, size)).copy("C")
