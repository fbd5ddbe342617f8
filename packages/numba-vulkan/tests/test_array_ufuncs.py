"""Every elementwise ufunc of numba_vulkan.numpy, against NumPy on awkward values.

Each takes a few dtypes here. Run this file as a script to try every loop of every ufunc.
"""

import itertools
import pickle
import sys
import warnings

import numpy as np
import pytest

import numba_vulkan.numpy as xp
from numba_vulkan.numpy import ufuncs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMES = sorted({getattr(ufuncs, name).__name__ for name in ufuncs.__all__})
#: These give NumPy's very bits on real numbers. The others may differ by a few ulp.
EXACT = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "sqrt",
    "square",
    "reciprocal",
    "negative",
    "positive",
    "absolute",
    "fabs",
    "sign",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "fmod",
    "remainder",
    "floor_divide",
    "divmod",
    "copysign",
    "nextafter",
    "spacing",
    "ldexp",
    "frexp",
    "modf",
    "heaviside",
    "conjugate",
]
REALS = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 7.25, -0.3, 1e-3, 100, -6e4, np.inf, -np.inf, np.nan]


def samples(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [0, 1, -1, 2, -3, 6, 7, 8 * dtype.itemsize, -12, 100, low, low + 1, high]
        return np.array([value for value in values if low <= value], dtype)
    if dtype.kind == "c":
        return np.array([1, -2j, 0.5 + 2j, 0.5 - 0.25j, -3 + 1j, 2 + 2j, -0.1 - 0.7j], dtype)
    if dtype.kind in "mM":
        return np.array([0, 1, -1, 7, -400, 12345, -(2**63)]).view(dtype)
    return np.array(REALS, dtype)


def same(found, expected, exact):
    found, expected = found.get(), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "c":
        np.testing.assert_allclose(found, expected, rtol=16 * np.finfo(found.dtype).eps)
    elif expected.dtype.kind == "f" and not exact:
        limits = np.finfo(found.dtype)
        np.testing.assert_allclose(found, expected, rtol=4 * limits.eps, atol=limits.tiny)
    else:
        np.testing.assert_array_equal(found, expected)
        if expected.dtype.kind == "f":
            zeros = expected == 0
            np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


def check_loop(name, loop):
    dtypes = [np.dtype(f"{code}8[s]" if code in "mM" else code) for code in loop.split("->")[0]]
    inputs = list(np.meshgrid(*map(samples, dtypes)))
    if name == "power" and dtypes[0].kind == "i":
        inputs[1] = np.maximum(inputs[1], 0)
    if name == "reciprocal" and dtypes[0].kind in "iu":
        inputs[0] = np.where(inputs[0], inputs[0], 1)  # Of 0, it depends on the processor.
    if name == "lcm":
        inputs = [x % 11 for x in inputs]  # So does its overflow.
    if name == "multiply" and "m" in loop:
        inputs = [x % 1000 if x.dtype.kind == "i" else x for x in inputs]  # NumPy 2.5 would raise.
    if name == "nextafter" and dtypes[0] == np.float16:
        inputs[1] = inputs[1] + 0.25  # Between two zeros, NumPy's versions differ.
    if name == "spacing":
        inputs[0] = inputs[0][inputs[0] != 0]  # That is subnormal, which a device may flush.
    expected, found = getattr(np, name)(*inputs), getattr(xp, name)(*map(xp.asarray, inputs))
    for pair in zip(found, expected, strict=True) if type(found) is tuple else [(found, expected)]:
        same(*pair, name in EXACT and dtypes[0].kind != "c")


@pytest.mark.parametrize("name", NAMES)
def test_one_loop_of_each_kind(name):
    """Which width it takes differs from ufunc to ufunc."""
    kinds = {}
    for loop in getattr(xp, name).types:
        kinds.setdefault(np.dtype(loop[0]).kind.replace("u", "i").replace("M", "m"), []).append(
            loop
        )
    for kind, loops in kinds.items():
        if kind in "if" or len(kinds) == 1 or NAMES.index(name) % 3 == "bcm".index(kind):
            check_loop(name, loops[NAMES.index(name) % len(loops)])


EXPRESSIONS = [
    "2 * f - 1.5",
    "f * np.float64(2)",
    "u + 200",
    "u / 10**25",
    "(u < -1) | (i > 2**70) | (2**70 == i)",
    "i.astype('u8') > i.astype('i8')",
    "f**2 + f**0.5 - f**-1",
    "(i**2) ** 3",
    "f + [1, 2, 3]",
    "np.ones(3) - f",
    "np.float32(2) / f",
    "np.add(f, i, dtype='f8')",
    "np.subtract.outer(i, u)",
    "np.where(i > 0, f, 0)",
    "np.where(u, 1, 2.5)",
    "np.clip(i, -2, 1000000)",
    "np.clip(f, u, 2.0)",
    "f == None",
    "(-f).astype('i2').astype('u1').astype(bool)",
    "(f * 1j).astype('c16') - 1",
    "divmod(i, -2)[1]",
    "f.T + 1",
]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_promotion_and_layout(text):
    host = {
        "f": np.float32([[1, 2.5, 4], [9, 0.25, 3]]),
        "i": np.int16([-3, 0, 7]),
        "u": np.uint8([0, 99, 1]),
    }
    found = eval(text, {"np": np}, {name: xp.asarray(value) for name, value in host.items()})
    expected = eval(text, {"np": np}, host)
    same(found, expected, exact=True)
    assert found.strides == expected.strides


@pytest.mark.parametrize(("unit", "other"), [("D", "M"), ("M", "s"), ("Y", "W"), ("ms", "7h")])
def test_dates_convert_between_units(unit, other):
    dates = np.append(np.arange(-800, 800) * 37, -(2**63)).view(f"M8[{unit}]")
    same(xp.asarray(dates).astype(f"M8[{other}]"), dates.astype(f"M8[{other}]"), exact=True)


def test_large_arrays_with_ragged_edges():
    """On a GPU an invocation takes several elements. A transposed operand is read in tiles."""
    host = np.random.default_rng(0).integers(0, 100, (3, 601, 587), np.int16)
    for text in ("a[:, 1:] - a[0, :-1, ::-1]", "a[:, :587] + a[::-1, 14:].transpose(0, 2, 1)"):
        same(eval(text, {"a": xp.asarray(host)}), eval(text, {"a": host}), exact=True)
    device = xp.asarray(host)
    for a in (device, host):
        np.add(a[..., 1:], a[..., :-1], out=a[..., 1:], where=a[..., 1:] > 50)
    same(device, host, exact=True)


def test_outputs_and_masks():
    x = np.arange(1.0, 7.0)
    for module, array in ((np, x.copy()), (xp, xp.asarray(x))):
        out = module.asarray(np.full((2, 6), -1.0))
        assert module.add(array, 1, out=out, where=array > 2) is out
        module.negative(array[1:], out=array[:-1], where=[True, False, True, True, False])
        module.divmod(array, 4, array, out[1])
        module.multiply(out[0], 0.5, out=out[0].view("i8"), casting="unsafe")
        found = [np.asarray(array), np.asarray(out).view("i8")]
        expected = found if module is np else expected  # noqa: F821
    for pair in zip(found, expected, strict=True):
        np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize(
    "text",
    [
        "u + 256",
        "u + a[:2]",
        "np.add(a, 1, out=u)",
        "np.add(a[None], 1, out=a)",
        "np.add(a, 1, out=a, where=a)",
        "np.add(a)",
        "a << 1",
        "-(a > 0)",
        "u.astype('i4') ** -1",
        "np.asarray(u.astype('i4') ** (u.astype('i4') - 2))",
        "a.astype('f4', casting='safe')",
        "a + 'text'",
    ],
)
def test_bad_input_gets_numpys_exception(text):
    host = {"a": np.ones(3), "u": np.ones(3, np.uint8)}
    with pytest.raises((TypeError, ValueError, OverflowError)) as caught:
        eval(text, {"np": np}, host)
    kind = next(k for k in (TypeError, ValueError, OverflowError) if isinstance(caught.value, k))
    with pytest.raises(kind):
        eval(text, {"np": np}, {name: xp.asarray(value) for name, value in host.items()})


def test_a_new_output_has_the_shape_of_a_given_one():
    found, expected = (m.modf(m.asarray(2.5), out=(m.empty(3), None)) for m in (xp, np))
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


def test_an_ellipsis_asks_for_a_new_output():
    assert xp.add(xp.asarray(2.5), 1, out=...).tolist() == 3.5


def test_a_host_array_is_no_output():
    host = np.zeros(2)
    with pytest.raises(TypeError, match="an output must be an array on the device"):
        host += xp.asarray(host)


def test_a_ufunc_pickles_by_name():
    assert pickle.loads(pickle.dumps(xp.add)) is xp.add


def test_a_device_with_only_32_bit_types_gives_the_same(small_device):
    for name, loop in [
        ("add", "dd->d"),
        ("floor_divide", "ll->l"),
        ("multiply", "ee->e"),
        ("less", "bb->?"),
    ]:
        check_loop(name, loop)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    part, parts = map(int, sys.argv[1:3] or (0, 1))
    loops = [(name, loop) for name in NAMES for loop in getattr(xp, name).types]
    failed = 0
    for name, loop in itertools.islice(loops, part, None, parts):
        try:
            check_loop(name, loop)
        except Exception as error:
            failed += 1
            print(name, loop, " ".join(str(error).split())[:400], flush=True)
    print(f"{failed} of {len(loops[part::parts])} loops differ")
    sys.exit(bool(failed))
