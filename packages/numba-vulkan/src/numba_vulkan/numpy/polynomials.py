"""Polynomials as arrays of coefficients, the highest power first."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan.numpy import linalg, ufuncs
from numba_vulkan.numpy.arguments import together
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import zeros, zeros_like
from numba_vulkan.numpy.differences import convolve
from numba_vulkan.numpy.joining import concatenate
from numba_vulkan.numpy.matrices import eye, vander
from numba_vulkan.numpy.ranges import arange
from numba_vulkan.numpy.rearranging import trim_zeros
from numba_vulkan.numpy.shapes import with_axes
from numba_vulkan.numpy.sorting import sort

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval",
    "roots",
]  # fmt: skip


def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    p, x = together(p, x)
    total = zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


def _termwise(combine: Callable[..., ndarray], a1: ArrayLike, a2: ArrayLike) -> ndarray:
    terms = [with_axes(a, 1) for a in together(a1, a2)]
    n = max(map(len, terms))
    return combine(*(concatenate([zeros(n - len(a), a.dtype, device=a.device), a]) for a in terms))


def polyadd(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    return _termwise(ufuncs.add, a1, a2)


def polysub(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    return _termwise(ufuncs.subtract, a1, a2)


def polymul(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    factors = [with_axes(a, 1) for a in together(a1, a2)]
    first, second = (trim_zeros(a, "f") if a.any() else a[:1] for a in factors)
    return convolve(first, second)


def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[ndarray, ndarray]:
    u, v = (with_axes(a, 1) + 0.0 for a in together(u, v))
    rest, steps = u.astype(np.result_type(u.dtype, v.dtype)), len(u) - len(v) + 1
    quotient = zeros_like(rest, shape=max(steps, 1))
    for k in range(steps):
        quotient[k] = rest[k] / v[0]
        rest[k : k + len(v)] -= quotient[k] * v
    # As in NumPy, leading terms that are next to nothing are dropped, save the last.
    matters = ~(abs(rest) <= 1e-8)
    matters[-1] = True
    return quotient, rest[int(matters.argmax()) :]


def poly(seq_of_zeros: ArrayLike) -> ndarray:
    found = with_axes(asarray(seq_of_zeros), 1)
    found = found if found.ndim == 1 else linalg.eigvals(found)
    if found.ndim != 1:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    terms = zeros_like(found, np.mintypecode(found.dtype.char), shape=len(found) + 1)
    terms[0] = 1
    for root in found:
        terms[1:] -= root * terms[:-1]
    paired = found.dtype.kind == "c" and (sort(found) == sort(found.conj())).all()
    return terms.real.copy() if paired else terms


def polyder(p: ArrayLike, m: int = 1) -> ndarray:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = asarray(p)
    for _ in range(m):
        p = p[:-1] * arange(len(p) - 1, 0, -1, device=p.device)
    return p


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> ndarray:
    if m < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    p, constants = together(p, 0.0 if k is None else k)
    constants = constants.ravel()
    if 1 != len(constants) < m:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    for turn in range(m):
        constant = constants[turn % len(constants), None]
        p = concatenate([p / arange(len(p), 0, -1, device=p.device), constant])
    return p


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> ndarray | tuple[ndarray | int | float, ...]:
    x, y = (a + 0.0 for a in together(x, y))
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(x) != len(y):
        raise TypeError("expected a non-empty vector x, and a vector or matrix y of its length")
    powers, columns = vander(x, deg + 1), y.reshape(len(y), -1)
    if w is not None:
        if (weights := together(x, w)[1]).shape != x.shape:
            raise TypeError("expected w and y to have the same length")
        powers, columns = powers * weights[:, None], columns * weights[:, None]
    # Columns of one length make the problem as well conditioned as it can be.
    lengths = ufuncs.sqrt((powers * powers).sum(0))
    powers = powers / lengths
    rcond = len(x) * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    solution, residuals, rank, singular = linalg.lstsq(powers, columns, rcond)
    fit = (solution / lengths[:, None]).reshape((deg + 1, *y.shape[1:]))
    if full:
        return fit, residuals, rank, singular, rcond
    if rank <= deg:
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return fit
    if cov != "unscaled" and len(x) <= deg + 1:
        raise ValueError(
            "the number of data points must exceed order to scale the covariance matrix"
        )
    spread = linalg.inv(powers.T @ powers) / (lengths[:, None] * lengths)
    spread = spread if y.ndim == 1 else spread[..., None]
    return fit, spread if cov == "unscaled" else spread * residuals / (len(x) - deg - 1)


def roots(p: ArrayLike) -> ndarray:
    p = with_axes(asarray(p), 1)
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    p = trim_zeros(p, "f") + 0.0
    terms = trim_zeros(p, "b")
    at_zero = zeros(len(p) - len(terms), p.dtype, device=p.device)
    if len(terms) < 2:
        return at_zero
    companion = eye(len(terms) - 1, k=-1, dtype=p.dtype, device=p.device)
    companion[0] = -terms[1:] / terms[0]
    return concatenate([linalg.eigvals(companion), at_zero])
