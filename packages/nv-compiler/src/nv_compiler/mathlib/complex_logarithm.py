"""Logarithms and the inverse circular and hyperbolic functions, of complex numbers.

The inverse functions follow Kahan's "Branch cuts for complex elementary functions".
"""

from __future__ import annotations

from fractions import Fraction
from math import inf, pi

from nv_compiler.mathlib import logarithm, trigonometry
from nv_compiler.mathlib.coefficients import LN2, LN10
from nv_compiler.mathlib.complex_arithmetic import Complex, squared_modulus, unbounded_sqrt
from nv_compiler.mathlib.encoding import copysign, is_nan, is_zero
from nv_compiler.mathlib.formula import Term, subroutine, where
from nv_compiler.mathlib.precision import exact_product, exact_sum
from nv_compiler.mathlib.unbounded import Unbounded, is_infinite

atan2 = subroutine(trigonometry.atan2)
#: From this exponent on, 1 vanishes beside a number.
_LARGE = 64


def _log(x: Unbounded) -> Term:
    f, e = logarithm.reduce(x.mantissa)
    result = where(x.is_infinite, inf, logarithm.rebased(f, e + x.exponent, None))
    return where(x.mantissa > 0, result, where(is_zero(x.mantissa), -inf, x.mantissa))


def _angle(y: Unbounded, x: Unbounded) -> Term:
    # The larger is left well above 1, or the smaller could underflow though their ratio does not.
    shift = 16 - y.exponent.max(x.exponent)
    return atan2(y.shifted(shift).rounded(), x.shifted(shift).rounded())


@subroutine
def _squares_plus(x: Term, y: Term, offset: Term) -> Term:
    """x**2 + y**2 + offset, to its last bit however much cancels."""
    first, second = exact_product(x, x), exact_product(y, y)
    terms = [first.low, second.low, first.high, offset, second.high]
    # Each sweep gathers the sum in the last term, and leaves its errors in the others.
    for i in [*range(1, len(terms))] * 2:
        total = exact_sum(terms[i], terms[i - 1])
        terms[i], terms[i - 1] = total.high, total.low
    return sum(terms[1:], terms[0])


def _log_modulus(x: Term, y: Term, excess: Term) -> Term:
    """`excess` is the squared modulus less 1, which need only be right where it is small."""
    size = where(abs(excess) < 0.5, logarithm.log1p(excess), _log(squared_modulus(x, y)))
    return where(is_infinite(x) | is_infinite(y), inf, size * 0.5)


def log(x: Term, y: Term) -> Complex:
    return _log_modulus(x, y, _squares_plus(x, y, x.like(-1.0))), atan2(y, x)


def log1p(x: Term, y: Term) -> Complex:
    return _log_modulus(x + 1.0, y, _squares_plus(x, y, x + x)), atan2(y, x + 1.0)


def _rebased(x: Term, y: Term, base: Fraction) -> Complex:
    real, imag = log(x, y)
    return real * float(1 / base), imag * float(1 / base)


def log2(x: Term, y: Term) -> Complex:
    return _rebased(x, y, LN2)


def log10(x: Term, y: Term) -> Complex:
    return _rebased(x, y, LN10)


def _arcsine_parts(x: Term, y: Term) -> tuple[Term, Term, Term]:
    """The real parts of asin and of acos, and the imaginary part of asin."""
    (a, b), (c, d) = unbounded_sqrt(1.0 - x, -y), unbounded_sqrt(1.0 + x, y)
    # b and d have opposite signs, so neither difference cancels.
    sine, height = _angle(Unbounded.of(x), a * c - b * d), abs(a * d - b * c)
    large = height.exponent > _LARGE
    area = where(large, _log(height.shifted(1)), logarithm.asinh(height.rounded()))
    area = where(is_infinite(x) | is_infinite(y), inf, area)
    cosine = where(is_zero(x), pi / 2, _angle(a, c) * 2.0)
    return where(is_zero(x), x, sine), cosine, copysign(area, y)


def asin(x: Term, y: Term) -> Complex:
    sine, _, area = _arcsine_parts(x, y)
    return sine, area


def acos(x: Term, y: Term) -> Complex:
    _, cosine, area = _arcsine_parts(x, y)
    return cosine, -area


def asinh(x: Term, y: Term) -> Complex:
    return asin(y, x)[::-1]


def acosh(x: Term, y: Term) -> Complex:
    _, cosine, area = _arcsine_parts(x, y)
    return abs(area), copysign(cosine, y)


def atanh(x: Term, y: Term) -> Complex:
    ratio = Unbounded.of(abs(x)).shifted(2) / squared_modulus(1.0 - abs(x), y)
    large = (ratio.exponent > _LARGE) & ~is_nan(ratio.mantissa)
    size = where(large, _log(ratio), logarithm.log1p(ratio.rounded())) * 0.25
    size = where(is_zero(x) | is_infinite(x) | is_infinite(y), 0.0, size)

    square, excess = squared_modulus(x, y), _squares_plus(x, y, x.like(-1.0))
    run = Unbounded.of(where(excess == 0, 0.0, -excess))
    run = Unbounded.where(square.exponent > _LARGE, -square, run)
    turn = where(is_infinite(y), pi / 2, _angle(Unbounded.of(y).shifted(1), run) * 0.5)
    return copysign(size, x), copysign(turn, y)


def atan(x: Term, y: Term) -> Complex:
    return atanh(y, x)[::-1]
