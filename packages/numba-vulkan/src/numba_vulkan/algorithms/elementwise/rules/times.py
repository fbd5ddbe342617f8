"""Dates and durations: 64-bit counts of a unit, the lowest of which means "not a time"."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from numba_vulkan.algorithms.elementwise.rules import integers
from numba_vulkan.algorithms.elementwise.rules.common import COMPARISONS, Table
from numba_vulkan.algorithms.elementwise.terms import BOOL, F64, I64, Term, Value, parts, where

NOT_A_TIME = -(2**63)

#: The Gregorian calendar repeats after this many days, which are 400 years.
_ERA = 146097
#: From 1 March of the year 0 to 1 January 1970.
_EPOCH = 719468
_SECONDS = {
    "Y": Fraction(_ERA * 86400, 400),
    "M": Fraction(_ERA * 86400, 4800),
    **{unit: Fraction(n) for unit, n in (("W", 604800), ("D", 86400), ("h", 3600), ("m", 60))},
    **{
        unit: Fraction(1, 1000**i)
        for i, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
    },
}


def isnat(x: Term) -> Term:
    return x == NOT_A_TIME if x.dtype.kind in "mM" else x.b.term(False, BOOL)


def _floor(x: Term, divisor: int) -> Term:
    return integers.floor_divmod(x, x.like(divisor))[0]


def _days_of(months: Term) -> Term:
    """Years here start in March, so that the leap day comes last."""
    year, month = integers.floor_divmod(months + (1970 * 12 - 2), months.like(12))
    leaps = _floor(year, 4) - _floor(year, 100) + _floor(year, 400)
    return year * 365 + leaps + (month * 153 + 2) / 5 - _EPOCH


def _months_of(days: Term) -> Term:
    """Months of average length give a guess that is off by one at most."""
    era, day = integers.floor_divmod(days, days.like(_ERA))
    guess = day * 4800 / _ERA
    early, late = _days_of(guess + 1) <= day, _days_of(guess) > day
    return era * 4800 + guess + early.to(I64) - late.to(I64)


def _scaled(count: Term, ratio: Fraction) -> Term:
    if max(ratio.numerator, ratio.denominator) >= 2**63:
        raise OverflowError("the two units of time are too far apart to convert between them")
    return _floor(count * ratio.numerator, ratio.denominator)


def rescaled(x: Term, dtype: np.dtype) -> Term:
    """In another unit, rounded down."""
    (unit, multiple), (new_unit, new_multiple) = map(np.datetime_data, (x.dtype, dtype))
    if "generic" in (unit, new_unit) or x.dtype.kind != dtype.kind:
        return x.to(dtype)
    count, old, new = x.to(I64), _SECONDS[unit] * multiple, _SECONDS[new_unit] * new_multiple
    if dtype.kind == "M" and unit in "YM" and new_unit not in "YM":
        count, old = _days_of(_scaled(count, old / _SECONDS["M"])), _SECONDS["D"]
    elif dtype.kind == "M" and new_unit in "YM" and unit not in "YM":
        count, old = _months_of(_scaled(count, old / _SECONDS["D"])), _SECONDS["M"]
    return where(isnat(x), NOT_A_TIME, _scaled(count, old / new)).to(dtype)


def of_float(x: Term) -> Term:
    fits = x.to(F64).math("fabs") < 2.0**63
    return where(fits, x.b.intrinsic("llvm.fptosi.sat.i64.f64", I64, x.to(F64)), NOT_A_TIME)


def _unless_missing(
    rule: Callable[..., Value], otherwise: float = NOT_A_TIME
) -> Callable[..., Term]:
    def guarded(*operands: Term) -> Term:
        missing = functools.reduce(operator.or_, map(isnat, operands))
        return where(missing, otherwise, *parts(rule(*operands)))

    return guarded


def _multiply(x: Term, y: Term) -> Term:
    return of_float(x.to(F64) * y.to(F64)) if F64 in (x.dtype, y.dtype) else x * y


def _divide(x: Term, y: Term) -> Term:
    if y.dtype.kind == "m":
        return where(isnat(x) | isnat(y), math.nan, x.to(F64) / y.to(F64))
    if y.dtype.kind == "f":
        return where(isnat(x), NOT_A_TIME, of_float(x.to(F64) / y))
    refused = isnat(x) | (y == 0)
    return where(refused, NOT_A_TIME, x / where(refused, 1, y))


_quotient = _unless_missing(lambda x, y: integers.floor_divmod(x, y)[0], 0)
_remainder = _unless_missing(lambda x, y: where(y == 0, NOT_A_TIME, integers.floor_divmod(x, y)[1]))

RULES: Table = {
    **{name: _unless_missing(each, name == "not_equal") for name, each in COMPARISONS.items()},
    **{
        name: _unless_missing(integers.RULES[name])
        for name in ("add", "subtract", "negative", "absolute", "maximum", "minimum")
    },
    **dict.fromkeys(("isnat", "isnan"), isnat),
    **dict.fromkeys(("remainder", "divmod.1"), _remainder),
    "isinf": integers.RULES["isinf"],
    "isfinite": lambda x: ~isnat(x),
    "sign": integers.sign,
    "fmax": integers.maximum,
    "fmin": lambda x, y: where(isnat(x), y, where(isnat(y), x, integers.minimum(x, y))),
    "multiply": _unless_missing(_multiply),
    "divide": _divide,
    "floor_divide": lambda x, y: _quotient(x, y) if y.dtype.kind == "m" else _divide(x, y),
    "divmod.0": _quotient,
}
