"""numba-cuda's functions of bfloat16, against ml_dtypes and against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16

from numba_vulkan import cuda
from numba_vulkan.cuda import bf16

pytestmark = pytest.mark.filterwarnings("ignore:Host array used", "ignore::RuntimeWarning")
rng = np.random.default_rng(0)
ROUNDINGS = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}


def rounded(exact, mode="rn"):
    """To 8 significant bits."""
    unit = Fraction(2) ** (math.frexp(exact)[1] - 8)
    return float(ROUNDINGS[mode](Fraction(exact) / unit) * unit)


def each(function, x):
    @cuda.jit
    def kernel(out, x):
        for i in range(len(out)):
            out[i] = function(x[i])

    kernel[1, 1](out := np.zeros(len(x)), x)
    return out.tolist()


def test_arithmetic_and_comparisons():
    @cuda.jit
    def kernel(x, y, out):
        a, b, row = x[cuda.grid(1)], y[cuda.grid(1)], out[cuda.grid(1)]
        row[0], row[1], row[2] = bf16.hadd(a, b), bf16.hmul_sat(a, b), bf16.hmax(a, b)
        row[3], row[4], row[5] = bf16.hmin_nan(a, b), bf16.hne(a, b), bf16.hltu(a, b)
        row[6], row[7], row[8] = bf16.hisinf(a), bf16.hsqrt(a), a * cuda.bfloat16(0.1)
        row[9] = bf16.uint16_as_bfloat16(bf16.bfloat16_as_int16(a) ^ 0x8000)

    x = np.array([np.nan, -np.inf, np.inf, 1, *rng.normal(size=60)], bfloat16)
    y, out = np.array([1, 1, np.nan, 1, *rng.normal(size=60)], bfloat16), np.zeros((64, 10), "f4")
    kernel[1, 64](x, y, out)
    product = np.clip(np.nan_to_num((x * y).astype("f4")), 0, 1)
    expected = [x + y, product, np.fmax(x, y), np.minimum(x, y), (x < y) | (x > y), ~(x >= y)]
    expected += [np.where(np.isinf(x), np.sign(x), 0), np.sqrt(x), x * bfloat16(0.1), -x]
    assert np.array_equal(out.T, [np.asarray(row, "f4") for row in expected], equal_nan=True)


def test_a_product_and_a_double_are_rounded_once():
    # Each lies so near halfway between two neighbours that float32 would take it for a tie.
    tiny = np.array([2.0**-60, -(2.0**-60), 0])
    fused = cuda.jit(lambda c: bf16.hfma(1.5, 1 + 3 * 2.0**-7, c), device=True)
    exact = [Fraction(3 * 131, 256) + Fraction(c) for c in tiny]
    assert each(fused, tiny.astype(bfloat16)) == list(map(rounded, exact))
    doubles = np.concatenate([1 + 2.0**-8 + tiny * 2**20, -1 - 3 * 2.0**-8 + tiny * 2**20])
    assert each(bf16.double2bfloat16, doubles) == list(map(rounded, doubles))


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_conversions_round_as_their_names_say(mode):
    x = (rng.normal(size=50) * 30).astype("f4")
    assert each(getattr(bf16, f"float2bfloat16_{mode}"), x) == [rounded(float(v), mode) for v in x]
    n = np.array([0, 1, 255, 257, 259, -(2**63), 2**40 + 2**32 + 1, *rng.integers(-9999, 9999, 50)])
    assert each(getattr(bf16, f"int64_to_bfloat16_{mode}"), n) == [rounded(int(v), mode) for v in n]
    short = np.array([np.nan, 1e9, -1e9, 2.5, -2.5, -0.3, 3.5], bfloat16)
    expected = [0, 32767, -32768, *(ROUNDINGS[mode](float(v)) for v in short[3:])]
    assert each(getattr(bf16, f"bfloat162short_{mode}"), short) == expected
