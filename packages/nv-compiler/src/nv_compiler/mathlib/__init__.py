"""The math library: C's functions in float32 and float64, built straight into the IR.

Vulkan's own functions are too inexact, and float64 has none. docs/numerics.md gives the accuracy
of these. A float32 routine uses no 64-bit type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Value
from nv_compiler.ir.types import F32, Type
from nv_compiler.mathlib import (
    arithmetic,
    conversions,
    division,
    encoding,
    exponential,
    logarithm,
    power,
    special,
    trigonometry,
)
from nv_compiler.mathlib.approximate import APPROXIMATE
from nv_compiler.mathlib.formula import Term, Traits

__all__ = ["NAMES", "expand"]

_BY_MODULE = {
    arithmetic: "fdim fma fmax fmin maximum minimum powi",
    conversions: "double_bits_to_float double_to_half float_to_double_high float_to_double_low "
    "float_to_half half_to_float words_to_float",
    division: "fmod remainder sqrt",
    encoding: "copysign frexp_exponent frexp_mantissa ldexp logb nextafter",
    exponential: "cosh exp exp10 exp2 expm1 sinh tanh",
    logarithm: "acosh asinh atanh log log10 log1p log2",
    power: "cbrt hypot pow rsqrt",
    special: "erf erfc lgamma tgamma",
    trigonometry: "acos asin atan atan2 cos sin tan",
}
_ROUTINES: dict[str, Callable[..., Term]] = {
    "div": division.divide,
    "round": arithmetic.round_half_away,
    **{name: getattr(home, name) for home, names in _BY_MODULE.items() for name in names.split()},
}
NAMES = frozenset(_ROUTINES)


def expand(
    b: Builder, name: str, args: Sequence[Value], result: Type, features: Features, fast: bool
) -> Value:
    """Append the code of one function, which may branch and call, and give its result."""
    traits = Traits(features.fused_multiply_add, features.exact_division)
    terms = [Term(b, traits, arg) for arg in args]
    if fast and result is F32 and name in APPROXIMATE:
        return APPROXIMATE[name](*terms).value
    options = {"type": result} if name == "words_to_float" else {}
    return _ROUTINES[name](*terms, **options).value
