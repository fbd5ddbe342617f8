"""float16 against NumPy, and bfloat16 against ml_dtypes, bit for bit."""

import math

import ml_dtypes
import numpy as np
import pytest

import numba_vulkan as nv
from kernel_checks import assert_same, run
from numba_vulkan import numpy as xp

BFLOAT16 = ml_dtypes.bfloat16
RANDOM = np.random.default_rng(0)


def steps(x, y, single, out, wide):
    """Runs on one element of each in a kernel, and on whole arrays on the host."""
    out[0], out[1], out[2], out[3], out[4] = x + y, x - y, x * y, x / y, np.sqrt(x)
    # A driver that fused these, or skipped a rounding, would give other bits.
    out[5], out[6], out[7] = x * y + x, (x + y) - y, single
    wide[0], wide[1], wide[2], wide[3] = out[7], x * single, x < y, -abs(x)


callee = nv.jit(steps)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_every_number_computes_as_on_the_host(dtype):
    def kernel(x, y, single, out, wide):
        i = nv.global_id(0)
        callee(x[i], y[i], single[i], out[:, i], wide[:, i])

    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    y = RANDOM.permutation(x)
    # Each lies halfway between two neighbours, or next to that.
    with np.errstate(all="ignore"):
        halfway = x.astype(np.float32) / 2 + np.roll(x, 1).astype(np.float32) / 2
    single = (halfway.view(np.int32) + RANDOM.integers(-1, 2, len(x), np.int32)).view(np.float32)
    if 32 not in nv.get_device().features.preserve_subnormals and dtype is BFLOAT16:
        # Its subnormals are float32's, which this device may flush.
        for array in (x, y, single):
            sizes = abs(array.astype(np.float32))
            array[(sizes < 2.0**-60) | (sizes > 2.0**60)] = 1
    found, expected = (
        [np.zeros((8, len(x)), dtype), np.zeros((4, len(x)), np.float32)] for _ in range(2)
    )
    nv.jit(kernel).forall(len(x))(x, y, single, *found)
    with np.errstate(all="ignore"):
        steps(x, y, single, *expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours.astype(np.float32), theirs.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_neighbours_are_those_of_the_short_type(dtype):
    @nv.jit
    def kernel(x, y, out):
        i = nv.global_id(0)
        out[0, i], out[1, i] = np.nextafter(x[i], y[i]), np.spacing(x[i])

    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    x, y = np.tile(x, 2), np.concatenate([RANDOM.permutation(x), x])
    kernel.forall(len(x))(x, y, out := np.zeros((2, len(x)), dtype))
    with np.errstate(all="ignore"):
        after, gap = (each.astype(np.float32) for each in (np.nextafter(x, y), np.spacing(x)))
    assert_same(out[0].astype(np.float32), after)
    normal = ~(abs(gap) < 2.0**-126)  # A device may flush the others.
    assert_same(out[1].astype(np.float32)[normal], gap[normal])


TABLE, THIRD = np.array([1.5, -2.25], BFLOAT16), BFLOAT16(1 / 3)


@pytest.mark.needs("float64")
def test_bfloat16_is_a_number_like_any(capsys):
    def uses(a, scalar, out):
        kept = nv.shared.array(2, BFLOAT16)
        kept[0], kept[1] = 257, 0.1
        total = 0.0
        for x in a:
            total += x
        out[0], out[1], out[2] = kept[0] + kept[1], BFLOAT16(total) * THIRD, a[0] * np.float16(0.1)
        out[3], out[4], out[5] = scalar * TABLE[1], max(a[0], a[1]), int(a[2]) + (1 if a[1] else 0)
        out[6], out[7], out[8] = math.exp(a[0]), np.float32(a[1]) / 3, a[0] * np.int8(101)
        out[9] = math.isnan(a[0]) + float(a[2])
        print(a[0])

    a, scalar, out = np.array([1.1, -7, 300.5], BFLOAT16), BFLOAT16(0.7), np.zeros(10)
    run(uses, a, scalar, out)
    expected = [
        *(BFLOAT16(257) + BFLOAT16(0.1), BFLOAT16(a.astype(float).sum()) * THIRD),
        *(np.float32(a[0]) * np.float16(0.1), scalar * TABLE[1], a[0], 301, np.exp(a[0])),
        *(-7 / 3, a[0] * BFLOAT16(101), 300),
    ]
    np.testing.assert_array_equal(out, [float(x) for x in expected])
    assert capsys.readouterr().out == f"{a[0]!s}\n"


def test_bfloat16_arrays_travel():
    host = np.arange(24).astype(BFLOAT16).reshape(4, 6)
    array = nv.to_device(host)
    assert array.dtype == host.dtype
    array[0, 0] = host[0, 0] = 0.3
    np.testing.assert_array_equal(array[::2, 1:].copy_to_host(), host[::2, 1:])
    np.testing.assert_array_equal(array.T.copy_to_host(), host.T)


@pytest.mark.parametrize(
    "expression",
    [
        "m.exp(a / 9) * 0.3 + a.T",
        "m.where(m.isnan(b), m.ones(6, a.dtype), a + np.float16(1))",
        "(a > 1) + a.astype('i4') + a.astype('d').astype(a.dtype)",
        "m.concatenate([b.max(0), a[a > 0], m.full(2, 0.1, a.dtype)])[a.argmin() % 2 :]",
    ],
)
def test_the_array_library_computes_with_bfloat16(expression):
    a = (np.random.default_rng(0).standard_normal((6, 6)) * 9).astype(BFLOAT16)
    b = np.where(a > 8, BFLOAT16(np.nan), a)
    with np.errstate(invalid="ignore"):
        expected = eval(expression, {"np": np, "m": np, "a": a, "b": b})
    found = eval(expression, {"np": np, "m": xp, "a": xp.asarray(a), "b": xp.asarray(b)}).get()
    assert found.dtype == expected.dtype
    assert_same(found.astype(float), expected.astype(float))


def test_sums_of_bfloat16_do_not_stop_growing():
    ones = xp.ones(1024, BFLOAT16)
    assert [x.item() for x in (ones.sum(), ones.mean(), ones.cumsum()[-1])] == [1024, 1, 1024]
