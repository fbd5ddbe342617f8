"""The circular functions and their inverses."""

from __future__ import annotations

from fractions import Fraction
from math import inf, nan

from nv_compiler.ir.types import BOOL, I32
from nv_compiler.mathlib import coefficients
from nv_compiler.mathlib.coefficients import PI
from nv_compiler.mathlib.division import divide
from nv_compiler.mathlib.encoding import (
    capped_magnitude,
    copysign,
    exponent_field,
    flip_sign,
    is_nan,
    is_negative,
    is_zero,
)
from nv_compiler.mathlib.exponential import or_itself_if_negligible
from nv_compiler.mathlib.formula import Term, give, guarded, lookup, subroutine, when, where
from nv_compiler.mathlib.power import normalised_together
from nv_compiler.mathlib.precision import (
    Pair,
    exact_product,
    fused,
    mad,
    nearest_integer,
    ordered_sum,
    polynomial,
    reciprocal,
)


def _is_near(x: Term) -> Term:
    """Whether three floats hold enough of pi to reduce `x`."""
    return abs(x) < x.by_width(2.0**17, 2.0**40)


def _reduce(x: Term) -> tuple[Term, Term]:
    """r and n with x = r + n * pi / 2. Only the lowest bits of n are right."""
    n, word = nearest_integer(x, float(2 / PI))
    for piece in x.format.pieces(PI / 2, 3):
        x = fused(n, -piece, x)
    return x, word


def _reduce_to_pair(a: Term) -> tuple[Pair, Term]:
    n, word = nearest_integer(a, float(2 / PI))
    first, second, third = a.format.pieces(PI / 2, 3)
    middle = exact_product(n, -second)
    return Pair(middle.high, mad(n, -third, middle.low)) + fused(n, -first, a), word


def reduce_far(x: Term, factor: Fraction = Fraction(1)) -> tuple[Pair, Term]:
    """Payne and Hanek's reduction of |x| * factor.

    It is the integer mantissa times a window on the bits of factor * 2/pi. The bits before the
    window give whole turns, and those after it are too small to count.
    """
    format = x.format
    implicit = 1 << format.fraction_bits
    m = x.bits & (implicit - 1) | implicit
    e = exponent_field(x) - (format.bias + format.fraction_bits)
    word, width = m.type, m.type.bits
    # With a word of zeros in front, the table serves negative exponents too.
    count = (format.bias + 1) // width + 5
    digits = int(factor * 2 / PI * 2 ** (width * (count - 1)))
    table = [digits >> (width * i) & word.mask for i in reversed(range(count))]
    start = e + (width - 2)
    index, shift = start // width, start & (width - 1)
    words = [lookup(table, index + i, word) for i in range(4)]
    a, b, c = (words[i] << shift | words[i + 1] >> 1 >> (width - 1 - shift) for i in range(3))
    low = m * b + m.upper_product(c)
    high = m * a + m.upper_product(b) + low.below(m * b).to(word)
    # The top two bits count quarter turns. The rest, read as signed, is the way to the nearest.
    quadrant = ((high + (1 << (width - 3))) >> (width - 2)).to(I32)
    high, low = high << 2 | low >> (width - 2), low << 2 | (m * c) >> (width - 2)
    half = width // 2
    parts = high.signed_shift(half), high & (2**half - 1), low >> half, low & (2**half - 1)
    first, *rest = (part.to(x.type) * 2.0 ** (-half * (i + 1)) for i, part in enumerate(parts))
    turns = Pair.of(first)
    for part in rest:
        turns += part
    return turns * Pair.constant(PI / 2, x), quadrant


def _sine_in_quadrant(r: Term, n: Term) -> Term:
    """sin(r + n * pi / 2), as lead * (1 + r**2 * series), where the lead is ±r or ±1."""
    even, square = n & 1 == 0, r * r
    series = where(even, polynomial(square, coefficients.SIN), polynomial(square, coefficients.COS))
    # Adding n << 30 flips the sign in the third and fourth quadrants. What it adds to the exponent
    # in the odd ones is taken off beforehand.
    lead = where(even, r, r.like(0.0).with_top(n.like(r.top_of(1.0) - (1 << 30))))
    lead = lead.with_top(lead.top + (n << 30))
    return mad(lead * square, series, lead)


def _tangent_in_quadrant(r: Pair, n: Term) -> Term:
    square = exact_product(r.high, r.high)
    s = square.high
    sine = ordered_sum(r.high, mad(polynomial(s, coefficients.SIN), s * r.high, r.low))
    head = ordered_sum(s.like(1.0), s * -0.5)
    small = mad(-r.low, r.high, mad(square.low, -0.5, head.low))
    cosine = ordered_sum(head.high, mad(polynomial(s, coefficients.COS, start=1), s * s, small))
    even = n & 1 == 0
    size = Pair(abs(sine.high), flip_sign(sine.low, r.high.top))
    ratio = Pair.where(even, size, cosine) / Pair.where(even, cosine, size)
    return flip_sign(ratio.rounded(), r.high.top ^ n << 31)


def _leave_unless_finite(x: Term) -> None:
    with when(~(abs(x) < inf)):
        give(x.like(nan))


@subroutine
def _far_sine(x: Term, quarter_turns: Term) -> Term:
    """sin(|x| + quarter_turns * pi / 2)"""
    _leave_unless_finite(x)
    r, n = reduce_far(x)
    return _sine_in_quadrant(r.rounded(), n + quarter_turns)


@subroutine
def _unusual_sin(x: Term) -> Term:
    with when(abs(x) < 1.0):
        give(x)
    return _far_sine(x, x.top >> 30 & 2)


@guarded(_unusual_sin)
def sin(x: Term) -> tuple[Term, Term]:
    # The multiply-adds would lose the sign of -0, and on some devices a subnormal.
    return _sine_in_quadrant(*_reduce(x)), _is_near(x) & (abs(x) > x.format.least_exact)


@guarded(lambda x: _far_sine(x, x.like(1, I32)))
def cos(x: Term) -> tuple[Term, Term]:
    r, n = _reduce(x)
    return _sine_in_quadrant(r, n + 1), _is_near(x)


@subroutine
def _far_tan(x: Term) -> Term:
    _leave_unless_finite(x)
    return flip_sign(_tangent_in_quadrant(*reduce_far(x)), x.top)


@guarded(_far_tan)
def tan(x: Term) -> tuple[Term, Term]:
    return or_itself_if_negligible(x, _tangent_in_quadrant(*_reduce_to_pair(x))), _is_near(x)


def _from_axis(quarter_turns: Term, factor: Term, head: Term, tail: Term) -> Term:
    """quarter_turns * pi / 2 + factor * (head + tail), where both products are exact."""
    first, second = head.format.pieces(PI / 2, 2)
    total = ordered_sum(quarter_turns * first, factor * head)
    return total.high + mad(factor, tail, mad(quarter_turns, second, total.low))


def _arcsine_parts(x: Term) -> tuple[Term, Term, Term]:
    """Whether |x| <= 1/2; and in two parts asin(|x|) if so, or else acos(|x|) / 2."""
    a = abs(x)
    near = a <= 0.5
    square = where(near, a * a, mad(a, -0.5, 0.5))
    r = Pair.where(near, Pair.of(a), Pair.of(square).sqrt())
    return near, r.high, mad(polynomial(square, coefficients.ASIN), square * r.high, r.low)


@subroutine
def asin(x: Term) -> Term:
    near, head, tail = _arcsine_parts(x)
    size = where(near, head + tail, _from_axis(x.like(1.0), x.like(-2.0), head, tail))
    return where(abs(x) > 1.0, nan, or_itself_if_negligible(x, copysign(size, x)))


@subroutine
def acos(x: Term) -> Term:
    near, head, tail = _arcsine_parts(x)
    quarter_turns = where(near, 1.0, where(x < 0, 2.0, 0.0, x.type))
    factor = flip_sign(where(near, -1.0, 2.0, x.type), x.top)
    return where(abs(x) <= 1.0, _from_axis(quarter_turns, factor, head, tail), nan)


def _angle(rise: Term, run: Term, leftward: Term) -> Term:
    """The angle in [0, pi] of a point with moderate coordinates of these magnitudes."""
    steep = rise > run
    small, large = where(steep, run, rise), where(steep, rise, run)
    inverse = reciprocal(large)
    t = small * inverse
    square = t * t
    # The slope of atan, 1 / (1 + t**2), need only be roughly right for the quotient's error.
    error = fused(-t, large, small) * inverse * mad(mad(square, 0.32, -0.82), square, 1.0)
    tail = mad(polynomial(square, coefficients.ATAN), square * t, error)
    quarter_turns = where(steep, 1.0, where(leftward, 2.0, 0.0, t.type))
    return _from_axis(quarter_turns, where(steep ^ leftward, -1.0, 1.0, t.type), t, tail)


@subroutine
def atan(x: Term) -> Term:
    size = _angle(capped_magnitude(x, 2.0**60), x.like(1.0), x.like(0, BOOL))
    return or_itself_if_negligible(x, copysign(size, x))


@subroutine
def _extreme_atan2(y: Term, x: Term) -> Term:
    endless = (abs(x) == inf) | (abs(y) == inf)
    rise, run = (where(endless, where(abs(v) == inf, 1.0, 0.0, v.type), v) for v in (y, x))
    run = where(is_zero(rise), 1.0, run)
    a, b, _ = normalised_together(rise, run)
    size = _angle(abs(a), abs(b), is_negative(x))
    shallow = (abs(a) < x.format.negligible) & ~is_negative(x)
    return where(is_nan(x) | is_nan(y), x + y, copysign(where(shallow, divide(rise, run), size), y))


@guarded(_extreme_atan2)
def atan2(y: Term, x: Term) -> tuple[Term, Term]:
    rise, run = abs(y), abs(x)
    extent = rise + run
    moderate = (extent > 2.0**-30) & (extent < 2.0**40) & ((rise > 2.0**-60) | is_zero(y))
    return copysign(_angle(rise, run, is_negative(x)), y), moderate
