"""Runs one body under NumPy and under numba_vulkan.numpy, and compares what comes of it."""

import warnings

import numpy as np
import pytest

import numba_vulkan.numpy as ours


def agree(body, *, rtol=None, atol=0.0):
    """``body(xp)`` gives the same values, shapes and dtypes under both libraries.

    Floats may differ by `rtol` of the largest value, by default 32 units in the last place.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = body(np)
    _compare(body(ours), expected, rtol, atol)


def _compare(found, expected, rtol, atol):
    if isinstance(expected, list | tuple):
        assert isinstance(found, list | tuple) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            _compare(*pair, rtol, atol)
    elif isinstance(found, ours.ndarray):
        found, expected = found.get(), np.asarray(expected)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind in "fc":
            rtol = 32 * float(np.finfo(expected.dtype).eps) if rtol is None else rtol
            largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol + rtol * largest)
        else:
            np.testing.assert_array_equal(found, expected)
    else:
        assert not isinstance(expected, np.ndarray), "the result is not on the device"
        assert found == expected


def both_raise(body):
    """``body(xp)`` raises under NumPy, and ours raises the same kind of exception."""
    with pytest.raises(Exception) as expected:
        body(np)
    kind = next(k for k in expected.type.__mro__ if not k.__name__.startswith("_"))
    assert not issubclass(kind, NameError | AttributeError | SyntaxError), expected.value
    with pytest.raises(kind):
        found = body(ours)
        if isinstance(found, ours.ndarray):
            found.get()


def samples(xp):
    """The arrays that the tables of expressions name."""
    numbers = np.random.default_rng(0).permutation(24)
    cube = (numbers - 7.25).reshape(2, 3, 4)
    holes = cube.reshape(4, 6).copy()
    holes[0, 1] = holes[1, :4] = holes[3] = np.nan
    arrays = {
        "s": np.array(2.5),
        "v": cube.ravel()[:7],
        "m": cube[0],
        "t": cube,
        "h": holes,
        "f": cube[1].astype(np.float32),
        "z": cube[0] + 1j * cube[1],
        "i": numbers[:12].reshape(3, 4) - 5,
        "k": np.array([2, 0, 3, 1]),
        "u": (numbers[:10] * 11).astype(np.uint8),
        "b": cube[0] > 3,
        "e": np.zeros((0, 3)),
        "x": np.array([np.nan, np.inf, -np.inf, -0.0, 1.5]),
    }
    return {"xp": xp, "np": np} | {name: xp.asarray(a.copy()) for name, a in arrays.items()}


def table(text):
    """Parametrizes a test by `body`, for each line of Python over `samples`.

    The value of a line is that of its last statement.
    """

    def body_of(line):
        steps, _, value = line.rpartition("; ")

        def body(xp):
            names = samples(xp)
            exec(steps, names)
            return eval(value, names)

        return body

    lines = [line.strip() for line in text.strip().splitlines()]
    return pytest.mark.parametrize("body", [body_of(line) for line in lines], ids=lines)
