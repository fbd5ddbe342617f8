"""The distributions that ``Generator`` and ``RandomState`` share. CuPy's ``dtype`` is taken too."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.algorithms.random import rejection
from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.arguments import delivered
from numba_vulkan.numpy.array import ndarray
from numba_vulkan.numpy.elementwise import scalar_function, where
from numba_vulkan.numpy.random.counters import Draws, Philox, Size

gamma, poisson = scalar_function(rejection.gamma), scalar_function(rejection.poisson)
binomial, zipf = scalar_function(rejection.binomial), scalar_function(rejection.zipf)
hypergeometric = scalar_function(rejection.hypergeometric)
vonmises = scalar_function(rejection.vonmises)

#: What a parameter may be, and the words for when it is not. NaN passes where NumPy lets it.
_RULES: dict[str, tuple[Callable[[ndarray], ndarray], str]] = {
    "0+": (lambda x: x < 0, "{0} < 0"),
    "+": (lambda x: x <= 0, "{0} <= 0"),
    "count": (lambda x: ~((x >= 0) & (x < 9.2e18)), "{0} < 0, {0} is NaN or {0} is too large"),
    "[0,1]": (lambda x: ~((x >= 0) & (x <= 1)), "{0} < 0, {0} > 1 or {0} is NaN"),
    "(0,1]": (lambda x: ~((x > 0) & (x <= 1)), "{0} <= 0, {0} > 1 or {0} is NaN"),
    "[0,1)": (lambda x: ~((x >= 0) & (x < 1)), "{0} < 0, {0} >= 1 or {0} is NaN"),
    "1+": (lambda x: ~(x > 1), "{0} <= 1 or {0} is NaN"),
}


def refuse(wrong: ndarray | np.ndarray | np.bool_, cause: str) -> None:
    if wrong.any():
        raise ValueError(cause)


class Distributions:
    bit_generator: Philox

    def _draws(
        self, size: Size, dtype: DTypeLike, /, **parameters: tuple[ArrayLike, str]
    ) -> tuple[Draws, list[ndarray]]:
        """The source of numbers, and the parameters, each checked by its rule."""
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"Unsupported dtype {np.dtype(dtype)!r}: use float32 or float64")
        draws = Draws(self.bit_generator, size, *(v for v, _ in parameters.values()), dtype=dtype)
        for value, (name, (_, rule)) in zip(draws.given, parameters.items(), strict=True):
            if rule != "any":
                is_wrong, cause = _RULES[rule]
                refuse(is_wrong(cast(ndarray, value)), cause.format(name))
        return draws, [draws.operand(value) for value in draws.given]

    def random(
        self, size: Size = None, dtype: DTypeLike = float, out: ndarray | None = None
    ) -> ndarray:
        return self._filled(Draws.uniform, size, dtype, out)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = float, out: ndarray | None = None
    ) -> ndarray:
        return self._filled(Draws.normal, size, dtype, out)

    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike = float,
        method: str = "zig",
        out: ndarray | None = None,
    ) -> ndarray:
        return self._filled(Draws.exponential, size, dtype, out)

    def _filled(
        self, draw: Callable[[Draws], ndarray], size: Size, dtype: DTypeLike, out: ndarray | None
    ) -> ndarray:
        size = out.shape if size is None and out is not None else size
        return delivered(draw(self._draws(size, dtype)[0]), out, "no")

    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        draws, (low, high) = self._draws(size, dtype, low=(low, "any"), high=(high, "any"))
        if not np.isfinite(span := high - low).all():
            raise OverflowError("high - low range exceeds valid bounds")
        return draws.uniform() * span + low

    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        draws, (loc, scale) = self._draws(size, dtype, loc=(loc, "any"), scale=(scale, "0+"))
        return draws.normal() * scale + loc

    def lognormal(
        self,
        mean: ArrayLike = 0.0,
        sigma: ArrayLike = 1.0,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        return ufuncs.exp(self.normal(mean, sigma, size, dtype))

    def exponential(
        self, scale: ArrayLike = 1.0, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (scale,) = self._draws(size, dtype, scale=(scale, "0+"))
        return draws.exponential() * scale

    def rayleigh(
        self, scale: ArrayLike = 1.0, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (scale,) = self._draws(size, dtype, scale=(scale, "0+"))
        return ufuncs.sqrt(2 * draws.exponential()) * scale

    def weibull(self, a: ArrayLike, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        draws, (a,) = self._draws(size, dtype, a=(a, "0+"))
        return where(a == 0, 0, ufuncs.exp(ufuncs.log(draws.exponential()) / a))

    def pareto(self, a: ArrayLike, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        draws, (a,) = self._draws(size, dtype, a=(a, "+"))
        return ufuncs.expm1(draws.exponential() / a)

    def power(self, a: ArrayLike, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        draws, (a,) = self._draws(size, dtype, a=(a, "+"))
        return ufuncs.exp(-draws.exponential() / a)

    def gumbel(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        draws, (loc, scale) = self._draws(size, dtype, loc=(loc, "any"), scale=(scale, "0+"))
        return -ufuncs.log(-ufuncs.log(draws.uniform(positive=True))) * scale + loc

    def laplace(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        draws, (loc, scale) = self._draws(size, dtype, loc=(loc, "any"), scale=(scale, "0+"))
        return (draws.exponential() - draws.exponential()) * scale + loc

    def logistic(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        draws, (loc, scale) = self._draws(size, dtype, loc=(loc, "any"), scale=(scale, "0+"))
        u = draws.uniform(positive=True)
        return ufuncs.log(u / (1 - u)) * scale + loc

    def standard_cauchy(self, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        return ufuncs.tan(math.pi * (self._draws(size, dtype)[0].uniform(positive=True) - 0.5))

    def triangular(
        self,
        left: ArrayLike,
        mode: ArrayLike,
        right: ArrayLike,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        draws, (left, mode, right) = self._draws(
            size, dtype, left=(left, "any"), mode=(mode, "any"), right=(right, "any")
        )
        refuse(
            (left > mode) | (mode > right) | (left == right),
            "left <= mode <= right must hold, and left < right",
        )
        u, width = draws.uniform(), right - left
        rising = ufuncs.sqrt(u * width * (mode - left)) + left
        falling = right - ufuncs.sqrt((1 - u) * width * (right - mode))
        return where(u * width < mode - left, rising, falling)

    def wald(
        self, mean: ArrayLike, scale: ArrayLike, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (mean, scale) = self._draws(size, dtype, mean=(mean, "+"), scale=(scale, "+"))
        y = draws.normal() ** 2 * mean / (2 * scale)
        ratio = 1 + y + ufuncs.sqrt(y * (y + 2))
        return where(draws.uniform() * (1 + ratio) <= ratio, 1 / ratio, ratio) * mean

    def vonmises(
        self, mu: ArrayLike, kappa: ArrayLike, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (mu, kappa) = self._draws(size, float, mu=(mu, "any"), kappa=(kappa, "0+"))
        angle = (draws.looped(vonmises, kappa) + mu + math.pi) % (2 * math.pi) - math.pi
        return angle.astype(dtype, copy=False)

    def standard_gamma(
        self,
        shape: ArrayLike,
        size: Size = None,
        dtype: DTypeLike = float,
        out: ndarray | None = None,
    ) -> ndarray:
        size = out.shape if size is None and out is not None else size
        return delivered(self.gamma(shape, 1.0, size, dtype), out, "no")

    def gamma(
        self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (shape, scale) = self._draws(size, dtype, shape=(shape, "0+"), scale=(scale, "0+"))
        return draws.looped(gamma, shape).astype(dtype, copy=False) * scale

    def beta(
        self, a: ArrayLike, b: ArrayLike, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (a, b) = self._draws(size, float, a=(a, "+"), b=(b, "+"))
        odds = ufuncs.exp(log_gamma(draws, b) - log_gamma(draws, a))
        return (1 / (1 + odds)).astype(dtype, copy=False)

    def chisquare(self, df: ArrayLike, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        draws, (df,) = self._draws(size, float, df=(df, "+"))
        return _chisquare(draws, df).astype(dtype, copy=False)

    def noncentral_chisquare(
        self, df: ArrayLike, nonc: ArrayLike, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (df, nonc) = self._draws(size, float, df=(df, "+"), nonc=(nonc, "count"))
        return _chisquare(draws, df, nonc).astype(dtype, copy=False)

    def f(
        self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None, dtype: DTypeLike = float
    ) -> ndarray:
        draws, (m, n) = self._draws(size, float, dfnum=(dfnum, "+"), dfden=(dfden, "+"))
        return (_chisquare(draws, m) * n / (_chisquare(draws, n) * m)).astype(dtype, copy=False)

    def noncentral_f(
        self,
        dfnum: ArrayLike,
        dfden: ArrayLike,
        nonc: ArrayLike,
        size: Size = None,
        dtype: DTypeLike = float,
    ) -> ndarray:
        draws, (m, n, nonc) = self._draws(
            size, float, dfnum=(dfnum, "+"), dfden=(dfden, "+"), nonc=(nonc, "count")
        )
        ratio = _chisquare(draws, m, nonc) * n / (_chisquare(draws, n) * m)
        return ratio.astype(dtype, copy=False)

    def standard_t(self, df: ArrayLike, size: Size = None, dtype: DTypeLike = float) -> ndarray:
        draws, (df,) = self._draws(size, float, df=(df, "+"))
        return (draws.normal() / ufuncs.sqrt(_chisquare(draws, df) / df)).astype(dtype, copy=False)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None, dtype: DTypeLike = int) -> ndarray:
        draws, (lam,) = self._draws(size, float, lam=(lam, "count"))
        return draws.looped(poisson, lam).astype(dtype)

    def binomial(
        self, n: ArrayLike, p: ArrayLike, size: Size = None, dtype: DTypeLike = int
    ) -> ndarray:
        draws, (n, p) = self._draws(size, float, n=(n, "count"), p=(p, "[0,1]"))
        return draws.looped(binomial, n // 1, p).astype(dtype)

    def negative_binomial(
        self, n: ArrayLike, p: ArrayLike, size: Size = None, dtype: DTypeLike = int
    ) -> ndarray:
        draws, (n, p) = self._draws(size, float, n=(n, "+"), p=(p, "(0,1]"))
        refuse(~((1 - p) / p * (n + 10 * n**0.5) < 9.2e18), "n too large or p too small")
        return draws.looped(poisson, draws.looped(gamma, n) * ((1 - p) / p)).astype(dtype)

    def geometric(self, p: ArrayLike, size: Size = None, dtype: DTypeLike = int) -> ndarray:
        draws, (p,) = self._draws(size, float, p=(p, "(0,1]"))
        return _trials(draws, ufuncs.log1p(-p)).astype(dtype)

    def logseries(self, p: ArrayLike, size: Size = None, dtype: DTypeLike = int) -> ndarray:
        draws, (p,) = self._draws(size, float, p=(p, "[0,1)"))
        # A geometric distribution whose chance is itself drawn (Kemp, 1981).
        failing = -ufuncs.expm1(draws.uniform(positive=True) * ufuncs.log1p(-p))
        return _trials(draws, ufuncs.log(failing)).astype(dtype)

    def zipf(self, a: ArrayLike, size: Size = None, dtype: DTypeLike = int) -> ndarray:
        draws, (a,) = self._draws(size, float, a=(a, "1+"))
        return draws.looped(zipf, a).astype(dtype)

    def hypergeometric(
        self,
        ngood: ArrayLike,
        nbad: ArrayLike,
        nsample: ArrayLike,
        size: Size = None,
        dtype: DTypeLike = int,
    ) -> ndarray:
        draws, (good, bad, n) = self._draws(
            size, float, ngood=(ngood, "count"), nbad=(nbad, "count"), nsample=(nsample, "count")
        )
        refuse((good >= 1e9) | (bad >= 1e9), "both ngood and nbad must be less than 1000000000")
        refuse(good + bad < n, "ngood + nbad < nsample")
        return draws.looped(hypergeometric, good // 1, bad // 1, n // 1).astype(dtype)


def log_gamma(draws: Draws, shape: ndarray) -> ndarray:
    """The logarithm of a gamma variate, which for a small shape would itself underflow."""
    return ufuncs.log(draws.looped(gamma, shape + 1)) - draws.exponential() / shape


def _chisquare(draws: Draws, df: ndarray, nonc: ndarray | None = None) -> ndarray:
    return 2 * draws.looped(
        gamma, df / 2 if nonc is None else draws.looped(poisson, nonc / 2) + df / 2
    )


def _trials(draws: Draws, log_failing: ndarray) -> ndarray:
    """How many trials it takes to succeed."""
    return ufuncs.floor(draws.exponential() / -log_failing) + 1
