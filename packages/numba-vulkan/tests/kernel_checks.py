"""Launches for tests, with Numba on the CPU as the oracle."""

import itertools

import numba
import numpy as np

import numba_vulkan as nv


def run(function, *args, threads=1, **options):
    """Launch `function` on exactly that many threads, in one group. Returns its dispatcher."""
    kernel = nv.jit(function, **options)
    kernel[1, threads](*args)
    return kernel


def assert_same(actual, expected):
    """Equal values, with NaN equal to NaN and the two zeros unequal."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    np.testing.assert_array_equal(actual, expected)
    if expected.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def on_both(function, *args, **options):
    """Copies of the arguments after one thread ran `function`, and after the CPU did."""

    def copies():
        return [arg.copy(order="K") if isinstance(arg, np.ndarray) else arg for arg in args]

    on_device, on_cpu = copies(), copies()
    run(function, *on_device, **options)
    numba.njit(function, error_model=options.get("error_model", "numpy"))(*on_cpu)
    return on_device, on_cpu


def check_against_cpu(function, *args, **options):
    """Every array is left as Numba leaves it on the CPU."""
    for actual, expected in zip(*on_both(function, *args, **options), strict=True):
        if isinstance(expected, np.ndarray):
            assert_same(actual, expected)


def pairs(values, dtype):
    """Two arrays that hold every ordered pair of `values`."""
    return tuple(
        np.array(side, dtype) for side in zip(*itertools.product(values, repeat=2), strict=True)
    )


def elementwise(function, *arrays, dtype, results=None, **options):
    """`function` of the arrays' elements, a thread each. With `results`, it returns that many."""
    scalar = nv.jit(function, **options)

    def one(out, inputs):
        i = nv.global_id(0)
        if i < len(out):
            if len(inputs) == 1:
                out[i] = scalar(inputs[0][i])
            else:
                out[i] = scalar(inputs[0][i], inputs[1][i])

    out = np.zeros((len(arrays[0]), results) if results else len(arrays[0]), dtype)
    nv.jit(one, **options).forall(len(out))(out, arrays)
    return out


@nv.jit
def not_seven(x):
    """It stands here since pytest rewrites the asserts of test modules."""
    assert x != 7, "seven"
