"""The operations whose results are fixed to the bit: fma, extrema, integer powers."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

from nv_compiler.ir.nodes import Const
from nv_compiler.mathlib.division import divide, unit_unless_special
from nv_compiler.mathlib.encoding import (
    flip_sign,
    is_nan,
    is_negative,
    is_special,
    is_zero,
    pack,
    unpack,
)
from nv_compiler.mathlib.formula import Cell, Term, give, subroutine, when, where, while_positive
from nv_compiler.mathlib.precision import fuses


def fmin(x: Term, y: Term) -> Term:
    return x.native("nmin", y)


def fmax(x: Term, y: Term) -> Term:
    return x.native("nmax", y)


def minimum(x: Term, y: Term) -> Term:
    return where((x < y) | is_nan(x) | (x == y) & is_negative(x), x, y)


def maximum(x: Term, y: Term) -> Term:
    return where((x > y) | is_nan(x) | (x == y) & is_negative(y), x, y)


def fdim(x: Term, y: Term) -> Term:
    return where(x <= y, 0.0, x - y)


def powi(x: Term, n: Term) -> Term:
    """x**n by repeated squaring, with the roundings of LLVM's ``powi`` on a CPU."""
    if not isinstance(n.value, Const):
        return _looped_powi(x, n)
    power, result = n.value.signed, None
    for bit in range(abs(power).bit_length()):
        x = x * x if bit else x
        if abs(power) >> bit & 1:
            result = x if result is None else result * x
    if result is None:
        return x.like(1.0)
    return divide(x.like(1.0), result) if power < 0 else result


@subroutine
def _looped_powi(x: Term, n: Term) -> Term:
    size = where(n < 0, -n, n)
    result, square, count = Cell(where(size & 1 != 0, x, 1.0)), Cell(x), Cell(size >> 1)
    with while_positive(count) as left:
        square.set(square.get() * square.get())
        result.set(where(left & 1 != 0, result.get() * square.get(), result.get()))
        count.set(left >> 1)
    with when(n < 0):
        give(divide(x.like(1.0), result.get()))
    return result.get()


@dataclass(frozen=True)
class _Wide:
    """An integer of two words, in two's complement."""

    high: Term
    low: Term

    def __add__(self, other: _Wide) -> _Wide:
        low = self.low + other.low
        return _Wide(self.high + other.high + low.below(self.low).to(low.type), low)

    def negated_if(self, condition: Term) -> _Wide:
        high = ~self.high + (self.low == 0).to(self.low.type)
        return _Wide(where(condition, high, self.high), where(condition, -self.low, self.low))

    def shifted_right(self, count: Term) -> _Wide:
        """The lowest bit of the result is set if any bit that fell off was."""
        word, width = self.low.type, self.low.type.bits
        count = count.min(2 * width - 1)
        far, part = count >= width, count & (width - 1)
        high, low = where(far, 0, self.high), where(far, self.high, self.low)
        lost = where(far, self.low, 0) | low << 1 << (width - 1 - part)
        low = high << 1 << (width - 1 - part) | low >> part
        return _Wide(high >> part, low | (lost != 0).to(word))


def fma(x: Term, y: Term, z: Term) -> Term:
    return x.native("fma", y, z) if fuses(x) else _integer_fma(x, y, z)


@subroutine
def _integer_fma(x: Term, y: Term, z: Term) -> Term:
    with when(is_special(x) | is_special(y) | ~(abs(z) < inf)):
        product = unit_unless_special(x) * unit_unless_special(y)
        give(where(is_zero(product) & ~is_zero(z), z, product + z))
    (a, a_exponent), (b, b_exponent), (c, c_exponent) = unpack(x), unpack(y), unpack(z)
    width = a.type.bits
    # Both terms start two bits below the top of two words, which leaves room for carry and sign.
    room = width - x.format.precision - 1
    a, b, c = a << room, b << room, where(is_zero(z), 0, c << (room - 1))
    product_exponent = a_exponent + b_exponent - 2 * room
    addend_exponent = where(is_zero(z), product_exponent, c_exponent - (room - 1 + width))
    exponent = product_exponent.max(addend_exponent)
    first = _Wide(a.upper_product(b), a * b).shifted_right(exponent - product_exponent)
    second = _Wide(c, c.like(0)).shifted_right(exponent - addend_exponent)
    total = first + second.negated_if((x.top ^ y.top ^ z.top) < 0)
    size = total.negated_if(total.high < 0)
    excess = width - size.high.leading_zeros
    m = size.shifted_right(excess).low
    sign = flip_sign(x, y.top ^ (total.high >> (width - 32)).to(exponent.type))
    return where(m == 0, 0.0, pack(m, exponent + excess, sign))
