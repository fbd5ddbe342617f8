"""Taking floats apart and putting them together.

All of it is integer arithmetic, so subnormals survive on devices whose float arithmetic flushes
them to zero.
"""

from __future__ import annotations

from nv_compiler.ir.types import I32
from nv_compiler.mathlib.formats import Format
from nv_compiler.mathlib.formula import Operand, Term, guarded, subroutine, where

SIGN = 1 << 31


def magnitude(x: Term) -> Term:
    """The bits of |x|, which are ordered as the numbers are."""
    return x.bits & (x.format.sign - 1)


def is_zero(x: Term) -> Term:
    return magnitude(x) == 0


def is_nan(x: Term) -> Term:
    return x != x


def is_negative(x: Term) -> Term:
    """Whether the sign bit is set, as it is in -0."""
    return x.top < 0


def is_special(x: Term) -> Term:
    """Whether `x` is zero, infinite or NaN."""
    return (magnitude(x) - 1).above(x.format.infinity - 2)


def is_positive_normal(x: Term) -> Term:
    least = 1 << x.format.top_fraction_bits
    return (x.top - least).below(x.top_of(float("inf")) - least)


def copysign(x: Term, sign: Term) -> Term:
    return x.with_top(x.top & ~SIGN | sign.top & SIGN)


def flip_sign(x: Term, word: Term) -> Term:
    """Negate `x` if the highest bit of `word` is set."""
    return x.with_top(x.top ^ word & SIGN)


def capped_magnitude(x: Term, limit: float) -> Term:
    """|x|, or about `limit` if that is less or `x` is NaN."""
    return x.with_top((x.top & ~SIGN).min(x.top_of(limit)))


def exponent_field(x: Term) -> Term:
    return x.top >> x.format.top_fraction_bits & x.format.infinite_exponent


def scale(x: Term, n: Operand) -> Term:
    """x * 2**n, where both that and `x` are normal. Only the lowest bits of `n` count."""
    return x.with_top(x.top + (x.like(n, I32) << x.format.top_fraction_bits))


def power_of_two(n: Term, format: Format) -> Term:
    """2**n, or 0 if that is subnormal. It must not overflow."""
    top = (n + format.bias).max(0) << format.top_fraction_bits
    return n.like(0.0, format.type).with_top(top)


def unpack(x: Term) -> tuple[Term, Term]:
    """Integers m and e with |x| = m * 2**e, where m has all the format's bits. Not for specials."""
    format, bits = x.format, magnitude(x)
    shift = (bits.leading_zeros - (format.word.bits - format.precision)).max(0)
    implicit = 1 << format.fraction_bits
    exponent = exponent_field(x).max(1) - shift - (format.bias + format.fraction_bits)
    return bits << shift & (implicit - 1) | implicit, exponent


def rounded_bits(m: Term, exponent: Term, format: Format) -> Term:
    """The bits of the number nearest to `m`, whose highest bit is set and stands for 2**exponent.

    The lowest bit of `m` must be set if anything that was lost below it was not zero.
    """
    width = m.type.bits
    field = exponent + format.bias
    normal_field = field.max(1)
    excess = normal_field - field + (width - format.precision)
    dropped = excess.min(width)
    kept, rest = m >> 1 >> (dropped - 1), m << (width - dropped)
    up = (rest | kept & 1).above(1 << (width - 1))
    # The implicit bit, and any carry of the rounding, add to the exponent.
    bits = ((normal_field - 1).to(m.type) << format.fraction_bits) + kept + up.to(m.type)
    return where(field >= format.infinite_exponent, format.infinity, where(excess > width, 0, bits))


@subroutine
def pack(m: Term, e: Term, sign: Term) -> Term:
    """The float nearest to m * 2**e, with the type and sign of `sign`."""
    zeros = (m | 1).leading_zeros
    bits = rounded_bits(m << zeros, e - zeros + (m.type.bits - 1), sign.format)
    return copysign(where(m == 0, 0, bits).view(sign.type), sign)


def scale_far(x: Term, n: Term) -> Term:
    """x * 2**n for a positive, normal x. The result may be subnormal, zero or infinite."""
    format = x.format
    m = x.bits << (format.word.bits - format.precision) | format.sign
    return rounded_bits(m, exponent_field(x) - format.bias + n, format).view(x.type)


def frexp(x: Term) -> tuple[Term, Term]:
    """A float m in [0.5, 1) and an integer e with |x| = m * 2**e. Not for specials."""
    format = x.format
    m, e = unpack(x)
    return (m + ((format.bias - 2) << format.fraction_bits)).view(x.type), e + format.precision


@subroutine
def frexp_mantissa(x: Term) -> Term:
    return where(is_special(x), x, copysign(frexp(x)[0], x))


@subroutine
def frexp_exponent(x: Term) -> Term:
    return where(is_special(x), 0, frexp(x)[1])


@subroutine
def logb(x: Term) -> Term:
    special = where(is_zero(x), float("-inf"), abs(x))
    return where(is_special(x), special, (frexp(x)[1] - 1).to(x.type))


@subroutine
def full_ldexp(x: Term, n: Term) -> Term:
    m, e = unpack(x)
    reach = 4 * x.format.bias
    return where(is_special(x), x, pack(m, e + n.max(-reach).min(reach), x))


@guarded(full_ldexp)
def ldexp(x: Term, n: Term) -> tuple[Term, Term]:
    field, fields = exponent_field(x) - 1, x.format.infinite_exponent - 1
    return scale(x, n), field.below(fields) & (field + n).below(fields)


@subroutine
def nextafter(x: Term, toward: Term) -> Term:
    here, there = (where(is_negative(v), -magnitude(v), magnitude(v)) for v in (x, toward))
    outward = (here < there) ^ is_negative(x)
    stepped = (x.bits + where(outward, 1, -1, x.format.word)).view(x.type)
    least = copysign(x.like(1, x.format.word).view(x.type), toward)
    result = where(here == there, toward, where(here == 0, least, stepped))
    return where(is_nan(x) | is_nan(toward), x + toward, result)
