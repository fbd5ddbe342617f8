"""Reductions of numba_vulkan.numpy, against NumPy."""

import numpy as np
import pytest

import numba_vulkan.numpy as xp
from numba_vulkan.algorithms.elementwise import recipes
from numba_vulkan.runtime import open_device

rng = np.random.default_rng(0)


def same(found, expected, rtol=0):
    np.testing.assert_allclose(found.get(), expected, rtol=rtol, strict=True)


@pytest.mark.parametrize("length", [1, 2, 7, 9, 255, 257, 2049, 16385, 70001])
def test_every_length_in_rows_and_in_columns(length):
    x = rng.integers(-1000, 1000, (3, length), np.int32)
    for host in (x, x.T.copy().T):
        d = xp.asarray(host)
        same(d.sum(1), host.sum(1))
        same(d.argmax(1), host.argmax(1))


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (1, 2), ()])
def test_any_axes_and_strides(axis):
    x = rng.integers(-99, 99, (11, 9, 14), np.int8)
    view, host = (a.transpose(1, 0, 2)[::-1, :, 1::2] for a in (xp.asarray(x), x))
    same(view.min(axis, keepdims=True), host.min(axis, keepdims=True))


TEXTS = [
    "(b * 1j).sum(0)",
    "b.astype('f2').sum()",
    "b.astype('f2').mean(1)",
    "(i + 1).prod(1)",
    "i.astype('u1').sum(dtype='u1')",
    "i.mean()",
    "(i > 2).any(0)",
    "i.all(1, where=i > 1)",
    "b.max(1, initial=0.5, where=i > 2)",
    "b.mean(0, where=i >= 0)",
    "b.sum(initial=10)",
    "b[:0].sum(0)",
    "b[:, :0].max(0)",
    "b[0, 0].sum()",
    "i.T.argmin()",
    "np.where(i == 3, np.nan, b).argmin(1)",
    "np.where(i == 3, np.nan, b).max(1)",
    "np.subtract.reduce(b, 1, initial=3)",
    "np.hypot.reduce(-b[:1])",
    "np.bitwise_and.reduce(i | 8)",
    "(b * 9).sum(1, out=i[:, 0])",
    "i.view('m8[s]').sum(0).view('i8')",
]


@pytest.mark.parametrize("text", TEXTS)
def test_like_numpy(text):
    b, i = (
        np.random.default_rng(1).random((5, 12), np.float32),
        np.arange(60).reshape(5, 12) * 7 % 4,
    )
    found = eval(text, {"np": np, "b": xp.asarray(b), "i": xp.asarray(i)})
    same(found, eval(text), rtol=1e-3 if "f2" in text else 1e-6)


def test_long_sums_are_accurate_and_do_not_depend_on_fusion():
    x = xp.asarray(np.full(2**20, 0.1, np.float32))
    assert float(x.sum()) == pytest.approx(2**20 * float(np.float32(0.1)), rel=3e-7)
    wide = xp.asarray(rng.standard_normal((300, 1000), np.float32))
    for axis in (None, 0):
        stored = wide[:, 1:] * wide[0, :-1]
        xp.evaluate(stored)
        fused = (wide[:, 1:] * wide[0, :-1]).sum(axis)
        assert fused.tobytes() == stored.sum(axis).tobytes()
    heavy = xp.sin(xp.cos(xp.tanh(xp.arctan(wide))))
    assert heavy.sum().tobytes() == xp.asarray(heavy.get()).sum().tobytes()


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a[:0].max()", ValueError),
        ("a[:0].argmax(0)", ValueError),
        ("a.sum(2)", np.exceptions.AxisError),
        ("a.sum((0, -2))", ValueError),
        ("a.sum(0.5)", TypeError),
        ("a.max(where=a > 0)", ValueError),
        ("a.sum(0, out=a)", ValueError),
        ("np.subtract.reduce(a, None)", ValueError),
        ("np.sqrt.reduce(a)", ValueError),
        ("np.bitwise_or.reduce(a)", TypeError),
    ],
)
def test_bad_input_gets_numpys_exception(text, error):
    for a in (np.ones((2, 3)), xp.asarray(np.ones((2, 3)))):
        with pytest.raises(error):
            eval(text, {"np": np, "a": a})


def test_on_the_least_device_with_rows_of_groups_and_wide_indices(monkeypatch):
    import nv_runtime

    monkeypatch.setattr(recipes, "WIDE_FROM", 0)
    x = rng.integers(-(2**40), 2**40, (1100, 9))
    with open_device(**{**nv_runtime.PROFILES["minimum"], "max_groups": (8, 65535, 1)}) as device:
        d = xp.asarray(x)[::-1, 1:]
        same(d + 1, x[::-1, 1:] + 1)
        same(d.sum(1), x[::-1, 1:].sum(1))
    device.close()


def test_positions_and_counts_beyond_32_bits_reach_the_last_pass():
    rows = xp.arange(2**16 + 1, dtype=np.float32)[:, None]
    if rows.device.features.is_cpu:
        pytest.skip("2**32 elements take a processor too long")
    a = xp.broadcast_to(rows, (len(rows), 2**16))
    assert int(a.argmax()) == 2**32
    assert float(a.mean()) == pytest.approx(2**15, rel=1e-5)
