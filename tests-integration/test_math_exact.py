"""The functions of the math library that have one right answer, bit for bit."""

import itertools
import math
import random
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from math_cases import any_bits, edge_values, signed, spread
from math_device import apply, assert_identical, convert, evaluate, flushes
from numba_vulkan.device.probing import hard_quotients, hard_roots

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def operands(dtype, arity, n=20_000):
    """All combinations of the edge values, random bits, moderate numbers, and small integers."""
    rng = np.random.default_rng(arity)
    edges = np.array(list(itertools.product(edge_values(dtype), repeat=arity))).T
    return [
        np.concatenate(
            [
                column,
                any_bits(rng, n, dtype),
                signed(rng, spread(rng, n, dtype, -12, 12)),
                (rng.integers(-40, 40, n // 4) / 4).astype(dtype),
            ]
        )
        for column in edges
    ]


def check(name, arrays, expected, exact_subnormals=True, **options):
    found = evaluate(name, *arrays, result=expected.dtype, **options)
    keep = np.ones(len(found), bool)
    if not exact_subnormals and flushes(arrays[0].dtype.type, name == "fma"):
        for x in (x for x in (*arrays, expected) if x.dtype.kind == "f"):
            keep &= (x == 0) | ~(abs(x) <= np.finfo(x.dtype).tiny)
    assert_identical(found[keep], expected[keep], *(x[keep] for x in arrays))


@both_widths
@pytest.mark.parametrize("variant", ["as-probed", "inexact", "plain"])
def test_division_is_correctly_rounded(dtype, variant):
    hard = hard_quotients(np.finfo(dtype).nmant + 1, random.Random(1))
    hard = np.array(list(itertools.islice(hard, 3000)), dtype).T
    x, y = map(np.concatenate, zip(operands(dtype, 2, 500_000), hard, strict=True))
    check("div", [x, y], x / y, variant=variant)


@both_widths
@pytest.mark.parametrize("variant", ["as-probed", "inexact", "plain"])
def test_square_root_is_correctly_rounded(dtype, variant):
    hard = np.array(list(itertools.islice(hard_roots(np.finfo(dtype).nmant + 1), 2000)), dtype)
    (x,) = operands(dtype, 1, 500_000)
    x = np.concatenate([x, abs(x), hard])
    check("sqrt", [x], np.sqrt(x), variant=variant)


@both_widths
@pytest.mark.parametrize("instruction", ["fadd", "fsub", "fmul", "fdiv"])
def test_arithmetic_with_a_constant_zero(instruction, dtype):
    x = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    oracle = {"fadd": np.add, "fsub": np.subtract, "fmul": np.multiply, "fdiv": np.divide}[
        instruction
    ]
    assert_identical(apply(instruction, "%x0, 0.0", x), oracle(x, dtype(0)), x)
    assert_identical(apply(instruction, "0.0, %x0", x), oracle(dtype(0), x), x)


def nearest(exact, dtype):
    """A fraction, rounded once."""
    info = np.finfo(dtype)
    with mpmath.workprec(4400):
        exponent = mpmath.frexp(mpmath.mpf(exact.numerator) / exact.denominator)[1]
    unit = Fraction(2) ** (max(exponent - 1, info.minexp) - info.nmant)
    size = abs(round(exact / unit) * unit)
    return (math.inf if size > float(info.max) else float(size)) * (-1 if exact < 0 else 1)


def exact_fma(x, y, z, dtype):
    if not (math.isfinite(x) and math.isfinite(y)) or x == 0 or y == 0:
        return x * y + z
    return nearest(Fraction(x) * Fraction(y) + Fraction(z), dtype) if math.isfinite(z) else z


@both_widths
@pytest.mark.parametrize("variant", ["as-probed", "plain"])
def test_fma_rounds_once(dtype, variant):
    x, y, z = operands(dtype, 3, 1500)
    chosen = np.random.default_rng(0).permutation(len(x))[:5000]
    x, y, z = x[chosen], y[chosen], z[chosen]
    z[::3] = -(x * y)[::3]
    rows = zip(x.tolist(), y.tolist(), z.tolist(), strict=True)
    expected = np.array([exact_fma(*row, dtype) for row in rows], dtype)
    check("fma", [x, y, z], expected, exact_subnormals=False, variant=variant)


def ieee_remainder(x, y):
    defined = np.isfinite(x) & (y != 0)
    rows = zip(x.tolist(), y.tolist(), defined, strict=True)
    return np.array([math.remainder(a, b) if ok else math.nan for a, b, ok in rows], x.dtype)


def extremum(choose, sign_of_zero):
    def oracle(x, y):
        zero = np.where(sign_of_zero(np.signbit(x), np.signbit(y)), -0.0, 0.0).astype(x.dtype)
        return np.where((x == 0) & (y == 0), zero, choose(x, y))

    return oracle


def half_away(x):
    whole = np.floor(abs(x).astype(np.longdouble) + 0.5).astype(x.dtype)
    return np.copysign(whole, x)


def logb(x):
    finite = np.isfinite(x) & (x != 0)
    return np.where(finite, np.frexp(x)[1] - 1, np.log(abs(x))).astype(x.dtype)


#: Name, arity, oracle, and whether subnormals come out right on a device that flushes them.
ORACLES = [
    ("fmod", 2, np.fmod, True),
    ("copysign", 2, np.copysign, True),
    ("nextafter", 2, np.nextafter, True),
    ("frexp_mantissa", 1, lambda x: np.frexp(x)[0], True),
    ("frexp_exponent", 1, lambda x: np.where(np.isfinite(x), np.frexp(x)[1], 0), True),
    ("logb", 1, logb, True),
    ("round", 1, half_away, True),
    ("remainder", 2, ieee_remainder, False),
    ("minimum", 2, extremum(np.minimum, np.logical_or), False),
    ("maximum", 2, extremum(np.maximum, np.logical_and), False),
    ("fdim", 2, lambda x, y: np.where(x <= y, 0, x - y), False),
]


@both_widths
@pytest.mark.parametrize(
    ("name", "arity", "oracle", "subnormals"), ORACLES, ids=[row[0] for row in ORACLES]
)
def test_agrees_with_numpy(name, arity, oracle, subnormals, dtype):
    arrays = operands(dtype, arity, 5000)
    check(name, arrays, oracle(*arrays), subnormals)


@both_widths
@pytest.mark.parametrize("name", ["fmin", "fmax"])
def test_fmin_and_fmax_pass_over_nan(name, dtype):
    # C leaves open which of two zeros comes back, and what a signalling NaN does.
    x, y = (np.where(np.isnan(v), np.nan, v) for v in operands(dtype, 2, 1000))
    keep = (x != 0) | (y != 0)
    check(name, [x[keep], y[keep]], getattr(np, name)(x, y)[keep], exact_subnormals=False)


@both_widths
@pytest.mark.parametrize("variant", ["as-probed", "plain"])
@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "rint"])
def test_rounding_to_whole_numbers(name, variant, dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([*operands(dtype, 1, 2000), signed(rng, spread(rng, 5000, dtype, 0, 66))])
    check(name, [x], getattr(np, name)(x), exact_subnormals=False, variant=variant)


@both_widths
def test_ldexp_rounds_once_and_takes_any_exponent(dtype):
    (x,) = operands(dtype, 1)
    reach = 2 * np.finfo(dtype).maxexp + 60
    n = np.random.default_rng(0).integers(-reach, reach, len(x), np.int32)
    n[::50], n[1::50] = 2**31 - 1, -(2**31)
    check("ldexp", [x, n], np.ldexp(x, n))


@both_widths
def test_integer_powers(dtype):
    bases = [0.0, -0.0, 1.0, -1.0, 2.0, -0.5, 3.0, -1.5, np.inf, np.nan]
    x, n = np.array(list(itertools.product(bases, range(-12, 13)))).T
    x, n = x.astype(dtype), n.astype(np.int32)
    power = (x.astype(float) ** abs(n)).astype(dtype)
    check("powi", [x, n], np.where(n < 0, 1 / power, power))


def around_midpoints(narrow, wide, rng):
    """Random bits, and the numbers at and beside the midpoints of a narrower type."""
    some = np.concatenate([any_bits(rng, 30_000, narrow), edge_values(narrow)])
    middle = some.astype(wide) + np.spacing(some).astype(wide) / 2
    largest = np.finfo(narrow).max
    middle = np.append(middle, wide(largest) + wide(largest - np.nextafter(largest, 0)) / 2)
    near = [middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf), some.astype(wide)]
    return np.concatenate([*near, any_bits(rng, 30_000, wide), edge_values(wide)])


def test_every_half_widens():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_identical(convert("fpext", x, np.float32), x.astype(np.float32), x)


@both_widths
def test_narrowing_to_half(dtype):
    x = around_midpoints(np.float16, dtype, np.random.default_rng(0))
    assert_identical(convert("fptrunc", x, np.float16), x.astype(np.float16), x)


def test_doubles_are_loaded_and_stored_without_float64():
    x = around_midpoints(np.float32, np.float64, np.random.default_rng(0))
    single = x.astype(np.float32)
    assert_identical(convert("fptrunc", x, np.float32, narrow=True), single, x)
    assert_identical(
        convert("fpext", single, np.float64, narrow=True), single.astype(float), single
    )


@both_widths
def test_long_integers_convert_without_int64(dtype):
    rng = np.random.default_rng(0)
    shifts = rng.integers(0, 65, (2, 50_000), np.uint64)
    sparse = any_bits(rng, 50_000, np.uint64) >> shifts[0] << shifts[1]
    n = np.concatenate([sparse, sparse + 1, sparse - 1])
    assert_identical(convert("uitofp", n, dtype), n.astype(np.longdouble).astype(dtype), n)
