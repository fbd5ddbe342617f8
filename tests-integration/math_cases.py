"""For each function of the math library: its exact value, its bound, and where to sample it."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath
import numpy as np
from mpmath import mp


def spread(rng, n, dtype, low, high):
    """Magnitudes from 2**low to 2**high, as many in each binade."""
    return (rng.uniform(1, 2, n) * np.exp2(rng.integers(low, high, n))).astype(dtype)


def signed(rng, x):
    return x * rng.choice(np.array([-1, 1], x.dtype), len(x))


def any_bits(rng, n, dtype):
    return np.frombuffer(rng.bytes(n * np.dtype(dtype).itemsize), dtype).copy()


def edge_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny / 3, info.tiny, info.eps, 0.5, 1, 1.5, 2, 3]
    sizes = np.array([*sizes, 201, 2 / info.eps - 1, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def mixture(*ranges, around=()):
    """Equal shares of: all bit patterns, small magnitudes, each range, and near each point."""

    def sample(rng, n, dtype):
        n = n // (2 + len(ranges) + len(around)) + 1
        closest = -np.finfo(dtype).nmant - 4
        parts = [any_bits(rng, n, dtype), signed(rng, spread(rng, n, dtype, closest, 4))]
        parts += [rng.uniform(*bounds, n) for bounds in ranges]
        parts += [at + signed(rng, spread(rng, n, dtype, closest, 0)) for at in around]
        return (rng.permutation(np.concatenate([part.astype(dtype) for part in parts])),)

    return sample


def pairs(sample):
    return lambda rng, n, dtype: (*sample(rng, n, dtype), *sample(rng, n, dtype))


def angles(rng, n, dtype):
    (usual,) = mixture((-4, 4), (-400, 400), (-2e5, 2e5))(rng, n, dtype)
    turns = np.floor(spread(rng, n // 4, np.float64, 0, 44 if dtype == np.float64 else 22))
    # The floats that come closest of all to a multiple of pi / 2.
    closest = 6381956970095103 * 2.0**797 if dtype == np.float64 else 16367173 * 2.0**72
    chosen = np.array([closest, 1e6, 1e22], dtype)
    return (np.concatenate([chosen, usual, (turns * (np.pi / 2)).astype(dtype)]),)


def powers(rng, n, dtype):
    """Bases of all sizes, with exponents that spread the results over the whole range."""
    (x,) = mixture((0.5, 2), (0, 100), around=[1])(rng, n, dtype)
    info = np.finfo(dtype)
    y = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, len(x)) / np.log2(abs(x))
    y = np.where(rng.random(len(x)) < 0.3, rng.uniform(-4, 4, len(x)), y)
    return x, np.where(x < 0, np.rint(y), y).astype(dtype)


def _exponents(scale):
    ranges = [(-1, 1), (-3, 3), (-20, 20), (-105, 90), (-746, 711)]
    return mixture(*((low * scale, high * scale) for low, high in ranges))


def _erfc(x):
    return mpmath.erfc(max(-40, min(x, 40)))


def _saturating(function):
    """mpmath takes long over results with astronomical exponents."""
    return lambda x: function(max(-2000, min(x, 2000)))


def _pow(x, y):
    if abs(y * mpmath.log(abs(x))) < 2000 or (x < 0 and y != int(y)):
        return x**y
    sign = -1 if x < 0 and int(y) % 2 else 1
    return sign * mp.inf if (abs(x) > 1) == (y > 0) else mp.zero


def _pole(x):
    return x <= 0 and x == int(x)


def _lgamma(x):
    return mp.inf if _pole(x) else mpmath.loggamma(x).real


def _clear_of_zeros(x):
    """Elsewhere lgamma has zeros between its poles, and only its absolute error is small."""
    return (x < (-10.001 if x.dtype == np.float32 else -23.0001)) | (x > -2.2637)


@dataclass(frozen=True)
class Case:
    exact: Callable
    sample: Callable
    #: The greatest error allowed, in ulp, for float32 and float64. They are CUDA's documented
    #: bounds, lowered to 2 for pow.
    bounds: tuple[float, float]
    #: The same function in NumPy, which in a wider type picks the samples worth an exact look.
    screen: Callable | None = None
    #: Where the bounds hold, by the first operand.
    bounded: Callable = lambda x: True


_unit = mixture((-1, 1), (0.4, 0.6), around=[1, -1])
_positive = mixture((0.5, 2), (0, 100), around=[1])
_moderate = mixture((-1, 1), (-3, 3), (-30, 30))
_plane = pairs(mixture((-1, 1), (-1, 1), (-100, 100)))
_gamma = mixture((0, 3), (0, 12), (-12, 0), (-45, 36), (-185, 172), around=[1, 2, -1])

CASES = {
    "exp": Case(_saturating(mpmath.exp), _exponents(1), (2, 1), np.exp),
    "exp2": Case(_saturating(lambda x: 2**x), _exponents(1.4427), (2, 1), np.exp2),
    "exp10": Case(_saturating(lambda x: 10**x), _exponents(0.4343), (2, 1), lambda x: 10**x),
    "expm1": Case(_saturating(mpmath.expm1), _exponents(1), (1, 1), np.expm1),
    "log": Case(mpmath.log, _positive, (1, 1), np.log),
    "log2": Case(lambda x: mpmath.log(x, 2), _positive, (1, 1), np.log2),
    "log10": Case(mpmath.log10, _positive, (2, 1), np.log10),
    "log1p": Case(mpmath.log1p, mixture((-1, 2), (0, 100), around=[-1]), (1, 1), np.log1p),
    "pow": Case(_pow, powers, (2, 2), np.power),
    "rsqrt": Case(lambda x: 1 / mpmath.sqrt(x), _positive, (2, 1), lambda x: 1 / np.sqrt(x)),
    "cbrt": Case(lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), _moderate, (1, 1), np.cbrt),
    "hypot": Case(mpmath.hypot, _plane, (3, 2), np.hypot),
    "sin": Case(mpmath.sin, angles, (2, 2), np.sin),
    "cos": Case(mpmath.cos, angles, (2, 2), np.cos),
    "tan": Case(mpmath.tan, angles, (4, 2), np.tan),
    "asin": Case(mpmath.asin, _unit, (2, 2), np.arcsin),
    "acos": Case(mpmath.acos, _unit, (2, 2), np.arccos),
    "atan": Case(mpmath.atan, _moderate, (2, 2), np.arctan),
    "atan2": Case(mpmath.atan2, _plane, (3, 2), np.arctan2),
    "sinh": Case(_saturating(mpmath.sinh), _exponents(1), (3, 2), np.sinh),
    "cosh": Case(_saturating(mpmath.cosh), _exponents(1), (2, 1), np.cosh),
    "tanh": Case(_saturating(mpmath.tanh), _moderate, (2, 1), np.tanh),
    "asinh": Case(mpmath.asinh, _moderate, (3, 2), np.arcsinh),
    "acosh": Case(mpmath.acosh, mixture((1, 2), (1, 100), around=[1]), (4, 2), np.arccosh),
    "atanh": Case(mpmath.atanh, _unit, (3, 2), np.arctanh),
    "erf": Case(lambda x: mpmath.erf(max(-40, min(x, 40))), mixture((-2, 2), (-6, 6)), (2, 2)),
    "erfc": Case(_erfc, mixture((-1, 1), (0, 3), (-6, 11), (0, 28)), (4, 5)),
    "tgamma": Case(lambda x: mp.nan if _pole(x) else mpmath.gamma(min(x, 999)), _gamma, (5, 10)),
    "lgamma": Case(_lgamma, _gamma, (6, 4), bounded=_clear_of_zeros),
}


def operands(name, n, dtype, seed=0):
    """About `n` finite, nonzero operands for a function, the same for the same seed."""
    with np.errstate(all="ignore"):
        arrays = CASES[name].sample(np.random.default_rng(seed), n, dtype)
    keep = np.logical_and.reduce([np.isfinite(x) & (x != 0) for x in arrays])
    keep &= CASES[name].bounded(arrays[0])
    return [x[keep] for x in arrays]
