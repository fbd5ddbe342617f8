"""Float arithmetic by integers, for devices that lack float64 or a fused multiply-add.

Every result is correctly rounded, among subnormals too. Floats are only moved and taken apart here,
apart from the float32 estimates with which a quotient or a root starts. Drivers inline every call,
so the routines are kept short and mostly select where they could branch.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass

from nv_compiler.ir.types import F32, F64, I32, I64
from nv_compiler.mathlib.encoding import (
    copysign,
    exponent_field,
    flip_sign,
    is_negative,
    is_special,
    is_zero,
    magnitude,
    pack,
    rounded_bits,
    unpack,
)
from nv_compiler.mathlib.formats import DOUBLE, Format
from nv_compiler.mathlib.formula import Cell, Term, give, subroutine, when, where


def _is_nan(x: Term) -> Term:
    return magnitude(x) > x.format.infinity


def _is_unbounded(x: Term) -> Term:
    """Whether `x` is infinite or NaN."""
    return exponent_field(x) == x.format.infinite_exponent


def _unbounded(invalid: Term, format: Format) -> Term:
    """The bits of NaN if `invalid`, and else those of infinity."""
    return where(invalid, format.quiet_nan, format.infinity, format.word)


def _signed(bits: Term, sign: Term, format: Format) -> Term:
    """The float with this magnitude, and the highest bit of the word `sign`."""
    return flip_sign(bits.view(format.type), sign)


def _parts(x: Term) -> tuple[Term, Term]:
    """The significand and the exponent's field. A subnormal keeps its leading zeros."""
    field = exponent_field(x).max(1)
    return magnitude(x) - ((field - 1).to(x.format.word) << x.format.fraction_bits), field


def _by_magnitude(x: Term, y: Term) -> tuple[Term, Term]:
    """The larger, then the smaller. NaN is the largest."""
    swap = magnitude(x) < magnitude(y)
    return where(swap, y, x), where(swap, x, y)


def _guard_bits(format: Format) -> int:
    return format.word.bits - 1 - format.precision


def _rounded(m: Term, field: Term, format: Format) -> Term:
    """The bits nearest to `m`, whose second highest bit has the exponent's field `field` + 1.

    That bit is set unless `field` is 0. The lowest is set if anything was lost below it.
    """
    guard = _guard_bits(format)
    kept = (m + ((1 << guard - 1) - 1) + (m >> guard & 1)) >> guard
    bits = (field.min(format.infinite_exponent - 1).to(m.type) << format.fraction_bits) + kept
    return where(bits.above(format.infinity), format.infinity, bits)


@subroutine
def add(x: Term, y: Term) -> Term:
    format, width = x.format, x.format.word.bits
    large, small = _by_magnitude(x, y)
    (a, field), (b, lower_field) = _parts(large), _parts(small)
    a, b = (m << _guard_bits(format) - 1 for m in (a, b))
    gap = (field - lower_field).min(width - 1)
    aligned = b >> gap
    aligned |= (aligned << gap != b).to(b.type)
    total = a + where((x.top ^ y.top) < 0, -aligned, aligned)
    cancelled = total == 0
    shift = (total.leading_zeros - 1).min(field)
    finite = where(cancelled, 0, _rounded(total << shift, field - shift, format))
    bits = where(_is_unbounded(large), _unbounded(_is_nan(large) | cancelled, format), finite)
    return _signed(bits, where(cancelled, x.top & y.top, large.top), format)


def negate(x: Term) -> Term:
    return flip_sign(x, x.like(-1, I32))


@subroutine
def multiply(x: Term, y: Term) -> Term:
    format = x.format
    large, small = _by_magnitude(x, y)
    # If the larger is subnormal too, the product rounds to zero whatever its bits are.
    (a, field), (b, exponent) = _parts(large), unpack(small)
    a, b = (m << _guard_bits(format) + 1 for m in (a, b))
    upper = a.upper_product(b)
    carried = upper < 0
    m = where(carried, upper, upper << 1) | (a * b != 0).to(a.type)
    exponent += field + carried.to(I32) + (format.fraction_bits - format.bias)
    finite = where(is_zero(small), 0, rounded_bits(m, exponent, format))
    bits = where(_is_unbounded(large), _unbounded(_is_nan(large) | is_zero(small), format), finite)
    return _signed(bits, x.top ^ y.top, format)


@dataclass(frozen=True)
class _Wide:
    """An integer of two words, in two's complement."""

    high: Term
    low: Term

    def __add__(self, other: _Wide) -> _Wide:
        low = self.low + other.low
        return _Wide(self.high + other.high + low.below(self.low).to(low.type), low)

    def unless(self, condition: Term, other: _Wide) -> _Wide:
        return _Wide(where(condition, other.high, self.high), where(condition, other.low, self.low))

    def negated_if(self, condition: Term) -> _Wide:
        return self.unless(
            condition, _Wide(~self.high + (self.low == 0).to(self.low.type), -self.low)
        )

    def shifted_right(self, count: Term) -> _Wide:
        """The lowest bit of the result is set if any bit that fell off was."""
        word, width = self.low.type, self.low.type.bits
        count = count.min(2 * width - 1)
        far, part = count >= width, count & (width - 1)
        high, low = where(far, 0, self.high), where(far, self.high, self.low)
        lost = where(far, self.low, 0) | low << 1 << (width - 1 - part)
        low = high << 1 << (width - 1 - part) | low >> part
        return _Wide(high >> part, low | (lost != 0).to(word))

    def upper_word_after(self, count: Term) -> Term:
        """The high word after a short shift to the left, with a last bit for all below it."""
        word, width = self.low.type, self.low.type.bits
        sticky = (self.low << count != 0).to(word)
        return self.high << count | self.low >> 1 >> (width - 1 - count) | sticky


@subroutine
def multiply_add(x: Term, y: Term, z: Term) -> Term:
    format, guard = x.format, _guard_bits(x.format)
    product_sign, vanishes = x.top ^ y.top, is_zero(x) | is_zero(y)
    opposite, overwhelms = (product_sign ^ z.top) < 0, _is_unbounded(x) | _is_unbounded(y)
    with when(overwhelms | _is_unbounded(z)):
        undefined = overwhelms & (vanishes | _is_unbounded(z) & opposite)
        bits = _unbounded(_is_nan(x) | _is_nan(y) | _is_nan(z) | undefined, format)
        give(_signed(bits, where(overwhelms, product_sign, z.top), format))

    # Both terms start two bits below the top of two words, which leaves room for carry and sign.
    # A subnormal factor needs no shifting up: what the other term then loses is too small to tell.
    (a, a_field), (b, b_field), (c, addend_field) = _parts(x), _parts(y), _parts(z)
    a, b = a << guard, b << guard
    product, addend = _Wide(a.upper_product(b), a * b), _Wide(c << guard - 1, c.like(0))
    product_field = where(vanishes, 0, a_field + b_field + (1 - format.bias))
    swap, field = addend_field > product_field, addend_field.max(product_field)
    lesser = addend.unless(swap, product).shifted_right(field - addend_field.min(product_field))
    total = product.unless(swap, addend) + lesser.negated_if(opposite)
    reversed_ = total.high < 0
    size = total.negated_if(reversed_)
    high, low, room = Cell(size.high), Cell(size.low), Cell(field)
    with when((size.high == 0) & (field >= format.word.bits - 1)):
        high.set(size.low >> 1)
        low.set(size.low << format.word.bits - 1)
        room.set(field - (format.word.bits - 1))
    size, field = _Wide(high.get(), low.get()), room.get()
    shift = (size.high.leading_zeros - 1).min(field)
    m = size.upper_word_after(shift)
    sign = where(swap, z.top, product_sign) ^ where(reversed_, -1, 0, I32)
    bits = where(m == 0, 0, _rounded(m, field - shift, format))
    return _signed(bits, where(m == 0, product_sign & z.top, sign), format)


def _leading(x: Term, dropped: int) -> Term:
    """An integer without its lowest bits, which leaves at most 31, as a float32."""
    return x.signed_shift(dropped).to(I32).to(F32)


def _digit(estimate: Term) -> Term:
    return estimate.apply("rint").to(I32).apply("sext", type=I64)


def _settled(estimate: Term, rest: Term) -> Term:
    """An estimate that is off by less than 1, cut to the integer below and a bit for the rest."""
    return (estimate + rest.signed_shift(63)) << 1 | (rest != 0).to(I64)


@subroutine
def divide(x: Term, y: Term) -> Term:
    """Long division of float64, by digits that float32 estimates to within Vulkan's 2.5 ulp.

    Each digit is off by little more than 1, so the remainder stays small and may wrap on its way.
    """
    digit_bits, digits = 19, 3
    with when(is_special(x) | is_special(y)):
        both = is_zero(x) & is_zero(y) | _is_unbounded(x) & _is_unbounded(y)
        invalid = _is_nan(x) | _is_nan(y) | both
        large = invalid | _is_unbounded(x) | is_zero(y)
        give(_signed(where(large, _unbounded(invalid, DOUBLE), 0), x.top ^ y.top, DOUBLE))
    (rest, up), (divisor, down) = unpack(x), unpack(y)
    inverse = x.like(2.0**digit_bits, F32).native("div", _leading(divisor, 24))
    quotient = rest.like(0)
    for _ in range(digits):
        digit = _digit(_leading(rest, 24) * inverse)
        quotient, rest = (quotient << digit_bits) + digit, (rest << digit_bits) - digit * divisor
    exponent = up - down - (digit_bits * digits + 1)
    return pack(_settled(quotient, rest), exponent, flip_sign(x, y.top))


@subroutine
def sqrt(x: Term) -> Term:
    """The root of a float64: 20 bits from float32, then two of Newton's steps of 18 bits each."""
    with when(is_special(x) | is_negative(x)):
        invalid = _is_nan(x) | is_negative(x) & ~is_zero(x)
        give(where(invalid, float("nan"), x))
    m, exponent = unpack(x)
    m <<= exponent & 1
    leading = _leading(m, 24)
    inverse = leading.native("rsqrt")
    # These approach the roots of m * 2**22 and then of m * 2**58, whose squares wrap alike.
    root = _digit(leading * inverse * 2.0**5) << 18
    root += _digit(_leading((m << 22) - root * root, 32) * inverse * 2.0**8)
    root = (root << 18) + _digit(_leading((m << 22) - root * root, 10) * inverse * 2.0**4)
    return pack(_settled(root, (m << 58) - root * root), exponent.signed_shift(1) - 30, x)


def compare(x: Term, y: Term, predicate: str) -> Term:
    """One of LLVM's comparisons of floats."""
    unordered = _is_nan(x) | _is_nan(y)
    if predicate in ("ord", "uno"):
        return unordered if predicate == "uno" else ~unordered
    keys = (where(is_negative(v), -magnitude(v), magnitude(v)) for v in (x, y))
    holds = getattr(operator, predicate[1:])(*keys)
    return holds | unordered if predicate[0] == "u" else holds & ~unordered


def extreme(x: Term, y: Term, predicate: str) -> Term:
    """`y` if it compares so with `x`, or if `x` is NaN."""
    return where(_is_nan(x) | compare(y, x, predicate), y, x)


@subroutine
def whole(x: Term, *, op: str) -> Term:
    """One of the IR's four operations that round to a whole number."""
    format, size = x.format, magnitude(x)
    exponent = exponent_field(x) - format.bias
    places = exponent.max(0).min(format.fraction_bits)
    fraction = size.like((1 << format.fraction_bits) - 1) >> places
    if op == "rint":
        odd = (size & (fraction + 1) != 0) & (fraction != 0)
        step, to_one = (fraction >> 1) + odd.to(size.type), size > x.like(0.5).bits
    else:
        away = {"floor": x.top < 0, "ceil": x.top >= 0, "ftrunc": x.top != x.top}[op]
        step, to_one = where(away, fraction, 0), away & (size != 0)
    bits = where(exponent < 0, where(to_one, x.like(1.0).bits, 0), (size + step) & ~fraction)
    return copysign(bits.view(x.type), x)


@subroutine
def from_integer(n: Term, *, signed: bool) -> Term:
    """The float64 nearest to an integer of 32 or 64 bits."""
    negative = n < 0 if signed else n != n
    size, sign = where(negative, -n, n), where(negative, -1.0, 1.0, F64)
    if n.type is I64:
        return pack(size, n.like(0, I32), sign)
    zeros = size.leading_zeros
    bits = (size.to(I64) << (zeros + 21)) + ((DOUBLE.bias + 30 - zeros).to(I64) << 52)
    return copysign(where(size == 0, 0, bits).view(F64), sign)


@subroutine
def to_integer(x: Term) -> Term:
    """The 64 bits of a float64's whole part, if they can hold it."""
    exponent = exponent_field(x) - DOUBLE.bias
    size = where(exponent < 0, 0, (x.bits << 11 | DOUBLE.sign) >> ((63 - exponent) & 63))
    return where(is_negative(x), -size, size)
