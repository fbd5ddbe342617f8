"""The distributions that need a loop for each element. The others are expressions of arrays."""

from __future__ import annotations

import math

from numpy import floor, uint64

from numba_vulkan.algorithms.random.philox import Source, normal, uniforms
from numba_vulkan.launch.dispatcher import jit

#: Each loop ends with a probability of a half or more on every turn, unless a parameter is NaN.
_TURNS = 200


def gamma(key: uint64, draw: uint64, index: int, shape: float) -> float:
    """Marsaglia and Tsang (2000). A shape under 1 is drawn as one above it, and scaled down."""
    source = key, draw, index
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    c = 1 / math.sqrt(9 * d)
    for turn in range(_TURNS):
        u, scaling = uniforms(source, 2 * turn + 1)
        x = normal(source, 2 * turn)
        v = (1 + c * x) ** 3
        if v > 0 and math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
            return d * v * math.exp(math.log(scaling) / shape) if shape < 1 else d * v
    return shape


@jit
def _log_factorial_ratio(k: float, m: float) -> float:
    """``log(k! / m!) - (k - m) * log(m)``, without the cancellation that large counts bring."""
    if min(k, m) < 1000:
        return math.lgamma(k + 1) - math.lgamma(m + 1) - (k - m) * math.log(m)
    return (k + 0.5) * math.log1p((k - m) / m) - (k - m) + (1 / k - 1 / m) / 12


@jit
def _search(source: Source, first: float, above: float, slope: float, last: float) -> float:
    """Inversion, where the chance of k is ``above / k - slope`` times that of k - 1."""
    u, k, chance = uniforms(source, 0)[0], 0.0, first
    while u > chance and k < last and chance > 0:
        u, k = u - chance, k + 1
        chance *= above / k - slope
    return k


def poisson(key: uint64, draw: uint64, index: int, mean: float) -> float:
    """Hörmann's transformed rejection (1993), which holds from a mean of 10."""
    source = key, draw, index
    if mean < 10:
        return _search(source, math.exp(-mean), mean, 0.0, math.inf)
    b = 0.931 + 2.53 * math.sqrt(mean)
    a, scale = 0.02483 * b - 0.059, 1.1239 + 1.1328 / (b - 3.4)
    # The logarithm of the chance at the mean, by Stirling's series.
    peak = -math.log(2 * math.pi * mean) / 2 - (1 - 1 / (30 * mean * mean)) / (12 * mean)
    for turn in range(_TURNS):
        u, v = uniforms(source, turn)
        edge = 0.5 - abs(u - 0.5)
        k = floor((2 * a / edge + b) * (u - 0.5) + mean + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return k
        hat = math.log(v * scale / (a / (edge * edge) + b))
        if k >= 0 and hat <= peak - _log_factorial_ratio(k, mean):
            return k
    return mean


@jit
def _rarer_successes(source: Source, n: float, p: float) -> float:
    """Hörmann's transformed rejection (1993), which holds from a mean of 10, for p up to 1/2."""
    odds = p / (1 - p)
    if n * p < 10:
        return _search(source, math.exp(n * math.log1p(-p)), (n + 1) * odds, odds, n)
    spread = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a, scale = 0.0248 * b + 0.01 * p - 0.0873, (2.83 + 5.1 / b) * spread
    mode = floor((n + 1) * p)
    tilt = math.log(odds * (n - mode) / mode)
    for turn in range(_TURNS):
        u, v = uniforms(source, turn)
        edge = 0.5 - abs(u - 0.5)
        k = floor((2 * a / edge + b) * (u - 0.5) + n * p + 0.5)
        if not 0 <= k <= n:
            continue
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return k
        fall = _log_factorial_ratio(k, mode) + _log_factorial_ratio(n - k, n - mode)
        if math.log(v * scale / (a / (edge * edge) + b)) <= (k - mode) * tilt - fall:
            return k
    return mode


def binomial(key: uint64, draw: uint64, index: int, n: float, p: float) -> float:
    count = _rarer_successes((key, draw, index), n, min(p, 1 - p))
    return count if p <= 0.5 else n - count


def hypergeometric(
    key: uint64, draw: uint64, index: int, good: float, bad: float, n: float
) -> float:
    """Inversion, outwards from the mode, in about as many turns as the standard deviation."""
    total = good + bad
    low = high = floor((n + 1) * (good + 1) / (total + 2))
    chance = 0.0
    for whole, part, sign in ((good, low, 1.0), (bad, n - low, 1.0), (total, n, -1.0)):
        chance += sign * (
            math.lgamma(whole + 1) - math.lgamma(part + 1) - math.lgamma(whole - part + 1)
        )
    mode = low
    down = up = math.exp(chance)
    u = uniforms((key, draw, index), 0)[0] - up
    while u > 0 and up + down > 1e-20:
        up *= (good - high) * (n - high) / ((high + 1) * (bad - n + high + 1))
        down *= low * (bad - n + low) / ((good - low + 1) * (n - low + 1))
        high, low = high + 1, low - 1
        if u <= up + down:
            return high if u <= up else low
        u -= up + down
    return mode


def vonmises(key: uint64, draw: uint64, index: int, kappa: float) -> float:
    """An angle about 0, by Best and Fisher's rejection from a wrapped Cauchy (1979)."""
    source = key, draw, index
    side = uniforms(source, 0)[0]
    if kappa < 1e-8:
        return math.pi * (2 * side - 1)
    if kappa > 1e6:  # Here it is a normal distribution to within 1e-6, and the rest would cancel.
        return normal(source, 0) / math.sqrt(kappa)
    r = (1 + math.sqrt(1 + 4 * kappa * kappa)) / (2 * kappa)
    for turn in range(1, _TURNS):
        u, v = uniforms(source, turn)
        z = math.cos(math.pi * u)
        cosine = (1 + r * z) / (r + z)
        c = kappa * (r - cosine)
        if math.log(c / v) + 1 - c >= 0:
            return math.copysign(math.acos(max(-1.0, min(cosine, 1.0))), side - 0.5)
    return kappa


def zipf(key: uint64, draw: uint64, index: int, a: float) -> float:
    """Devroye's rejection from a Pareto distribution (1986), cut off where int64 ends."""
    power = a - 1
    least, at_one = 2.0 ** (-63 * power), -math.expm1(-power * math.log(2.0))
    for turn in range(_TURNS):
        u, v = uniforms((key, draw, index), turn)
        x = (least + u * (1 - least)) ** (-1 / power) // 1
        if x < 2.0**63 and v * x * -math.expm1(-power * math.log1p(1 / x)) <= at_one:
            return x
    return 1.0
