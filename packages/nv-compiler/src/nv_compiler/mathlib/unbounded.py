"""Floats with an exponent of their own, so that no step of a formula overflows or underflows.

Nothing here branches. What would is called as a subroutine, so that the two parts of a complex
result, which are built apart, are found to have their work in common.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

from nv_compiler.mathlib import division
from nv_compiler.mathlib.encoding import (
    copysign,
    frexp,
    is_nan,
    is_zero,
    ldexp,
    power_of_two,
)
from nv_compiler.mathlib.formula import Operand, Term, subroutine, where

#: Infinity is a finite number with this exponent, so that a formula gives its limit there.
ENDLESS = 1 << 16
#: Zero's exponent is so low that a product with infinity still vanishes in any sum.
_VANISHED = -16 * ENDLESS
#: A term that is shifted this far is lost in any sum.
_FURTHEST_SHIFT = 80

divide, _sqrt, _ldexp = subroutine(division.divide), subroutine(division.sqrt), subroutine(ldexp)


def is_infinite(x: Term) -> Term:
    return abs(x) == inf


@dataclass(frozen=True)
class Unbounded:
    """mantissa * 2**exponent. The mantissa drifts from 1 by a bit or so with each operation."""

    mantissa: Term
    exponent: Term

    @classmethod
    def of(cls, x: Term) -> Unbounded:
        m, e = frexp(x)
        m = where(is_zero(x) | is_nan(x), x, copysign(where(is_infinite(x), 0.5, m), x))
        return cls(m, where(is_zero(x), _VANISHED, where(is_infinite(x), ENDLESS, e)))

    @classmethod
    def where(cls, condition: Term, yes: Unbounded, no: Unbounded) -> Unbounded:
        return cls(
            where(condition, yes.mantissa, no.mantissa), where(condition, yes.exponent, no.exponent)
        )

    @property
    def is_infinite(self) -> Term:
        return self.exponent > ENDLESS // 4

    def rounded(self) -> Term:
        return _ldexp(self.mantissa, self.exponent)

    def shifted(self, bits: Operand) -> Unbounded:
        return Unbounded(self.mantissa, self.exponent + bits)

    def _unit_in(self, exponent: Term) -> Term:
        """What to multiply the mantissa by, to add it to one with this larger exponent."""
        gap = (self.exponent - exponent).max(-_FURTHEST_SHIFT)
        return power_of_two(gap, self.mantissa.format)

    def __neg__(self) -> Unbounded:
        return Unbounded(-self.mantissa, self.exponent)

    def __abs__(self) -> Unbounded:
        return Unbounded(abs(self.mantissa), self.exponent)

    def __add__(self, other: Unbounded) -> Unbounded:
        """Where the terms cancel, the mantissa is no longer near 1."""
        e = self.exponent.max(other.exponent)
        return Unbounded(self.mantissa * self._unit_in(e) + other.mantissa * other._unit_in(e), e)

    def __sub__(self, other: Unbounded) -> Unbounded:
        return self + -other

    def __mul__(self, other: Unbounded) -> Unbounded:
        return Unbounded(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: Unbounded) -> Unbounded:
        return Unbounded(divide(self.mantissa, other.mantissa), self.exponent - other.exponent)

    def sqrt(self) -> Unbounded:
        odd = self.exponent & 1 != 0
        even = where(odd, self.mantissa + self.mantissa, self.mantissa)
        return Unbounded(_sqrt(even), self.exponent.signed_shift(1))
