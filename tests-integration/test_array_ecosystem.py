"""Other libraries compute with numba_vulkan.numpy's arrays, and leave them on the device."""

import numpy as np
import pytest

import numba_vulkan.numpy as xp
from downloads import beyond_scalars
from programs import ROOT, python

TABLE = np.random.default_rng(0).random((12, 6))


def stays_on_the_device(compute, table=TABLE):
    """``compute`` gives a list of arrays, the same from the device's table as from the host's."""
    with beyond_scalars() as downloads:
        found = compute(xp.asarray(table))
        assert [type(a) for a in found] == [xp.ndarray] * len(found)
        xp.evaluate(*found)
    assert downloads == []
    for ours, expected in zip(found, compute(table), strict=True):
        np.testing.assert_allclose(ours.get(), expected, rtol=1e-9, atol=1e-12)


def test_numpys_own_functions():
    stays_on_the_device(
        lambda a: [
            np.concatenate([a, TABLE]),
            np.where(a > 0.5, a, 0),
            np.linalg.norm(a, axis=0),
            np.lib.stride_tricks.sliding_window_view(a, 2, axis=0),
            np.clip(a, a_min=0.2, a_max=0.7),
            np.ones(3, like=a),
            np.exp(a),
        ]
    )


def test_einops():
    einops = pytest.importorskip("einops")
    stays_on_the_device(
        lambda a: [
            einops.rearrange(a, "(b h) w -> h (w b)", b=3),
            einops.reduce(a, "(h 2) w -> w h", "max"),
            einops.repeat(a, "h w -> h w 2"),
            einops.pack([a, a[:, 0]], "h *")[0],
        ]
    )


def test_xarray():
    xarray = pytest.importorskip("xarray")

    def compute(a):
        a = xarray.DataArray(a, {"time": np.arange(12), "x": np.arange(6) * 0.5})
        results = [
            (a - a.mean("time")) / a.std("time"),
            a.where(a > 0.5).sum("x"),
            a.isel(time=[3, 1]).T,
            a.rolling(time=3).mean(),
            a.groupby(a.time % 3).max(),
            xarray.concat([a, np.sin(a)], "run").diff("x"),
            a.weighted(a.isel(x=0)).mean("time"),
            a.cumsum("time").shift(x=1),
        ]
        return [result.data for result in results]

    stays_on_the_device(compute)


def test_dask():
    da = pytest.importorskip("dask.array")

    def compute(table):
        a = da.from_array(table, chunks=(4, 3))
        results = [(a - a.mean(0)).T @ a, a.rechunk((6, 2)).std(1), (a + table)[::2].cumsum(0)]
        return list(da.compute(*results, scheduler="threads"))

    stays_on_the_device(compute)


def test_dask_names_an_array_by_its_contents():
    tokenize = pytest.importorskip("dask.array").core.tokenize
    tables = TABLE, TABLE.copy("F"), TABLE[::-1], TABLE.reshape(6, 12), TABLE.view(int), TABLE[:0]
    first, same, *others = (tokenize(xp.asarray(table)) for table in tables)
    assert first == same and len({first, *others}) == 5


ARRAY_API_MODE = """
import sys
sys.path.insert(0, sys.argv[1])

import sklearn
from scipy import cluster, fft, integrate, special, stats
from sklearn import metrics, preprocessing
from test_array_ecosystem import stays_on_the_device

stays_on_the_device(lambda a: [
    special.softmax(a, axis=1), special.logsumexp(a, axis=0), stats.zscore(a), stats.skew(a),
    fft.irfft(fft.rfft(a) ** 2), integrate.trapezoid(a), cluster.vq.whiten(a),
])
sklearn.set_config(array_api_dispatch=True)
stays_on_the_device(lambda a: [
    preprocessing.MinMaxScaler().fit_transform(a), preprocessing.normalize(a),
    metrics.pairwise.rbf_kernel(a), metrics.r2_score(a, a * a, multioutput="raw_values"),
])
"""


def test_scipy_and_scikit_learn_in_array_api_mode(tmp_path):
    pytest.importorskip("sklearn")
    python("-c", ARRAY_API_MODE, ROOT / "tests-integration", folder=tmp_path, SCIPY_ARRAY_API="1")
