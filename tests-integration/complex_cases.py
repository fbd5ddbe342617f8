"""The complex functions' operands, and their errors against mpmath, part by part.

    python tests-integration/complex_cases.py [SAMPLES]

prints the largest error of each function, in units in the last place.
"""

import functools
import itertools
import sys

import mpmath
import numpy as np
from mpmath import mp

import math_device
from ulp_errors import ulp_error

#: mpmath's formulas cancel as well, by up to twice the range of the exponents.
_PRECISION = {np.complex64: 700, np.complex128: 4500}
_EXACT = {
    "div": lambda z, w: z / w,
    "pow": lambda z, w: mpmath.exp(w * mpmath.log(z)),
    "reciprocal": lambda z: 1 / z,
    "exp2": lambda z: mpmath.exp(z * mpmath.ln2),
    "expm1": lambda z: mpmath.exp(z) - 1,
    "log1p": lambda z: mpmath.log(1 + z),
    "log2": lambda z: mpmath.log(z) / mpmath.ln2,
    "log10": lambda z: mpmath.log(z) / mpmath.ln10,
    "tanh": lambda z: mpmath.sinh(z) / mpmath.cosh(z),
    "tan": lambda z: mpmath.sin(z) / mpmath.cos(z),
}
_GROWING = "exp exp2 expm1 sinh cosh tanh"
BOUNDS = {
    **dict.fromkeys(["sqrt", "sign", "reciprocal", "log", "log1p", "log2", "log10", "div"], 4),
    **dict.fromkeys(["exp", "exp2", "expm1", "sin", "cos", "sinh", "cosh", "pow"], 5),
    **dict.fromkeys(["asin", "acos", "atan", "asinh", "acosh", "atanh"], 6),
    **dict.fromkeys(["tan", "tanh"], 9),
}


def numpy_function(name):
    renamed = {"div": "divide", "pow": "power"}
    return getattr(np, renamed.get(name, f"arc{name[1:]}" if name[0] == "a" else name))


def joined(real, imag):
    return np.stack([real, imag], -1).view(np.result_type(real, np.complex64))[..., 0]


def evaluate(name, *operands):
    """The library's function, without Numba."""
    parts = [np.ascontiguousarray(part) for z in operands for part in (z.real, z.imag)]
    return joined(*(math_device.evaluate(f"complex_{name}_{p}", *parts) for p in ("real", "imag")))


def _parts(rng, real, count):
    info = np.finfo(real)
    kinds = [
        2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.001, count),
        float(info.max) * rng.uniform(0.3, 1, count),
        2.0 ** rng.uniform(-info.nmant - 8, 8, count),
        rng.uniform(0.01, 3, count),
        1 + rng.integers(-3, 4, count) * float(info.eps),
        np.log(float(info.max)) * rng.uniform(0.2, 2.2, count),
    ]
    chosen = np.choose(rng.choice([0, 0, 0, 1, 2, 2, 3, 3, 4, 5], count), kinds)
    return (chosen * rng.choice([-1, 1], count)).astype(real)


def operands(name, dtype, count):
    """Parts of every size, each drawn by itself, and points on the circles where digits cancel."""
    rng, real = np.random.default_rng(0), np.finfo(dtype).dtype
    z, w = (joined(_parts(rng, real, count), _parts(rng, real, count)) for _ in range(2))
    turn = 2.0 ** rng.uniform(-20, 1.6, len(z[::5]))
    z[::5] = np.expm1(1j * turn) if name == "log1p" else np.exp(1j * turn)
    if name == "pow":
        w = (rng.normal(0, 1, count) + 1j * rng.normal(0, 1, count)).astype(dtype)
        w[::3] = rng.choice([-7, -2, -1, 0.5, 2, 3], len(w[::3]))
    return (z, w) if name in ("div", "pow") else (z,)


def special_operands(name, dtype):
    values = [0.0, -0.0, 1.0, -1.0, 0.5, -2.0, np.inf, -np.inf, np.nan]
    binary = name in ("div", "pow")
    grid = np.array(list(itertools.product(values, repeat=2 + 2 * binary)), np.finfo(dtype).dtype)
    return tuple(np.ascontiguousarray(grid.view(dtype).T))


@functools.cache
def exact_results(name, dtype, count):
    def exact(*at):
        z = mp.mpc(at[0])
        # Further out, the results are the same infinities and zeros.
        if name in _GROWING.split():
            z = mp.mpc(max(-3000, min(z.real, 3000)), z.imag)
        elif name in ("sin", "cos", "tan"):
            z = mp.mpc(z.real, max(-3000, min(z.imag, 3000)))
        return (_EXACT.get(name) or getattr(mpmath, name))(z, *map(mp.mpc, at[1:]))

    with mp.workprec(_PRECISION[dtype]):
        return list(map(exact, *(z.tolist() for z in operands(name, dtype, count))))


def _terms(name, exact, z, w=None):
    """Where a part is a difference, the size of its terms, against which its error counts."""
    if name == "div":
        a, b, c, d = map(abs, (z.real, z.imag, w.real, w.imag))
        return (a * c + b * d) / abs(w) ** 2, (b * c + a * d) / abs(w) ** 2
    if name == "pow":
        return (abs(exact) * (1 + abs(w)),) * 2
    if name == "expm1":
        return min(1, abs(z.real) + z.imag**2), 0
    return 0, 0


def worst_error(name, dtype, results):
    """The largest error of either part, for the `operands` of that count, and where it is."""
    info, worst = np.finfo(dtype), (0.0, "")
    # Where sums or fused products flush subnormal numbers, these count as zero.
    flushes = any(math_device.flushes(info.dtype.type, fma) for fma in (False, True))
    floor = mp.mpf(float(info.tiny)) * (1 / float(info.eps) if flushes else 0)
    given = operands(name, dtype, len(results))
    for found, exact, *at in zip(
        results, exact_results(name, dtype, len(results)), *given, strict=True
    ):
        if flushes and any(0 < abs(p) < info.tiny for z in at for p in (z.real, z.imag)):
            continue
        terms = _terms(name, exact, *(mp.mpc(complex(z)) for z in at))
        for part, size in zip(("real", "imag"), terms, strict=True):
            ours, true = getattr(found, part), getattr(exact, part)
            error = ulp_error(ours, true)
            if (size := max(size, floor)) and not np.isnan(ours):
                near = mp.mpf(float(ours)) if np.isfinite(ours) else np.sign(ours) * float(info.max)
                error = min(error, float(abs(near - true) / size / float(info.eps)))
            worst = max(worst, (error, f"{part} of {name}{tuple(at)} is {ours!r}"))
    return worst


if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 2000
    for name, dtype in itertools.product(sys.argv[2:] or BOUNDS, _PRECISION):
        error, place = worst_error(name, dtype, evaluate(name, *operands(name, dtype, samples)))
        print(f"{name:10} {dtype.__name__:10} {error:6.2f}  {place}", flush=True)
