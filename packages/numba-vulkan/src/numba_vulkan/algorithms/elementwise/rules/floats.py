"""Real floats."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from numba_vulkan.algorithms.elementwise.rules import integers
from numba_vulkan.algorithms.elementwise.rules.common import ARITHMETIC, COMPARISONS, Table
from numba_vulkan.algorithms.elementwise.terms import F16, I32, Term, where

#: NumPy's names, and those of the compiler's math library.
FUNCTIONS = {
    name: name.replace("arc", "a")
    for name in [
        "sqrt",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "arcsin",
        "arccos",
        "arctan",
        "arcsinh",
        "arccosh",
        "arctanh",
    ]
}
_REAL_ONLY = {
    **{
        name: name
        for name in ["cbrt", "hypot", "fmod", "copysign", "fabs", "floor", "ceil", "trunc", "rint"]
    },
    "absolute": "fabs",
    "arctan2": "atan2",
    "power": "pow",
    "float_power": "pow",
}


def _function(name: str) -> Callable[..., Term]:
    return lambda x, *others: x.math(name, *others)


def isnan(x: Term) -> Term:
    return x != x


def isinf(x: Term) -> Term:
    return x.math("fabs") == math.inf


def isfinite(x: Term) -> Term:
    return x.math("fabs") < math.inf


def _bits(x: Term) -> Term:
    return x.viewed(np.dtype(f"i{x.dtype.itemsize}"))


def _divmod(x: Term, y: Term) -> tuple[Term, Term]:
    """The remainder is exact, and the quotient is the whole number that goes with it."""
    rest = x.math("fmod", y)
    over = (rest != 0) & ((y < 0) ^ (rest < 0))
    rough = (x - rest) / y
    rough = where(over, rough - 1, rough)
    below = rough.math("floor")
    nearest = where(rough - below > 0.5, below + 1, below)
    plain = x / y
    quotient = where(y == 0, plain, where(rough == 0, x.like(0).math("copysign", plain), nearest))
    return quotient, where(over, rest + y, where(rest == 0, x.like(0).math("copysign", y), rest))


def _log_of_sum(x: Term, y: Term, exp: str, scale: float) -> Term:
    gap = (x - y).math("fabs")
    above = where(x > y, x, y) + (-gap).math(exp).math("log1p") * scale
    # Equal infinities have no difference.
    return where(x == y, x + math.log(2) * scale, above)


def _neighbour(x: Term, outward: Term) -> Term:
    """The next float away from zero, or toward it."""
    return (_bits(x) + where(outward, _bits(x).like(1), -1)).viewed(x.dtype)


def _nextafter(x: Term, y: Term) -> Term:
    least = ((_bits(y) & -(1 << x.bits - 1)) | 1).viewed(x.dtype)
    moved = where(x == 0, least, _neighbour(x, ~((x < y) ^ (x > 0))))
    return where(isnan(x) | isnan(y), x + y, where(x == y, y, moved))


def _spacing(x: Term) -> Term:
    # NumPy steps away from zero, except that for float16 it steps upward.
    toward = x.like(math.inf) if x.dtype == F16 else where(x < 0, x.like(-math.inf), math.inf)
    return where(isinf(x), math.nan, _nextafter(x, toward) - x)


def _ldexp(x: Term, exponent: Term) -> Term:
    limit = exponent.like(1 << 16)
    return x.math("ldexp", integers.minimum(integers.maximum(exponent, -limit), limit).to(I32))


def _fraction(x: Term) -> Term:
    return where(isinf(x), 0, x - x.math("trunc")).math("copysign", x)


RULES: Table = {
    **ARITHMETIC,
    **COMPARISONS,
    **{name: _function(theirs) for name, theirs in (FUNCTIONS | _REAL_ONLY).items()},
    **dict.fromkeys(("floor_divide", "divmod.0"), lambda x, y: _divmod(x, y)[0]),
    **dict.fromkeys(("remainder", "divmod.1"), lambda x, y: _divmod(x, y)[1]),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (x.like(math.pi) / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (x.like(180) / math.pi)),
    "divide": operator.truediv,
    "reciprocal": lambda x: x.like(1) / x,
    "maximum": lambda x, y: where((x > y) | isnan(x), x, y),
    "minimum": lambda x, y: where((x < y) | isnan(x), x, y),
    "fmax": lambda x, y: where((x >= y) | isnan(y), x, y),
    "fmin": lambda x, y: where((x <= y) | isnan(y), x, y),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, where(x == 0, 0, x))),
    "signbit": lambda x: _bits(x) < 0,
    "heaviside": lambda x, y: where(x == 0, y, where(x > 0, 1, where(x < 0, 0, x))),
    "isnan": isnan,
    "isinf": isinf,
    "isfinite": isfinite,
    "logaddexp": lambda x, y: _log_of_sum(x, y, "exp", 1),
    "logaddexp2": lambda x, y: _log_of_sum(x, y, "exp2", 1 / math.log(2)),
    "nextafter": _nextafter,
    "spacing": _spacing,
    "ldexp": _ldexp,
    "frexp.0": _function("frexp_mantissa"),
    "frexp.1": lambda x: x.math("frexp_exponent", dtype=I32),
    "modf.0": _fraction,
    "modf.1": _function("trunc"),
}
