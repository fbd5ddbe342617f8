"""The functions of the math library that round: their errors, and their special values."""

import ctypes
import ctypes.util
import itertools
import math

import numpy as np
import pytest

from math_cases import CASES, edge_values, operands
from math_device import assert_identical, evaluate, features, flushes
from nv_compiler.mathlib.approximate import APPROXIMATE
from ulp_errors import worst_error

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def on_the_host(name, arrays):
    """The function by NumPy or by the host's C library, in float64."""
    wide = [x.astype(np.float64) for x in arrays]
    if CASES[name].screen is not None:
        return CASES[name].screen(*wide)
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.argtypes, function.restype = [ctypes.c_double], ctypes.c_double
    return np.array([function(x) for x in wide[0]])


def check_errors(name, dtype, variant):
    case = CASES[name]
    arrays = operands(name, 20_000 if case.screen else 600, dtype)
    results = evaluate(name, *arrays, variant=variant)
    error, at = worst_error(name, arrays, results, 20 if case.screen else 600, flushes(dtype))
    assert error <= case.bounds[dtype is np.float64], f"{name}{at}"


@both_widths
@pytest.mark.parametrize("name", CASES)
def test_error_is_within_its_bound(name, dtype):
    check_errors(name, dtype, "as-probed")


@both_widths
@pytest.mark.parametrize("name", ["sin", "pow", "erfc"])
def test_error_is_within_its_bound_without_fma_or_int64(name, dtype):
    check_errors(name, dtype, "plain")


@both_widths
@pytest.mark.parametrize("name", CASES)
def test_special_values_are_as_in_c(name, dtype):
    values = edge_values(dtype)
    if flushes(dtype):
        values = values[(values == 0) | ~(abs(values) < np.finfo(dtype).tiny)]
    arity = len(operands(name, 8, dtype))
    arrays = np.array(list(itertools.product(values, repeat=arity))).T.copy()
    found, expected = evaluate(name, *arrays), on_the_host(name, arrays).astype(dtype)
    special = (expected == 0) | ~np.isfinite(expected)
    assert_identical(found[special], expected[special], *arrays[:, special])
    tiny = np.finfo(dtype).tiny
    tolerances = {"rtol": 6 * np.finfo(dtype).eps, "atol": tiny if flushes(dtype) else tiny / 2**21}
    np.testing.assert_allclose(found[~special], expected[~special], **tolerances)


@pytest.mark.parametrize(
    ("name", "x"), [("sin", np.float32(1e6)), ("sin", np.float64(1e22)), ("exp", np.float64(-740))]
)
def test_arguments_that_break_built_in_functions(name, x):
    arrays = [np.array([x])]
    assert worst_error(name, arrays, evaluate(name, *arrays), 1)[0] <= 2


def test_exp_by_the_device_covers_the_whole_range():
    """Whether this device's Exp2 is accurate enough is another matter."""
    if 32 not in features().fused_multiply_add:
        pytest.skip("the routine needs a fused multiply-add")
    x = np.concatenate([np.linspace(-110, 95, 999, dtype=np.float32), edge_values(np.float32)])
    found, tiny = evaluate("exp", x, variant="device-exp2"), np.finfo(np.float32).tiny
    np.testing.assert_allclose(found, np.exp(x), rtol=1e-6, atol=tiny)


@both_widths
def test_results_that_a_float_can_hold_are_exact(dtype):
    n = np.arange(11)
    base, exponent = np.array(list(itertools.product(range(-10, 11), range(8)))).T
    exact = [
        ("pow", [base, exponent], base**exponent),
        ("pow", [n**2, n * 0 + 0.5], n),
        ("exp10", [n], 10**n),
        ("log10", [10**n], n),
        ("exp2", [n * 20 - 100], 2.0 ** (n * 20 - 100)),
        ("log2", [2.0 ** (n * 20 - 100)], n * 20 - 100),
        ("cbrt", [n**3], n),
        ("hypot", [3 * n, 4 * n], 5 * n),
        ("tgamma", [n + 1], [math.factorial(k) for k in n]),
        ("exp", [[0]], [1]),
        ("cos", [[0, 1e-9, math.pi]], [1, 1, -1]),
        ("sin", [[math.pi / 2, -math.pi / 2]], [1, -1]),
    ]
    for name, arrays, expected in exact:
        found = evaluate(name, *(np.array(x, dtype) for x in arrays))
        np.testing.assert_array_equal(found, np.array(expected, dtype), name)


@pytest.mark.parametrize("name", sorted(APPROXIMATE.keys() & CASES.keys()))
def test_fastmath_is_roughly_right(name):
    x = np.linspace(0.1, 0.9, 9, dtype=np.float32)
    arrays = [x, x[::-1]][: len(operands(name, 8, np.float32))]
    found = evaluate(name, *arrays, flags="afn")
    np.testing.assert_allclose(found, on_the_host(name, arrays), atol=2e-3)


def test_fastmath_powers_of_negative_numbers():
    x, y = np.array([(-2, 3), (-2, 2), (0, 0), (-2, 0.5)], np.float32).T
    np.testing.assert_allclose(evaluate("pow", x, y, flags="afn"), [-8, 4, 1, np.nan], rtol=1e-5)
