"""Logic, statistics and the other mathematics, against NumPy."""

import datetime
from fractions import Fraction

import numpy as np
import pytest

import numba_vulkan.numpy as ours
from numpy_oracle import agree, both_raise, samples, table


@table("""
    xp.isclose(x, x[::-1]), xp.isclose(x, x, equal_nan=True), xp.allclose(m, m + 1e-7)
    xp.isclose(u, 300), xp.isclose(300, u)
    xp.cumsum(v, out=xp.zeros(7, int)), xp.add.reduceat(v, [0, 3], out=xp.zeros(2, int))
    xp.cumulative_sum(v, out=xp.zeros(8, int), include_initial=True)
    a = xp.asarray([-2, 3, -1, 2]); xp.power.accumulate(a[:2]), xp.power.reduceat(a, [0, 2])
    a = k.astype("M8[M]"); xp.maximum.accumulate(a), xp.minimum.reduceat(a, [0, 2])
    a = k.astype("m8[s]"); xp.add.at(a, [0, 0], a[2:].copy()); a, xp.cumsum(a, out=a.copy())
    a = xp.zeros(3); xp.nanquantile(e, 0.5, 0, a); a
    z.T[b.T], v[k.astype('u1')]
    z[b] = z[b] ** 2; z
    w = m.ravel()[: int(b.sum())]; m[b] = w.copy() if xp is np else w; m
    b**2, xp.power(b, 2), b**2.0, xp.signbit(xp.sum(x[3:4], initial=None))
    v[0, ...] = np.ones(1); b[0, 0] = [1]; v, b
    xp.array_equal(x, x), xp.array_equal(x, x, True), xp.array_equal(m, v)
    xp.array_equiv(s, [2.5, 2.5])
    xp.isposinf(x), xp.isneginf(x), xp.iscomplex(z), xp.isreal(m), xp.iscomplexobj(z)
    xp.isfortran(m.T)
    xp.count_nonzero(b), xp.count_nonzero(x), xp.count_nonzero(i, 1, keepdims=True)
    xp.select([m < 0, m < 5], [f, 2], -1), xp.select([b], [i], 0.5)
    xp.var(t), t.std((0, 2), ddof=1, keepdims=True), xp.var(i, 0), xp.std(z)
    xp.var(f, correction=1)
    xp.var(m, 1, where=b), xp.std(m, 0, mean=m.mean(0, keepdims=True)), xp.ptp(m, 0), xp.amax(m)
    a = xp.full(70000, 0.5, "f2"); xp.nanmean(a), xp.nanvar(a[:2])
    xp.average(m), xp.average(t, (2, 0), m[:2].T + 9, True), xp.average(i, 1, k, keepdims=True)
    xp.nansum(h, 1), xp.nanprod(h, 0), xp.nanmean(h, 1), xp.nanmax(h, 1), xp.nanmin(h)
    xp.nanmean(i)
    xp.nanvar(h, 1, ddof=2), xp.nanstd(h, 0), xp.nanargmax(h, 0), xp.nanargmin(h)
    xp.median(v), xp.median(i, 1), xp.median(t, (0, 2), keepdims=True), xp.median(h, 0)
    xp.median(e, 0)
    xp.nanmedian(h, 1), xp.median(x[1:2]), xp.median(f)
    xp.quantile(t, [[0.1], [1]], (0, 2), keepdims=True), xp.percentile(i, 30), xp.quantile(f, 0.3)
    xp.nanquantile(h, [0.2, 0.5], 1), xp.nanpercentile(h, s), xp.quantile(h[:3], 0.5, 1)
    xp.quantile(i, 0.4, method="lower")
    xp.quantile(m, [0, 0.5, 1], 1, method="inverted_cdf", weights=k)
    xp.cov(m), xp.cov(v, v * v, bias=True), xp.cov(z, rowvar=False), xp.cov(v)
    xp.cov(m, fweights=k, aweights=k + 0.5)
    xp.corrcoef(m), xp.corrcoef(z), xp.corrcoef(v)
    xp.round(m / 7, 2), xp.round(i * 7, -1), xp.around(z / 3, 1), xp.round(x), i.round(), xp.fix(m)
    xp.angle(z, True), xp.angle(m), xp.real(z), xp.imag(m), xp.real_if_close(m + 1e-18j), z.conj()
    xp.clip(m, 0, 5), xp.clip(m, max=k), xp.clip(i, a_min=1, a_max=None), m.clip(None, 2)
    xp.nan_to_num(x), xp.nan_to_num(x, nan=1, posinf=2, neginf=3), xp.nan_to_num(x + 1j)
    xp.nan_to_num(i)
    xp.nan_to_num(x[:1], copy=False); x
    xp.sinc(m), xp.sinc(k), [xp.i0(s * n) for n in (0, -3, 7.9, 8.1, 200)]
    [window(n) for n in (0, 1, 6) for window in (xp.bartlett, xp.blackman, xp.hamming, xp.hanning)]
    xp.kaiser(5, 3)
    xp.diff(t, 2), xp.diff(b, axis=0), xp.diff(m, prepend=0, append=m), xp.diff(v, 9)
    xp.ediff1d(m, 1, [2, 3])
    xp.gradient(m), xp.gradient(k, 0.5, edge_order=2)
    xp.gradient(m, 2, k.cumsum() + xp.arange(4), edge_order=2)
    xp.gradient(m, xp.arange(4) ** 2, axis=1), xp.trapezoid(m, k), xp.trapezoid(m, dx=2, axis=0)
    xp.trapezoid(m, m * m, axis=0)
    xp.unwrap(m), xp.unwrap(i, period=4, axis=0), xp.unwrap(v, 9)
    xp.interp(k / 2, k[k.argsort()], x[1:]), xp.interp(f, [0, 1, 1, 9], k), xp.interp(e, k, k)
    xp.interp(m, [-3, 0, 2, 9], k), xp.interp(x, [0, 1.5], [1, 2j], -1, 7)
    xp.interp(v, k, m[0], period=5), xp.interp(1, [1], [4])
    [xp.convolve(*a, mode) for a in ((v, m[0]), (m[0], v)) for mode in ("full", "same", "valid")]
    [xp.correlate(*a, mode) for a in ((v, m[0]), (m[0], v)) for mode in ("full", "same", "valid")]
    xp.correlate(z[0], z[1, :2], "full"), xp.convolve(k, k), xp.convolve(v, x[1:3])
    xp.convolve(b[0], b[1])
    xp.poly(k), xp.poly([1j, -1j]), xp.poly(z[0]), xp.polydiv(v, k), xp.polydiv(k, v)
    xp.polyval(k, m), xp.polyadd(k, v), xp.polysub(k, v), xp.polymul(k[1:], k), xp.polyder(k, 2)
    xp.polyint(k, 2, [1, 2])
""")
def test_values(body):
    agree(body)


@pytest.mark.filterwarnings("ignore::numba_vulkan.numpy.HostWarning")
@table("""
    xp.polyfit(v, v**3, 2), xp.polyfit(v, xp.stack([v**3, abs(v)], 1), 1, w=abs(v), cov=True)
    xp.sort(xp.roots([0, 1, -3, 2, 0]).real)
""")
def test_polynomials_that_borrow_the_host(body):
    agree(body, rtol=1e-11)


@pytest.mark.parametrize(
    "method",
    """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
    weibull linear median_unbiased normal_unbiased lower higher midpoint nearest""".split(),  # noqa: SIM905
)
def test_each_method_of_quantiles(method):
    q = np.arange(25) / 24
    agree(lambda xp: xp.nanquantile(samples(xp)["h"], q, 1, method=method))


@table("""
    xp.isclose(m, v)
    xp.isposinf(z)
    xp.select([m], [m])
    xp.var(m, 2)
    xp.var(m, ddof=1, correction=1)
    xp.average(m, weights=k)
    xp.average(m, 0, k)
    xp.average(k, weights=k * 0)
    xp.nanargmax(h, 1)
    xp.nanmax(e, 0)
    xp.quantile(m, 1.5)
    xp.quantile(e, 0.5, 0)
    xp.percentile(m, -1)
    xp.quantile(z, 0.5)
    xp.quantile(m, 0.5, method="best")
    xp.quantile(k, 0.5, weights=k)
    xp.cov(t)
    xp.cov(m, fweights=k - 1)
    xp.diff(s)
    xp.diff(m, -1)
    xp.ediff1d(k, 0.5)
    xp.gradient(v[:1])
    xp.gradient(m, 1, 2, 3)
    xp.gradient(v, k)
    xp.interp(v, k, v)
    xp.interp(v, [], [])
    xp.convolve(v, [])
    xp.convolve(v, v, "half")
    xp.convolve(m, v)
    xp.add.reduce(e, initial=None)
    xp.prod(m, initial=None, where=b)
    xp.power.accumulate(k - 1)
    xp.power.reduceat(k - 1, [0, 2])
    z[b] = v[:2]; z
    v[0] = [1]; v
    k[0] = [1]; k
    v[0] = np.ones(1); v
    v[0, ...] = [1]; v
""")
def test_bad_input(body):
    both_raise(body)


@pytest.mark.parametrize(
    "function",
    [
        *(ours.median, ours.nanmean, ours.var, ours.gradient, ours.fft.fft, ours.linalg.det),
        lambda a: ours.quantile(a, 0.5),
    ],
)
def test_times_are_not_taken_for_their_counts(function):
    with pytest.raises(TypeError, match=r"takes numbers, not timedelta64\[s\]. Count in a unit"):
        function(ours.asarray(np.array([[1, 2], [6, 11]], "m8[s]")))


@pytest.mark.parametrize(
    ("dtype", "value"), [("U1", "1"), ("i8", Fraction(1)), ("M8[D]", datetime.date(1970, 1, 2))]
)
def test_what_a_device_cannot_compare_is_not_called_unequal(dtype, value):
    host = np.ones(2, int).astype(dtype)
    assert (host == value).all()
    with pytest.raises(TypeError, match="a device cannot compare"):
        ours.asarray(host) == value  # noqa: B015


def test_bfloat16_counts_as_float32_in_quantiles_and_variances():
    host = np.array([3, np.nan, 1, 2.5, 1], np.float32)
    a = ours.asarray(host.astype(pytest.importorskip("ml_dtypes").bfloat16))
    for function in (np.median, np.nanmedian, lambda x: np.quantile(x[2:4], 0.25)):
        np.testing.assert_array_equal(function(a).get(), function(host), strict=True)
    np.testing.assert_array_equal(a[2:4].var().get(), host[2:4].var(), strict=True)
