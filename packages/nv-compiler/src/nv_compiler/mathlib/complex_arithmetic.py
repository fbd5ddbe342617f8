"""Quotients and roots of complex numbers, each of which is a real and an imaginary `Term`."""

from __future__ import annotations

from math import inf, nan

from nv_compiler.mathlib.division import unit_unless_special
from nv_compiler.mathlib.encoding import copysign, is_nan, is_negative, is_zero, magnitude
from nv_compiler.mathlib.formula import Term, guarded, subroutine, where
from nv_compiler.mathlib.unbounded import Unbounded, divide, is_infinite

Complex = tuple[Term, Term]


def is_finite(x: Term) -> Term:
    return abs(x) < inf


def squared_modulus(x: Term, y: Term) -> Unbounded:
    a, b = Unbounded.of(x), Unbounded.of(y)
    return a * a + b * b


def multiply(a: Term, b: Term, c: Term, d: Term) -> Complex:
    return a * c - b * d, a * d + b * c


@subroutine
def _extreme_quotient(a: Term, b: Term, large: Term, small: Term) -> Term:
    p, q, r, s = map(Unbounded.of, (a, b, large, small))
    slope = s / r
    return ((p + q * slope) / (r + s * slope)).rounded()


def _is_moderate(x: Term) -> Term:
    reach = x.by_width(2.0**30, 2.0**250)
    return is_zero(x) | (abs(x) > 1 / reach) & (abs(x) < reach)


@guarded(_extreme_quotient)
def _quotient(a: Term, b: Term, large: Term, small: Term) -> tuple[Term, Term]:
    """The real part of (a + bi) / (large + small i) by Smith's method, as on the CPU."""
    slope = divide(small, large)
    result = divide(a + b * slope, large + small * slope)
    moderate = _is_moderate(a) & _is_moderate(b) & _is_moderate(large) & _is_moderate(small)
    finite = is_finite(a) & is_finite(b) & is_finite(large) & is_finite(small)
    return result, moderate | ~finite


def div(a: Term, b: Term, c: Term, d: Term) -> Complex:
    flat = magnitude(c) >= magnitude(d)
    large, small = where(flat, c, d), where(flat, d, c)
    real = _quotient(where(flat, a, b), where(flat, b, a), large, small)
    imag = _quotient(where(flat, b, -a), where(flat, -a, b), large, small)
    return (
        where(is_zero(large), unit_unless_special(a) * inf, real),
        where(is_zero(large), unit_unless_special(b) * inf, imag),
    )


def reciprocal(x: Term, y: Term) -> Complex:
    # From the sign of `x`, so that no driver takes it for a constant to be folded away.
    zero = -abs(copysign(x.like(0.0), x))
    real, imag = div(x.like(1.0), zero, x, y)
    return where(is_zero(x) & is_zero(y), nan, real), imag


def sign(x: Term, y: Term) -> Complex:
    size = squared_modulus(x, y).sqrt()

    def part(own: Term, other: Term) -> Term:
        limit = where(is_infinite(own), copysign(own.like(1.0), own), 0.0)
        limit = where(is_infinite(own) & is_infinite(other), nan, limit)
        share = where(is_zero(x) & is_zero(y), 0.0, (Unbounded.of(own) / size).rounded())
        return where(is_infinite(own) | is_infinite(other), limit, share)

    return part(x, y), part(y, x)


def unbounded_sqrt(x: Term, y: Term) -> tuple[Unbounded, Unbounded]:
    larger = (squared_modulus(x, y).sqrt() + Unbounded.of(abs(x))).shifted(-1).sqrt()
    rise = Unbounded.of(abs(y))
    smaller = Unbounded.where(is_zero(y) & ~is_nan(x), rise, rise / larger.shifted(1))
    imag = Unbounded.where(is_negative(x), larger, smaller)
    real = Unbounded.where(is_negative(x), smaller, larger)
    return real, Unbounded(copysign(imag.mantissa, y), imag.exponent)


def sqrt(x: Term, y: Term) -> Complex:
    real, imag = (part.rounded() for part in unbounded_sqrt(x, y))
    return (
        where(is_infinite(y) | (x == inf), inf, real),
        where(is_infinite(y) | (x == -inf), copysign(y.like(inf), y), imag),
    )
