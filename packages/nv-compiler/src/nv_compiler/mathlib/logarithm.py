"""Logarithms and the inverse hyperbolic functions.

With x = (1 + f) * 2**e and 1 + f within a factor sqrt(2) of 1, log(1 + f) is an odd series in
u = 2f / (2 + f): u + u**3 / 12 + u**5 / 80 + ...
"""

from __future__ import annotations

from fractions import Fraction
from math import inf, nan, sqrt

from nv_compiler.ir.types import I32
from nv_compiler.mathlib import coefficients
from nv_compiler.mathlib.coefficients import LN2, LN10
from nv_compiler.mathlib.encoding import (
    copysign,
    frexp,
    is_negative,
    is_positive_normal,
    is_special,
    is_zero,
    power_of_two,
)
from nv_compiler.mathlib.exponential import ln2_pieces, or_itself_if_negligible
from nv_compiler.mathlib.formula import Guarded, Term, guarded, subroutine, where
from nv_compiler.mathlib.precision import (
    Pair,
    exact_product,
    exact_sum,
    fused,
    mad,
    ordered_sum,
    polynomial,
    reciprocal,
)


def reduce(x: Term) -> tuple[Term, Term]:
    """f and e for a positive, normal x."""
    shift = x.format.top_fraction_bits
    e = (x.top - x.top_of(sqrt(0.5))).signed_shift(shift)
    return x.with_top(x.top - (e << shift)) - 1.0, e


def reduce_any(x: Term) -> tuple[Term, Term]:
    """f and e for |x|, which may be subnormal."""
    m, e = frexp(x)
    f, more = reduce(m)
    return f, e + more


def _series_argument(f: Term) -> Pair:
    inverse = reciprocal(mad(f, 0.5, 1.0))
    u = f * inverse
    return Pair(u, fused(u * -0.5, f, f - u) * inverse)


def _add_octaves(head: Term, tail: Term, e: Term) -> Pair:
    """head + tail + e * log(2). The low part may be a hundredth of the high one."""
    first, second = ln2_pieces(head)
    n = e.to(head.type)
    high = mad(n, first, head)
    return Pair(high, mad(n, second, tail) + (mad(n, first, -high) + head))


def _log(f: Term, e: Term) -> Pair:
    """The logarithm within a tenth of an ulp, as from `_add_octaves`."""
    u = _series_argument(f)
    square = u.high * u.high
    return _add_octaves(
        u.high, mad(square * u.high, polynomial(square, coefficients.LOG), u.low), e
    )


def sharp_log(f: Term, e: Term) -> Pair:
    """The logarithm with 11 bits to spare, which is what it loses when it is exponentiated."""
    u = _series_argument(f)
    square = exact_product(u.high, u.high)
    twelfth = Pair.constant(Fraction(1, 12), f)
    higher = mad(polynomial(square.high, coefficients.SHARP_LOG), square.high, twelfth.low)
    odd = square * u.high * ordered_sum(twelfth.high, higher)
    head = ordered_sum(u.high, odd.high)
    slope = mad(mad(square.high, 1 / 16, 1 / 4), square.high, 1.0)
    total = _add_octaves(head.high, mad(u.low, slope, odd.low) + head.low, e)
    return ordered_sum(total.high, total.low)


def log_of_pair(x: Pair, sharp: bool = False) -> Pair:
    """The logarithm of a positive, normal pair."""
    f, e = reduce(x.high)
    exact = ordered_sum(f, x.low * power_of_two(-e, f.format))
    result = (sharp_log if sharp else _log)(exact.high, e)
    return ordered_sum(result.high, mad(exact.low, reciprocal(f + 1.0, rough=True), result.low))


def rebased(f: Term, e: Term, base: Fraction | None) -> Term:
    result = _log(f, e)
    if base is not None:
        result = ordered_sum(result.high, result.low) * Pair.constant(1 / base, f)
    return result.rounded()


@subroutine
def _unusual_log(x: Term, *, base: Fraction | None) -> Term:
    special = where(is_zero(x), -inf, where(is_negative(x), nan, x))
    return where(is_special(x) | is_negative(x), special, rebased(*reduce_any(x), base))


def _logarithm(base: Fraction | None) -> Guarded:
    """`base` is the natural logarithm of the base, or None for e."""

    @guarded(_unusual_log, base=base)
    def common(x: Term) -> tuple[Term, Term]:
        return rebased(*reduce(x), base), is_positive_normal(x)

    return common


log, log2, log10 = _logarithm(None), _logarithm(LN2), _logarithm(LN10)


@subroutine
def log1p(x: Term) -> Term:
    result = where(
        x > -1.0, log_of_pair(exact_sum(x, 1.0)).high, where(x == -1.0, -inf, nan, x.type)
    )
    return where((abs(x) >= x.format.negligible**2) & (x < inf), result, x)


@subroutine
def _area(a: Term, offset: Term) -> Term:
    """log(a + sqrt(a**2 + offset)), for an offset of ±1."""
    huge = a > 1 / a.format.negligible
    total = Pair.where(huge, Pair.of(a), (exact_product(a, a) + offset).sqrt() + a)
    result = log_of_pair(total)
    return where(a < inf, _add_octaves(result.high, result.low, huge.to(I32)).rounded(), a)


def asinh(x: Term) -> Term:
    return or_itself_if_negligible(x, copysign(_area(abs(x), x.like(1.0)), x))


def acosh(x: Term) -> Term:
    return where(x >= 1.0, _area(x, x.like(-1.0)), nan)


@subroutine
def atanh(x: Term) -> Term:
    a, one = abs(x), x.like(1.0)
    ratio = ordered_sum(one, a) / ordered_sum(one, -a)
    size = log_of_pair(ordered_sum(ratio.high, ratio.low)).high * 0.5
    size = where(a < 1.0, size, where(a == 1.0, inf, nan, x.type))
    return or_itself_if_negligible(x, copysign(size, x))
