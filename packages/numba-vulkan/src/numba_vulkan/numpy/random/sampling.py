"""Integers, choices, permutations, and the distributions of vectors."""

from __future__ import annotations

import builtins
import math
import operator
import warnings

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.arrays.layout import as_shape
from numba_vulkan.numpy import linalg, ufuncs
from numba_vulkan.numpy.arguments import delivered, setting, together
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.creation import empty, full
from numba_vulkan.numpy.elementwise import clip, where
from numba_vulkan.numpy.indexing import take_along_axis, written
from numba_vulkan.numpy.joining import concatenate
from numba_vulkan.numpy.logic import allclose
from numba_vulkan.numpy.random.counters import Draws, Size
from numba_vulkan.numpy.random.distributions import Distributions, binomial, log_gamma, refuse
from numba_vulkan.numpy.sets import unique
from numba_vulkan.numpy.sorting import argsort, sort

_NUMBER = (int, float, np.integer, np.floating)


def _check_range(
    draws: Draws,
    dtype: np.dtype,
    first: int | ndarray,
    last: int | ndarray,
    is_empty: bool | ndarray,
) -> None:
    if 0 in draws.shape:
        return
    if np.any(is_empty):
        raise ValueError("low >= high")
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if np.any(first < least) or np.any(last > most):
        raise ValueError(f"low or high is out of bounds for {dtype}")


def _outer(size: Size) -> tuple[int, ...]:
    return () if size is None else as_shape(size)


class Sampling(Distributions):
    def _integers(
        self, low: ArrayLike, high: ArrayLike | None, size: Size, dtype: DTypeLike, endpoint: bool
    ) -> ndarray:
        dtype = np.dtype(dtype)
        if dtype.kind not in "biu":
            raise TypeError(f"Unsupported dtype {dtype!r} for integers")
        low, high = (0, low) if high is None else (low, high)
        if isinstance(low, _NUMBER) and isinstance(high, _NUMBER):
            # Python's integers, since the end of uint64's range fits no dtype.
            draws, first, last = (
                Draws(self.bit_generator, size),
                int(low),
                int(high) - (not endpoint),
            )
            start, span = first % 2**64, last - first
            _check_range(draws, dtype, first, last, span < 0)
            return (draws.up_to(max(span, 0)) + start).astype(dtype)
        lows, ends = (a if a.dtype.kind in "iu" else a.astype(int) for a in together(low, high))
        draws, lasts = Draws(self.bit_generator, size, lows, ends), ends - int(not endpoint)
        _check_range(draws, dtype, lows, lasts, lows > ends if endpoint else lows >= ends)
        # Arithmetic modulo 2**64 is right for signed and unsigned types alike.
        starts = lows.astype(np.uint64)
        return (draws.up_to(lasts.astype(np.uint64) - starts) + starts).astype(dtype)

    def bytes(self, length: int) -> builtins.bytes:
        return self._integers(256, None, length, np.uint8, False).tobytes()

    def _order(self, shape: tuple[int, ...], axis: int = -1) -> ndarray:
        """Along `axis`, the indices in random order. Equal keys are too rare to matter."""
        return argsort(Draws(self.bit_generator, shape).bits(), axis, kind="stable")

    def permutation(self, x: ArrayLike, axis: int = 0) -> ndarray:
        if isinstance(x, int | np.integer):
            return self._order((max(int(x), 0),))
        x = asarray(x)
        length = x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)]
        with x.device:
            return x.take(self._order((length,)), axis)

    def shuffle(self, x: ndarray, axis: int = 0) -> None:
        written(x)[...] = self.permutation(x, axis)

    def permuted(
        self, x: ArrayLike, *, axis: int | None = None, out: ndarray | None = None
    ) -> ndarray:
        x = asarray(x)
        if axis is None:
            return delivered(self.permutation(x.ravel()).reshape(x.shape), out, "safe")
        with x.device:
            return delivered(take_along_axis(x, self._order(x.shape, axis), axis), out, "safe")

    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> ndarray:
        if np.ndim(a):
            a = asarray(a)
            with a.device:
                return a.take(self.choice(a.shape[axis], size, replace, p), axis)
        try:
            n, shape = operator.index(setting(a)), _outer(size)
        except TypeError:
            raise ValueError("a must be a sequence or an integer") from None
        count = math.prod(shape)
        if n <= 0 and count:
            raise ValueError("a must be positive, or not empty, unless no samples are taken")
        if count > n and not replace:
            raise ValueError("Cannot take a larger sample than population when replace is False")
        if p is None:
            if replace:
                return self._integers(n, None, shape, int, False)
            return self._distinct(n, count).reshape(shape)
        p = _chances(asarray(p), n)
        with p.device:
            if replace:
                ends = p.cumsum()
                return (ends / ends[-1]).searchsorted(self.random(shape), "right")
            refuse((p > 0).sum() < count, "Fewer non-zero entries in p than size")
            # Exponential clocks at these rates ring in the order of drawing without replacement.
            return argsort(self.standard_exponential(n) / p)[:count].reshape(shape)

    def _distinct(self, n: int, count: int) -> ndarray:
        """That many different integers under `n`, in random order."""
        if n <= max(16 * count, 2**16):
            return self._order((n,))[:count].copy()
        found = empty(0, int)
        while len(found) < count:
            drawn = concatenate([found, self._integers(n, None, count + count // 8, int, False)])
            found = drawn[sort(unique(drawn, return_index=True)[1])]
        return found[:count]

    def dirichlet(self, alpha: ArrayLike, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        if np.ndim(alpha) != 1:
            raise ValueError("alpha must have one dimension")
        draws, (alpha,) = self._draws((*_outer(size), np.size(alpha)), float, alpha=(alpha, "0+"))
        logs = log_gamma(draws, alpha)
        parts = ufuncs.exp(logs - logs.max(-1, keepdims=True))
        return (parts / parts.sum(-1, keepdims=True)).astype(dtype, copy=False)

    def multinomial(
        self, n: ArrayLike, pvals: ArrayLike, size: Size = None, dtype: DTypeLike = int
    ) -> ndarray:
        p = asarray(pvals, float)
        if not p.ndim or not p.shape[-1]:
            raise ValueError("pvals must have at least 1 dimension, and that must not be empty")
        refuse(~((p >= 0) & (p <= 1)), "pvals < 0, pvals > 1 or pvals contains NaNs")
        refuse(p[..., :-1].sum(-1) > 1 + 1e-12, "sum(pvals[:-1]) > 1.0")
        draws, (n, _) = self._draws(size, float, n=(n, "count"), pvals=(p[..., 0], "any"))
        # Halving the categories again and again takes one launch for each level.
        width = 1 << (p.shape[-1] - 1).bit_length()
        shares = full((*p.shape[:-1], width), 0.0, device=p.device)
        shares[..., : p.shape[-1] - 1] = p[..., :-1]
        shares[..., p.shape[-1] - 1] = clip(1 - p[..., :-1].sum(-1), 0, 1)
        counts = full(draws.shape, n // 1, float, device=p.device)[..., None]
        while (groups := counts.shape[-1]) < width:
            halves = shares.reshape((*p.shape[:-1], groups, 2, width // groups // 2)).sum(-1)
            chance = where(halves[..., 0] > 0, halves[..., 0] / halves.sum(-1), 0)
            first = Draws(self.bit_generator, counts.shape, p[..., :1]).looped(
                binomial, counts, chance
            )
            both = concatenate([first[..., None], (counts - first)[..., None]], -1)
            counts = both.reshape((*draws.shape, 2 * groups))
        return counts[..., : p.shape[-1]].astype(dtype)

    def multivariate_normal(
        self,
        mean: ArrayLike,
        cov: ArrayLike,
        size: Size = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
        dtype: DTypeLike = float,
    ) -> ndarray:
        mean, cov = (a.astype(float, copy=False) for a in together(mean, cov))
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ValueError("mean must be a vector, and cov a square matrix of its length")
        if method not in ("svd", "eigh", "cholesky"):
            raise ValueError("method must be one of {'eigh', 'svd', 'cholesky'}")
        if check_valid not in ("warn", "raise", "ignore"):
            raise ValueError("check_valid must equal 'warn', 'raise', or 'ignore'")
        try:
            # Any factor gives the same distribution, and this one needs no host.
            factor = linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            if method == "cholesky":
                raise
            values, vectors = linalg.eigh(cov)
            factor = vectors * ufuncs.sqrt(abs(values))
        if check_valid != "ignore" and not allclose(factor @ factor.T, cov, tol, tol):
            cause = "covariance is not symmetric positive-semidefinite."
            if check_valid == "raise":
                raise ValueError(cause)
            warnings.warn(cause, RuntimeWarning, stacklevel=2)
        with mean.device:
            normal = self.standard_normal((*_outer(size), len(mean)))
        return (normal @ factor.T + mean).astype(dtype, copy=False)


def _chances(p: ndarray, n: int) -> ndarray:
    if p.shape != (n,):
        raise ValueError("p must be 1-dimensional, and of the same size as a")
    slack = math.sqrt(np.finfo(p.dtype if p.dtype.kind == "f" else float).eps)
    p = p.astype(float, copy=False)
    refuse(~(p >= 0), "Probabilities are negative or contain NaN")
    refuse(abs(p.sum() - 1) > slack, "Probabilities do not sum to 1.")
    return p
