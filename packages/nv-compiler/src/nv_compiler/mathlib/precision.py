"""Multiply-adds, polynomials, and pairs of floats that carry twice the precision.

Nothing here minds overflow, underflow or special values: callers keep their operands moderate.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from nv_compiler.ir.types import F32, F64
from nv_compiler.mathlib.formula import Operand, Term, subroutine, where

#: Coefficients from the constant term up, by the width of the float.
Coefficients = Mapping[int, Sequence[float]]


def fuses(x: Term) -> bool:
    return x.type.bits in x.traits.fused_multiply_add


def mad(x: Term, y: Operand, z: Operand) -> Term:
    """x * y + z, where it does not matter whether the product is rounded."""
    return x.native("fma", y, z) if fuses(x) else x * y + z


def fused(x: Term, y: Operand, z: Operand) -> Term:
    """x * y + z with the product not rounded. The result is exact if it fits in a float."""
    return x.native("fma", y, z) if fuses(x) else _split_multiply_add(x, x.like(y), x.like(z))


@subroutine
def _split_multiply_add(x: Term, y: Term, z: Term) -> Term:
    product = exact_product(x, y)
    total = exact_sum(product.high, z)
    return total.high + (total.low + product.low)


def _halves(x: Term) -> tuple[Term, Term]:
    """Veltkamp's split into two floats so short that their products are exact."""
    spread = x * (2.0 ** ((x.format.precision + 1) // 2) + 1)
    upper = spread - (spread - x)
    return upper, x - upper


@subroutine
def _product_error(x: Term, y: Term, product: Term) -> Term:
    (a, b), (c, d) = _halves(x), _halves(y)
    return a * c - product + a * d + b * c + b * d


def exact_product(x: Term, y: Operand) -> Pair:
    high = x * y
    return Pair(high, x.native("fma", y, -high) if fuses(x) else _product_error(x, x.like(y), high))


def exact_sum(x: Term, y: Operand) -> Pair:
    high = x + y
    taken = high - x
    return Pair(high, (x - (high - taken)) + (y - taken))


def ordered_sum(large: Term, small: Term) -> Pair:
    """The exact sum, if `large` is zero or has no smaller an exponent than `small`."""
    high = large + small
    return Pair(high, small - (high - large))


def polynomial(x: Term, coefficients: Coefficients, start: int = 0) -> Term:
    """Horner's rule, on the coefficients from `start` up."""
    *lower, highest = coefficients[x.type.bits][start:]
    total = x.like(highest)
    for coefficient in reversed(lower):
        total = mad(total, x, coefficient)
    return total


def nearest_integer(x: Term, factor: float) -> tuple[Term, Term]:
    """The integer nearest to x * factor: as a float, and as the lowest 22 bits of a word."""
    shifted = mad(x, factor, x.format.rounder)
    return shifted - x.format.rounder, shifted.bottom


def whole(word: Term) -> Term:
    """The integer in a word from `nearest_integer`."""
    return (word << 10).signed_shift(10)


def reciprocal(x: Term, rough: bool = False) -> Term:
    """1 / x for positive x in float32's range: within 5 ulp, or if `rough` to 42 bits at most."""
    # Some drivers make every division an exact one, with a branch. Their inverse root stays cheap.
    root = x.to(F32).native("rsqrt")
    seed = (root * root).to(x.type)
    if x.type is F32:
        return seed
    error = mad(-x, seed, 1.0)
    return mad(seed, error if rough else mad(error, error, error), seed)


def quotient(x: Term, y: Term) -> Term:
    """x / y for positive y, all but correctly rounded."""
    inverse = reciprocal(y, rough=True)
    estimate = x * inverse
    return mad(fused(-estimate, y, x), inverse, estimate)


def refine_inverse_root(x: Term, estimate: Term) -> Term:
    """One Newton step toward 1 / sqrt(x)."""
    return mad(mad(x * estimate, -estimate, 1.0), estimate * 0.5, estimate)


@dataclass(frozen=True)
class Pair:
    """The sum of two floats, of which `low` is within a few ulp of `high`."""

    high: Term
    low: Term

    @classmethod
    def constant(cls, value: Fraction, like: Term) -> Pair:
        return cls(*map(like.like, like.format.pieces(value, 2)))

    @classmethod
    def of(cls, x: Term) -> Pair:
        return cls(x, x.like(0.0))

    @classmethod
    def where(cls, condition: Term, yes: Pair, no: Pair) -> Pair:
        return cls(where(condition, yes.high, no.high), where(condition, yes.low, no.low))

    def rounded(self) -> Term:
        return self.high + self.low

    def scaled(self, power_of_two: Operand) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two)

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Operand) -> Pair:
        if isinstance(other, Pair):
            total, rest = exact_sum(self.high, other.high), self.low + other.low
        else:
            total, rest = exact_sum(self.high, other), self.low
        return ordered_sum(total.high, total.low + rest)

    def __sub__(self, other: Pair | Operand) -> Pair:
        return self + -other

    def __mul__(self, other: Pair | Operand) -> Pair:
        if not isinstance(other, Pair):
            product = exact_product(self.high, other)
            return Pair(product.high, mad(self.low, other, product.low))
        partial = self * other.high
        return Pair(partial.high, mad(self.high, other.low, partial.low))

    def __truediv__(self, other: Pair) -> Pair:
        """The divisor must be positive."""
        inverse = reciprocal(other.high)
        high = self.high * inverse
        rest = mad(-high, other.low, fused(-high, other.high, self.high) + self.low)
        return Pair(high, rest * inverse)

    def sqrt(self) -> Pair:
        """The root of zero, or of a number in float32's range."""
        x = self.high
        inverse = x.to(F32).native("nmax", 2.0**-100).native("rsqrt").to(x.type)
        if x.type is F64:
            inverse = refine_inverse_root(x, inverse)
        root = x * inverse
        return ordered_sum(root, (fused(-root, root, x) + self.low) * (inverse * 0.5))
