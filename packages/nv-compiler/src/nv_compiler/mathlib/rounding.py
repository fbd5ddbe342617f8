"""Rounding to a whole number, for halfway cases away from zero and for faulty drivers."""

from __future__ import annotations

from nv_compiler.mathlib.encoding import copysign
from nv_compiler.mathlib.formula import Term, where


def round_half_away(x: Term) -> Term:
    whole = x.apply("ftrunc")
    return copysign(abs(whole) + where(abs(x - whole) >= 0.5, 1.0, 0.0, x.type), x)


def _rint(x: Term) -> Term:
    # From this size up a float has no fraction, so the addition does the rounding.
    size, least_whole = abs(x), 2.0**x.format.fraction_bits
    return where(size < least_whole, copysign((size + least_whole) - least_whole, x), x)


def _floor(x: Term) -> Term:
    nearest = _rint(x)
    return where(nearest > x, nearest - 1.0, nearest)


#: The IR's rounding operations, by addition alone.
BY_ADDITION = {
    "rint": _rint,
    "floor": _floor,
    "ceil": lambda x: copysign(_floor(-x), x),
    "ftrunc": lambda x: copysign(_floor(abs(x)), x),
}
