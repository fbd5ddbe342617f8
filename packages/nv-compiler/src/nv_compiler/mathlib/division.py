"""Correctly rounded quotients and square roots, and exact remainders, from inexact hardware.

The common path corrects the device's estimate twice, by a little too much and a little too little.
The true value lies between the two, so if they round alike, that is the answer. This holds on any
device that meets Vulkan's bounds. A few operands in a million fail the test, and go with zeros,
infinities and extreme exponents to long division.
"""

from __future__ import annotations

from math import inf, nan

from nv_compiler.ir.types import F64
from nv_compiler.mathlib.encoding import (
    copysign,
    flip_sign,
    is_nan,
    is_negative,
    is_special,
    is_zero,
    magnitude,
    pack,
    unpack,
)
from nv_compiler.mathlib.formula import (
    Cell,
    Term,
    give,
    guarded,
    subroutine,
    when,
    where,
    while_positive,
)
from nv_compiler.mathlib.precision import fused, fuses, mad, refine_inverse_root


def divide(x: Term, y: Term) -> Term:
    return x.native("div", y) if x.type.bits in x.traits.exact_division else corrected_divide(x, y)


def sqrt(x: Term) -> Term:
    return x.native("sqrt") if x.type.bits in x.traits.exact_sqrt else corrected_sqrt(x)


def _bracket(estimate: Term, residual: Term, inverse: Term, factor: float) -> tuple[Term, Term]:
    """estimate + residual * inverse * factor, and whether the error of `inverse` leaves it sure."""
    margin = estimate.by_width(2.0**-20, 2.0**-38)
    over, under = (
        mad(residual, inverse * (factor + factor * side), estimate) for side in (margin, -margin)
    )
    # A split product can overflow where the true one does not, and infinities compare equal.
    return over, over == under if fuses(over) else over - under == 0


def unit_unless_special(x: Term) -> Term:
    """±1 in place of an ordinary number, which the device might flush or overflow."""
    return where(is_special(x), x, copysign(x.like(1.0), x))


@subroutine
def _long_divide(x: Term, y: Term) -> Term:
    with when(is_special(x) | is_special(y)):
        size = where(is_zero(y), inf, where(abs(y) == inf, 0.0, unit_unless_special(y)))
        give(unit_unless_special(x) * copysign(size, y))
    (dividend, up), (divisor, down) = unpack(x), unpack(y)
    digits = x.format.precision + 2
    rest, result, count = Cell(dividend), Cell(dividend.like(0)), Cell(up.like(digits))
    with while_positive(count) as left:
        fits = rest.get() >= divisor
        rest.set((rest.get() - where(fits, divisor, 0)) << 1)
        result.set(result.get() << 1 | fits.to(divisor.type))
        count.set(left - 1)
    inexact = (rest.get() != 0).to(divisor.type)
    return pack(result.get() << 1 | inexact, up - down - digits, flip_sign(x, y.top))


@guarded(_long_divide)
def corrected_divide(x: Term, y: Term) -> tuple[Term, Term]:
    size, dividend, least = abs(y), flip_sign(x, y.top), x.format.least_exact
    inverse = inverse_root(y * y)
    estimate = dividend * inverse
    result, sure = _bracket(estimate, fused(-estimate, size, dividend), inverse, 1.0)
    # If the square overflows, the estimate is 0. It must not be subnormal either.
    square_is_normal = size > 2.0 ** (2 - x.format.bias // 2)
    return result, sure & square_is_normal & (abs(x) > least) & (abs(estimate) > least)


@subroutine
def _long_sqrt(x: Term) -> Term:
    with when(is_special(x) | is_negative(x)):
        give(where(is_negative(x) & ~is_zero(x), nan, x))
    m, e = unpack(x)
    width, digits = m.type.bits, x.format.precision + 1
    # Digits come from the top of the word two at a time, so what is left of the exponent is even.
    room = width - x.format.precision
    shift = room - ((e - room) & 1)
    source, rest, root, count = (
        Cell(m << shift),
        Cell(m.like(0)),
        Cell(m.like(0)),
        Cell(e.like(digits)),
    )
    with while_positive(count) as left:
        brought, trial = rest.get() << 2 | source.get() >> (width - 2), root.get() << 2 | 1
        fits = brought >= trial
        rest.set(brought - where(fits, trial, 0))
        root.set(root.get() << 1 | fits.to(m.type))
        source.set(source.get() << 2)
        count.set(left - 1)
    exponent = (e - shift).signed_shift(1) + (width // 2 - digits - 1)
    return pack(root.get() << 1 | (rest.get() != 0).to(m.type), exponent, x)


def inverse_root(x: Term) -> Term:
    """1 / sqrt(x) to at least four fifths of the bits."""
    estimate = x.native("rsqrt")
    return refine_inverse_root(x, estimate) if x.type is F64 else estimate


@guarded(_long_sqrt)
def corrected_sqrt(x: Term) -> tuple[Term, Term]:
    inverse = inverse_root(x)
    estimate = x * inverse
    result, sure = _bracket(estimate, fused(-estimate, estimate, x), inverse, 0.5)
    return result, sure & (x > x.format.least_exact)


@subroutine
def _long_fmod(x: Term, y: Term) -> Term:
    with when(is_zero(y) | is_nan(y) | ~(abs(x) < inf)):
        give(x.like(nan))
    with when(magnitude(x) < magnitude(y)):
        give(x)
    (dividend, up), (divisor, down) = unpack(x), unpack(y)
    rest, gap = Cell(dividend - where(dividend >= divisor, divisor, 0)), Cell(up - down)
    with while_positive(gap) as left:
        step = left.min(divisor.type.bits - x.format.precision)
        rest.set((rest.get() << step) % divisor)
        gap.set(left - step)
    return pack(rest.get(), down, x)


@guarded(_long_fmod)
def fmod(x: Term, y: Term) -> tuple[Term, Term]:
    a, b = abs(x), abs(y)
    # Whatever integer the quotient came to, a residual smaller than the divisor is exact.
    inverse = inverse_root(b)
    rest = fused(-(a * inverse * inverse).apply("rint"), b, a)
    result = where(a < b, x, copysign(where(rest < 0, rest + b, rest), x))
    return result, (abs(rest) < b) & (b > x.format.least_exact)


@subroutine
def remainder(x: Term, y: Term) -> Term:
    b = abs(y)
    twice = fmod(abs(x), b + b)
    odd = twice >= b
    rest = where(odd, twice - b, twice)
    beyond = (rest > b - rest) | (rest == b - rest) & odd
    return flip_sign(where(beyond, rest - b, rest), x.top)
