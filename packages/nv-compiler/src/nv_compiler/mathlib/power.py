"""Powers and roots."""

from __future__ import annotations

from math import inf, nan

from nv_compiler.ir.types import F32
from nv_compiler.mathlib.division import inverse_root, sqrt
from nv_compiler.mathlib.encoding import (
    capped_magnitude,
    copysign,
    frexp,
    full_ldexp,
    is_nan,
    is_negative,
    is_positive_normal,
    is_special,
    is_zero,
    magnitude,
    scale,
)
from nv_compiler.mathlib.exponential import full_exp, normal_reach, sharp_exp_parts
from nv_compiler.mathlib.formula import Term, guarded, subroutine, where
from nv_compiler.mathlib.logarithm import reduce, reduce_any, sharp_log
from nv_compiler.mathlib.precision import exact_product, fused, mad


def is_integer(y: Term) -> Term:
    return y.apply("floor") == y


def with_sign_of_power(size: Term, x: Term, y: Term) -> Term:
    """x**y, given |x|**y."""
    odd = is_integer(y) & ~is_integer(y * 0.5)
    undefined = is_negative(x) & ~is_special(x) & ~is_integer(y)
    return where(undefined, nan, where(odd, copysign(size, x), size))


@subroutine
def _unusual_pow(x: Term, y: Term) -> Term:
    # Any larger exponent takes even the neighbours of 1 out of range.
    capped = copysign(capped_magnitude(y, 2.0 ** (x.format.precision + 11)), y)
    power = sharp_log(*reduce_any(x)) * capped
    limit = where(is_zero(x) ^ is_negative(y), 0.0, inf, x.type)
    size = where(is_special(x), limit, full_exp(power.high, power.low))
    result = where(is_nan(x) | is_nan(y), x + y, with_sign_of_power(size, x, y))
    return where((x == 1.0) | is_zero(y), 1.0, result)


@guarded(_unusual_pow)
def pow(x: Term, y: Term) -> tuple[Term, Term]:
    power = sharp_log(*reduce(x)) * y
    right = is_positive_normal(x) & (abs(power.high) < normal_reach(x))
    # Splitting a huge exponent overflows, even where the logarithm is zero.
    return scale(*sharp_exp_parts(power)), right & ~is_nan(power.low)


def _rsqrt(x: Term) -> Term:
    estimate = inverse_root(x)
    root = exact_product(x, estimate)
    error = mad(-root.low, estimate, fused(-root.high, estimate, 1.0))
    return mad(error, estimate * 0.5, estimate)


@subroutine
def _unusual_rsqrt(x: Term) -> Term:
    m, e = frexp(x)
    result = scale(_rsqrt(scale(m, e & 1)), -e.signed_shift(1))
    special = where(is_zero(x), copysign(x.like(inf), x), where(x == inf, 0.0, nan, x.type))
    return where(is_special(x) | is_negative(x), special, result)


def _is_moderate(x: Term) -> Term:
    return (x > x.format.least_exact) & (x < 1 / x.format.least_exact)


@guarded(_unusual_rsqrt)
def rsqrt(x: Term) -> tuple[Term, Term]:
    return _rsqrt(x), _is_moderate(x)


@subroutine
def cbrt(x: Term) -> Term:
    m, e = frexp(x)
    third = (e + 3 * x.format.bias) // 3 - x.format.bias
    a = scale(m, e - third * 3)
    inverse = (a.to(F32).native("log2") * (-1 / 3)).native("exp2").to(x.type)
    root, slope = a * inverse * inverse, inverse * inverse * (1 / 3)
    for _ in range(x.by_width(0, 2)):
        root = mad(mad(root * root, -root, a), slope, root)
    square = exact_product(root, root)
    root = mad(mad(square.low, -root, fused(square.high, -root, a)), slope, root)
    return where(is_special(x), x, copysign(scale(root, third), x))


def normalised_together(x: Term, y: Term) -> tuple[Term, Term, Term]:
    """x / 2**e, y / 2**e and e, such that the larger of the two is near 1."""
    e = frexp(where(magnitude(x) > magnitude(y), x, y))[1]
    return full_ldexp(x, -e), full_ldexp(y, -e), e


@subroutine
def _extreme_hypot(x: Term, y: Term) -> Term:
    a, b, e = normalised_together(x, y)
    return where((abs(x) == inf) | (abs(y) == inf), inf, full_ldexp(sqrt(mad(a, a, b * b)), e))


@guarded(_extreme_hypot)
def hypot(x: Term, y: Term) -> tuple[Term, Term]:
    square = mad(x, x, y * y)
    inverse = inverse_root(square)
    root = square * inverse
    return mad(fused(-root, root, square), inverse * 0.5, root), _is_moderate(square)
