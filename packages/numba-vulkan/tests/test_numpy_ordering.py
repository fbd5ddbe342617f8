"""Running totals, sorting, searching, sets and histograms, against NumPy."""

import numpy as np
import pytest

import numba_vulkan.numpy as xp
from numpy_oracle import agree

_rng = np.random.default_rng(0)
INTS = _rng.integers(-3, 9, (4, 5, 6))
FLOATS = (_rng.integers(-20, 20, (6, 50)) / 4).astype(np.float32)
HOLES = np.where(_rng.random(FLOATS.shape) < 0.1, np.float32("nan"), FLOATS)
COMPLEX = np.stack([HOLES[0] // 3, HOLES[1] // 3], -1).view(np.complex64)[:, 0]


def cases(host, *functions):
    return [pytest.param(host, f, id=f"line {f.__code__.co_firstlineno}") for f in functions]


def needing(name, *params):
    mark = pytest.mark.skipif(not hasattr(np, name), reason=f"this NumPy has no {name}")
    return [pytest.param(*param.values, id=param.id, marks=mark) for param in params]


@pytest.mark.parametrize(
    ("host", "function"),
    [
        *cases(
            INTS,
            lambda xp, a: (
                xp.cumsum(a),
                xp.cumsum(a.T, 1),
                xp.cumsum(a[0, 0, 0]),
                xp.cumsum(a[:0]),
            ),
            lambda xp, a: (xp.cumsum(a > 2, -1), xp.cumprod(a.astype("i1"), 0)),
            lambda xp, a: xp.cumsum(a, 1, out=xp.zeros(a.shape, np.float32)),
            lambda xp, a: (xp.maximum.accumulate(a, 2), xp.logical_or.accumulate(a > 6)),
            lambda xp, a: (xp.add.reduceat(a, [0, 3, 1, 1], 1), xp.add.reduceat(a, [], 2)),
            lambda xp, a: (xp.sort(a, 0), xp.sort(a, None), xp.sort(a[:, :0], 1), xp.sort(a > 0)),
            lambda xp, a: xp.argsort(a.astype("i2")[::-1], 1, "stable"),
            lambda xp, a: (xp.lexsort(a[0] // 4), xp.lexsort((a[0], a[1] // 5), 0)),
            lambda xp, a: xp.partition(a, [1, -1], 1)[:, 1],
            lambda xp, a: xp.unique(a.ravel(), True, True, True),
            lambda xp, a: xp.unique(a[:, :2, 0].T // 6, True, False, True, axis=1),
            lambda xp, a: (xp.isin(a, [1, 3]), xp.isin(a, []), xp.isin(a, a[0, 0], invert=True)),
            lambda xp, a: xp.intersect1d(a[0, 0], a[1], return_indices=True),
            lambda xp, a: [f(a[0, 0], a[1, 0]) for f in (xp.union1d, xp.setdiff1d, xp.setxor1d)],
            lambda xp, a: (xp.bincount(abs(a.ravel())), xp.bincount(a[0, 0, :0], minlength=3)),
            lambda xp, a: xp.bincount(abs(a[0].ravel()), a[1].ravel(), 20),
            lambda xp, a: (*xp.histogram(a, 4), *xp.histogram(a, [0, 1, 1, 8])),
        ),
        *cases(
            FLOATS,
            lambda xp, a: xp.searchsorted(xp.sort(a[0]), a, "right"),
            lambda xp, a: xp.searchsorted(a[0], 0.5, sorter=xp.argsort(a[0])),
            lambda xp, a: (xp.digitize(a, [-1, 0, 2]), xp.digitize(a, [2, 0, -1], True)),
            lambda xp, a: (*xp.histogram(a), *xp.histogram(a, 7, (-1, 2.5), True)),
            lambda xp, a: xp.histogram(a, 5, (a[0].min(), 5), weights=a),
            lambda xp, a: [xp.histogram_bin_edges(a, r) for r in ("auto", "fd", "scott", "doane")],
            lambda xp, a: xp.histogram2d(a[0], a[1], (3, [-5, 0, 1]), weights=a[2]),
            lambda xp, a: xp.histogramdd(a[:3].T, 3, [(0, 2), None, None], True)[0],
        ),
        *cases(
            HOLES,
            lambda xp, a: (xp.nancumsum(a, 0), xp.cumsum(a, 0), xp.cumsum(a[:, :8].astype("e"), 1)),
            lambda xp, a: (xp.sort(a), xp.sort(a.astype("e"), 0), xp.isin(a, a[0])),
            lambda xp, a: xp.unique(a, return_counts=True),
        ),
        *cases(
            COMPLEX,
            lambda xp, a: (xp.argsort(a, kind="stable"), xp.sort(a), xp.nancumsum(a)),
            lambda xp, a: [xp.searchsorted(xp.sort(a), a, side) for side in ("left", "right")],
        ),
        *cases(np.array(["2026", "NaT", "1900", "NaT"], "M8[D]"), lambda xp, a: xp.unique(a)),
        *needing(
            "cumulative_sum",
            *cases(
                HOLES,
                lambda xp, a: xp.cumulative_sum(a, axis=0, include_initial=True),
                lambda xp, a: xp.unique_all(a),
            ),
        ),
    ],
)
def test_results_are_numpys(host, function):
    agree(lambda library: function(library, library.asarray(host)))


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (np.exceptions.AxisError, lambda xp, a: xp.cumsum(a, 3)),
        (np.exceptions.AxisError, lambda xp, a: xp.sort(a[0, 0, 0])),
        (ValueError, lambda xp, a: xp.sort(a, kind="best")),
        (ValueError, lambda xp, a: xp.partition(a, 6)),
        (TypeError, lambda xp, a: xp.less.accumulate(a)),
        (IndexError, lambda xp, a: xp.add.reduceat(a, [4])),
        (ValueError, lambda xp, a: xp.bincount(a.ravel())),
        (TypeError, lambda xp, a: xp.bincount(a.ravel() / 2)),
        (ValueError, lambda xp, a: xp.histogram(a, [2, 1])),
        (ValueError, lambda xp, a: xp.histogram(xp.asarray(HOLES))),
        (ValueError, lambda xp, a: xp.digitize(a, [1, 3, 2])),
        (ValueError, lambda xp, a: xp.choose(a, [1, 2])),
    ],
)
def test_bad_input_raises_numpys_exception(error, function):
    for library in (np, xp):
        with pytest.raises(error):
            function(library, library.asarray(INTS))


def test_a_descending_sort_is_stable_with_nan_last():
    found = xp.argsort(xp.asarray(HOLES), descending=True)
    np.testing.assert_array_equal(found.get(), np.argsort(-HOLES, kind="stable"))


def test_large_integers_of_mixed_signs_are_told_apart():
    large = xp.asarray([2**62, 2**62 + 1, -1])
    assert xp.isin(large, np.array([2**62 + 1, 2**64 - 1], np.uint64)).tolist() == [0, 1, 0]
