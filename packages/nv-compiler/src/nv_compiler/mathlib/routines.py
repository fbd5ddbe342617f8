"""Which routine serves each name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Instr, Value
from nv_compiler.ir.types import F32, F64, Type
from nv_compiler.mathlib import (
    arithmetic,
    complex_arithmetic,
    complex_exponential,
    complex_logarithm,
    conversions,
    division,
    encoding,
    exponential,
    logarithm,
    power,
    rounding,
    special,
    trigonometry,
)
from nv_compiler.mathlib.approximate import APPROXIMATE
from nv_compiler.mathlib.formula import Term, Traits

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
_COMPLEX_BY_MODULE = {
    complex_arithmetic: "div reciprocal sign sqrt",
    complex_exponential: "cos cosh exp exp2 expm1 pow sin sinh tan tanh",
    complex_logarithm: "acos acosh asin asinh atan atanh log log10 log1p log2",
}


def _part(function: Callable[..., tuple[Term, Term]], index: int, *args: Term) -> Term:
    return function(*args)[index]


_ROUTINES: dict[str, Callable[..., Term]] = {
    "div": division.divide,
    "round": rounding.round_half_away,
    **{name: getattr(home, name) for home, names in _BY_MODULE.items() for name in names.split()},
    **{
        f"complex_{name}_{part}": partial(_part, getattr(home, name), index)
        for home, names in _COMPLEX_BY_MODULE.items()
        for name in names.split()
        for index, part in enumerate(("real", "imag"))
    },
}
NAMES = frozenset(_ROUTINES)


def routine(name: str, result: Type, features: Features, fast: bool) -> Callable[..., Term]:
    if fast and result is F32 and name in APPROXIMATE:
        return APPROXIMATE[name]
    if name == "exp" and result is F32 and features.accurate_exp2:
        return exponential.exp_by_device
    if name == "div" and result.bits not in features.exact_division:
        return division.corrected_divide
    if name == "sqrt" and result.bits not in features.exact_sqrt:
        return division.corrected_sqrt
    return partial(_ROUTINES[name], type=result) if name == "words_to_float" else _ROUTINES[name]


def terms(b: Builder, values: Sequence[Value], features: Features) -> list[Term]:
    traits = Traits(*(getattr(features, field.name) for field in fields(Traits)))
    return [Term(b, traits, value) for value in values]


def expand(
    b: Builder, name: str, args: Sequence[Value], result: Type, features: Features, fast: bool
) -> Value:
    """Append the code of one function, which may branch and call, and give its result."""
    return routine(name, result, features, fast)(*terms(b, args, features)).value


def multiply_out(b: Builder, name: str, args: Sequence[Value]) -> Value | None:
    """Plain products in place of a part of a complex power, if that is as small as ``z ** 2``."""
    exponent = [x.real for x in args[2:] if isinstance(x, Const)]
    if not name.startswith("complex_pow") or exponent[1:] != [0]:
        return None
    if exponent[0] not in range(complex_exponential.MULTIPLIED):
        return None
    x, y = terms(b, args[:2], Features())
    return complex_exponential.constant_power(x, y, int(exponent[0]))[name.endswith("imag")].value


def round_double(b: Builder, instr: Instr, args: list[Value], features: Features) -> Value | None:
    """A rule that stands in for the device's rounding of float64, if `instr` is that."""
    if instr.op not in rounding.BY_ADDITION or instr.type is not F64:
        return None
    return rounding.BY_ADDITION[instr.op](*terms(b, args, features)).value
