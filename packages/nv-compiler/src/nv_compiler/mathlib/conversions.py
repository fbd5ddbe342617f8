"""Conversions for devices that lack one of the two types. Each rounds once, to nearest even."""

from __future__ import annotations

from nv_compiler.ir.types import F32, F64, I32, Type
from nv_compiler.mathlib.encoding import SIGN, magnitude, rounded_bits
from nv_compiler.mathlib.formats import DOUBLE, HALF, SINGLE, Format
from nv_compiler.mathlib.formula import Term, guarded, subroutine, where


def _shorten(top: Term, fraction: Term, source: Format, target: Format) -> Term:
    """The bits in `target` of a float whose fraction fills the lower 31 bits of `fraction`."""
    field = top >> source.top_fraction_bits & source.infinite_exponent
    # A subnormal is taken for a normal number here, and rounds to zero just the same.
    bits = rounded_bits(fraction | SIGN, field - source.bias, target)
    nan = (field == source.infinite_exponent) & (fraction << 1 != 0)
    return where(nan, target.quiet_nan, bits) | top >> (32 - target.type.bits) & target.sign


def _shorten_double(low: Term, high: Term, target: Format) -> Term:
    return _shorten(high, high << 11 | low >> 21 | (low << 11 != 0).to(I32), DOUBLE, target)


@subroutine
def float_to_half(x: Term) -> Term:
    return _shorten(x.bits, x.bits << 8, SINGLE, HALF)


@subroutine
def double_to_half(x: Term) -> Term:
    return _shorten_double(x.bottom, x.top, HALF)


@subroutine
def double_bits_to_float(low: Term, high: Term) -> Term:
    return _shorten_double(low, high, SINGLE).view(F32)


@guarded(double_bits_to_float)
def common_double_to_float(low: Term, high: Term) -> tuple[Term, Term]:
    """Where the result is normal, that is a shift. The rounding may carry into infinity."""
    rebased = (high & ~SIGN) - ((DOUBLE.bias - SINGLE.bias) << 20)
    kept = rebased << 3 | low >> 29
    bits = kept + (low << 3 | kept & 1).above(SIGN).to(I32)
    is_normal = (rebased - (1 << 20)).below((SINGLE.infinite_exponent - 1) << 20)
    return (bits | high & SIGN).view(F32), is_normal


def half_to_float(bits: Term) -> Term:
    size = bits & (HALF.sign - 1)
    moved = size << (SINGLE.precision - HALF.precision)
    normal = moved + ((SINGLE.bias - HALF.bias) << SINGLE.fraction_bits)
    subnormal = (size.to(F32) * 2.0**-24).bits
    finite = where(size < 1 << HALF.fraction_bits, subnormal, normal)
    result = where(size >= HALF.infinity, moved | SINGLE.infinity, finite)
    return (result | bits << 16 & SIGN).view(F32)


def _widened(x: Term) -> tuple[Term, Term]:
    """The low and the high word of the float64 that equals `x`."""
    size = magnitude(x)
    # A subnormal moves up until its first bit is the lowest of the exponent.
    shift = (size.leading_zeros - 8).max(0)
    m, rebias = size << shift, DOUBLE.bias - SINGLE.bias
    raised = where(size >= SINGLE.infinity, 2 * rebias, where(size == 0, 0, rebias - shift))
    quiet = where(size > SINGLE.infinity, DOUBLE.quiet_nan >> 32, 0, I32)
    return m << 29, (m >> 3) + (raised << 20) | quiet | x.bits & SIGN


def float_to_double(x: Term) -> Term:
    low, high = _widened(x)
    return low.apply("join", high, type=F64)


def float_to_double_low(x: Term) -> Term:
    return _widened(x)[0]


def float_to_double_high(x: Term) -> Term:
    return _widened(x)[1]


@subroutine
def words_to_float(low: Term, high: Term, *, type: Type) -> Term:
    """The float nearest to an unsigned 64-bit integer."""
    if type is F64:
        return high.apply("uitofp", type=F64) * 2.0**32 + low.apply("uitofp", type=F64)
    short = high == 0
    first, second = where(short, low, high), where(short, 0, low)
    zeros = (first | 1).leading_zeros
    m = first << zeros | second >> 1 >> (31 - zeros) | (second << zeros != 0).to(I32)
    bits = rounded_bits(m, where(short, 31, 63, I32) - zeros, SINGLE)
    return where(first == 0, 0, bits).view(F32)
