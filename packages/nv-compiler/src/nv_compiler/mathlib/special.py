"""The error function and the gamma function."""

from __future__ import annotations

from fractions import Fraction
from math import inf, nan

from nv_compiler.mathlib import coefficients
from nv_compiler.mathlib.coefficients import EULER, LN_SQRT_2PI, SQRT_PI
from nv_compiler.mathlib.division import divide
from nv_compiler.mathlib.encoding import (
    capped_magnitude,
    copysign,
    is_nan,
    is_negative,
    scale,
    scale_far,
)
from nv_compiler.mathlib.exponential import exp_factors, full_exp
from nv_compiler.mathlib.formula import Cell, Term, give, guarded, subroutine, when, where
from nv_compiler.mathlib.logarithm import log, log_of_pair
from nv_compiler.mathlib.power import is_integer
from nv_compiler.mathlib.precision import (
    Pair,
    exact_product,
    exact_sum,
    fused,
    ordered_sum,
    polynomial,
    quotient,
    reciprocal,
    whole,
)

#: From here up, Stirling's series gives the logarithm of gamma.
_STIRLING = 8


def _erfc_parts(a: Term) -> tuple[Term, Term]:
    """erfc(a) for a >= 0, as m * 2**n.

    It is exp(-a**2) / (a * sqrt(pi) + p(a) / q(a)). The ratio matters less as `a` grows, and so
    do the rounding errors of its polynomials.
    """
    square = exact_product(a, -a)
    r, slope, word = exp_factors(square.high, square.low)
    p, q = polynomial(a, coefficients.ERFC_ABOVE), polynomial(a, coefficients.ERFC_BELOW)
    return quotient(fused(r * slope, q, q), fused(a * float(SQRT_PI), q, p)), word


@subroutine
def _vanishing_erfc(x: Term) -> Term:
    with when(~(x < x.by_width(10.1, 27.3))):
        give(where(is_nan(x), x, 0.0))
    m, word = _erfc_parts(x)
    return scale_far(m, whole(word))


@guarded(_vanishing_erfc)
def erfc(x: Term) -> tuple[Term, Term]:
    normal = x.by_width(9.0, 26.0)
    tail = scale(*_erfc_parts(capped_magnitude(x, normal)))
    return where(is_negative(x), 2.0 - tail, tail), x < normal


@subroutine
def erf(x: Term) -> Term:
    a = capped_magnitude(x, 6.0)
    near = fused(polynomial(a * a, coefficients.ERF), a, a)
    # A plain product keeps subnormals on more devices.
    near = where(a < x.format.least_exact, a * float(2 / SQRT_PI), near)
    return where(is_nan(x), x, copysign(where(a < 1.0, near, 1.0 - scale(*_erfc_parts(a))), x))


def _log_gamma_near_two(z: Term) -> Pair:
    """log(gamma(2 + z)), for |z| <= 1/2."""
    return (Pair.constant(1 - EULER, z) + polynomial(z, coefficients.LGAMMA) * z) * z


def _log_gamma_of_positive(a: Term) -> Pair:
    # Small arguments step to the neighbourhood of 2, and gather a product on the way.
    n = a.apply("rint")
    product = Pair.where(n == 0, exact_sum(a, 1.0) * a, Pair.of(where(n == 1, a, 1.0)))
    for step in range(1, _STIRLING - 1):
        product *= where(n >= step + 2, a - step, 1.0)
    large = a >= _STIRLING
    logarithm = log_of_pair(Pair.where(large, Pair.of(a), product), sharp=True)
    stepped = _log_gamma_near_two(a - n) + logarithm.scaled(where(n < 2, -1.0, 1.0, a.type))
    inverse = reciprocal(a)
    series = polynomial(inverse * inverse, coefficients.STIRLING) * inverse
    constant = Pair.constant(LN_SQRT_2PI - Fraction(1, 2), a)
    stirling = (logarithm - 1.0) * exact_sum(a, -0.5) + (constant + series)
    return Pair.where(large, stirling, stepped)


def _log_gamma(x: Term) -> Pair:
    """log|gamma(x)|, for x that is not tiny, huge or a pole."""
    a = abs(x)
    positive = _log_gamma_of_positive(a)
    high, low = Cell(positive.high), Cell(positive.low)
    with when(x < 0):
        # gamma(-a) * gamma(a) = -pi / (a * sin(pi * a)), and with z = a less the nearest integer,
        # pi / sin(pi * z) = gamma(2 + z) * gamma(2 - z) / (z * (1 - z**2)).
        z = abs(a - a.apply("rint"))
        divisor = (exact_product(z, -z) + 1.0) * z * a
        divisor = ordered_sum(divisor.high, divisor.low)
        both = _log_gamma_near_two(z) + _log_gamma_near_two(-z)
        reflected = both - log_of_pair(divisor, sharp=True) - positive
        high.set(reflected.high)
        low.set(reflected.low)
    return Pair(high.get(), low.get())


def _is_tiny(x: Term) -> Term:
    """Whether gamma(x) is 1 / x to the last bit."""
    return abs(x) < x.format.negligible**2


@subroutine
def lgamma(x: Term) -> Term:
    with when(_is_tiny(x) | ~(x < 2.0**60)):
        logarithm = log(copysign(x, x.like(1.0)))
        give(where(x < 1.0, -logarithm, x * (logarithm - 1.0)))
    with when((x < 0) & is_integer(x)):
        give(x.like(inf))
    return _log_gamma(x).high


@subroutine
def tgamma(x: Term) -> Term:
    with when(_is_tiny(x)):
        give(divide(x.like(1.0), x))
    with when(~(x < 200.0) | (x < 0) & is_integer(x)):
        give(where(x > 0, inf, nan, x.type))
    logarithm = _log_gamma(x)
    size = full_exp(logarithm.high, logarithm.low)
    negative = (x < 0) & ~is_integer(x.apply("floor") * 0.5)
    return copysign(size, where(negative, -1.0, 1.0, x.type))
