"""Random numbers: the published vectors of Philox, and each distribution against SciPy's."""

import pickle

import numpy as np
import pytest
from scipy import stats

import numba_vulkan as nv
import numba_vulkan.numpy as xp
from numba_vulkan.algorithms.random import philox
from numpy_oracle import agree, both_raise, table

COUNT = 20_000
#: The seeds are fixed, so a right generator passes every time.
UNLIKELY = 1e-4


def test_philox_gives_the_vectors_that_its_authors_publish():
    @nv.jit(narrow=False)
    def run(key, draw, index, turn, out):
        out[0], out[1] = philox.block((key, draw, index), turn)

    def words(c0, c1, c2, c3, k0, k1):
        out = np.zeros(2, np.uint64)
        key, draw = np.uint64(k1 << 32 | k0), np.uint64(c3 << 32 | c2)
        run[1, 1](key, draw, (c1 & 0xFF) << 32 | c0, c1 >> 8, out)
        return f"{out[0]:016x}{out[1]:016x}"

    assert words(*[0] * 6) == "6627e8d5e169c58dbc57ac4c9b00dbd8"
    assert words(*[0xFFFFFFFF] * 6) == "408f276d41c83b0ea20bc7c66d5451fd"
    pi = 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0
    assert words(*pi) == "d16cfe0994fdcceb5001e42024126ea1"


def philox_on_the_host(seed, draw, index):
    key = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    (k1, k0), c = divmod(key, 2**32), [index, 0, draw, 0]
    for _ in range(10):
        (p1, p0), (q1, q0) = divmod(0xD2511F53 * c[0], 2**32), divmod(0xCD9E8D57 * c[2], 2**32)
        c = [q1 ^ c[1] ^ k0, q0, p1 ^ c[3] ^ k1, p0]
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c[0] << 96 | c[1] << 64 | c[2] << 32 | c[3]


@pytest.mark.parametrize("small", [False, True])
def test_a_seed_gives_the_same_numbers_on_every_device(small, request):
    if small:
        request.getfixturevalue("small_device")
    rng, span = xp.random.default_rng(7), 3 * 2**61 + 5
    bits = [[philox_on_the_host(7, draw, i) for i in range(50)] for draw in range(3)]
    assert rng.random((5, 10)).ravel().tolist() == [(b >> 75) / 2**53 for b in bits[0]]
    assert rng.random(50, np.float32).tolist() == [(b >> 104) / 2**24 for b in bits[1]]
    assert rng.integers(-9, span - 9, 50).tolist() == [(b * span >> 128) - 9 for b in bits[2]]


CONTINUOUS = [
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("normal", (2, 3), stats.norm(2, 3)),
    ("lognormal", (0, 0.5), stats.lognorm(0.5)),
    ("exponential", (2,), stats.expon(0, 2)),
    ("rayleigh", (2,), stats.rayleigh(0, 2)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("standard_cauchy", (), stats.cauchy()),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("wald", (2, 3), stats.invgauss(2 / 3, 0, 3)),
    *[("vonmises", (0, kappa), stats.vonmises(kappa)) for kappa in (1e-9, 0.1, 4, 1e4, 1e7)],
    *[("gamma", (shape, 2), stats.gamma(shape, 0, 2)) for shape in (0.1, 1, 7.5, 1e6)],
    *[("beta", ab, stats.beta(*ab)) for ab in ((2, 5), (0.01, 0.5))],
    ("chisquare", (3,), stats.chi2(3)),
    ("noncentral_chisquare", (3, 2), stats.ncx2(3, 2)),
    ("f", (3, 7), stats.f(3, 7)),
    ("noncentral_f", (3, 7, 2), stats.ncf(3, 7, 2)),
    ("standard_t", (4,), stats.t(4)),
]
DISCRETE = [
    ("integers", (-3, 40), stats.randint(-3, 40)),
    *[("poisson", (mean,), stats.poisson(mean)) for mean in (0.3, 9.9, 10, 77.7, 1e4, 1e15)],
    *[
        ("binomial", np_, stats.binom(*np_))
        for np_ in ((7, 0.3), (20, 0.5), (300, 0.9), (10**6, 3e-6), (10**12, 0.4))
    ],
    ("negative_binomial", (3.5, 0.2), stats.nbinom(3.5, 0.2)),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("logseries", (0.8,), stats.logser(0.8)),
    ("zipf", (2.5,), stats.zipf(2.5)),
    ("hypergeometric", (7, 5, 9), stats.hypergeom(12, 7, 9)),
    ("hypergeometric", (700, 900, 400), stats.hypergeom(1600, 700, 400)),
]


@pytest.mark.parametrize(("name", "arguments", "law"), CONTINUOUS)
def test_a_continuous_distribution(name, arguments, law):
    drawn = getattr(xp.random.default_rng(1), name)(*arguments, size=COUNT).get()
    assert drawn.dtype == np.float64
    assert stats.kstest(drawn, law.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(("name", "arguments", "law"), DISCRETE)
def test_a_discrete_distribution(name, arguments, law):
    drawn = getattr(xp.random.default_rng(2), name)(*arguments, size=COUNT).get()
    assert drawn.dtype == np.int64
    edges = np.unique(np.quantile(drawn, np.linspace(0.002, 0.998, 40), method="lower"))
    edges = edges[law.cdf(edges) < 1]
    counts = np.bincount(np.searchsorted(edges, drawn), minlength=len(edges) + 1)
    assert stats.chisquare(counts, COUNT * np.diff([0, *law.cdf(edges), 1])).pvalue > UNLIKELY


def test_float32_normals():
    drawn = xp.random.default_rng(3).standard_normal(COUNT, np.float32).get()
    assert drawn.dtype == np.float32
    assert stats.kstest(drawn, "norm").pvalue > UNLIKELY


def test_distributions_of_vectors():
    rng, p = xp.random.default_rng(4), np.array([0.1, 0.2, 0, 0.3, 0.4])
    counts = rng.multinomial(30, p, COUNT).get()
    assert (counts.sum(1) == 30).all()
    np.testing.assert_allclose(np.cov(counts.T), 30 * (np.diag(p) - np.outer(p, p)), atol=0.25)
    np.testing.assert_allclose(counts.mean(0), 30 * p, atol=0.1)
    shares = rng.dirichlet([1, 2, 5], COUNT).get()
    assert stats.kstest(shares[:, 1], stats.beta(2, 6).cdf).pvalue > UNLIKELY
    points = rng.multivariate_normal([1, -1], [[2, 1], [1, 3]], COUNT).get()
    np.testing.assert_allclose(np.cov(points.T), [[2, 1], [1, 3]], atol=0.1)
    np.testing.assert_allclose(points.mean(0), [1, -1], atol=0.05)


def test_choices_and_permutations():
    rng, p = xp.random.default_rng(5), np.array([0.5, 0, 0.2, 0.3])
    counts = np.bincount(rng.choice(4, COUNT, p=p).get())
    assert counts[1] == 0 and stats.chisquare(counts[p > 0], COUNT * p[p > 0]).pvalue > UNLIKELY
    assert sorted(rng.choice(xp.arange(4) * 2, 3, False, p).tolist()) == [0, 4, 6]
    for n in 600, 70_000, 10**15:
        drawn = rng.choice(n, 600, replace=False).tolist()
        assert len(set(drawn)) == 600 and min(drawn) >= 0 and n / 2 < max(drawn) < n
    orders = rng.permuted(xp.tile(xp.arange(3), (6000, 1)), axis=1).get()
    found, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(found) == 6 and stats.chisquare(counts).pvalue > UNLIKELY
    rows = xp.arange(40).reshape(20, 2)
    rng.shuffle(rows)
    assert sorted(rows.tolist()) == np.arange(40).reshape(20, 2).tolist() != rows.tolist()


def test_seeds_and_states():
    xp.random.seed(3)
    state, first = xp.random.get_state(), xp.random.rand(4).tolist()
    assert xp.random.rand(4).tolist() != first == xp.random.RandomState(3).rand(4).tolist()
    xp.random.set_state(state)
    assert xp.random.random_sample(4).tolist() == first
    rng = xp.random.default_rng(3)
    rng.random(4)
    assert pickle.loads(pickle.dumps(rng)).random(4).tolist() == rng.random(4).tolist()
    others = [*rng.spawn(2), xp.random.default_rng(), xp.random.default_rng()]
    assert len({tuple(other.random(4).tolist()) for other in others}) == 4


def test_a_recording_refuses_to_repeat_random_numbers():
    with pytest.raises(RuntimeError, match="random numbers"), nv.record():
        xp.random.rand(4)


@table("""
    r = xp.random.default_rng(0); r.normal(m, 0), r.normal(1, [0, 0], (3, 2)), r.binomial(k, 1)
    r = xp.random.default_rng(0); r.poisson(0, 2)
    r = xp.random.default_rng(0); r.integers(k, k + 1), r.integers(255, 256, 2, "u1")
    r = xp.random.default_rng(0); r.integers(0, size=0)
    r = xp.random.default_rng(0); r.integers(2**64 - 1, 2**64, 2, "u8"), r.gamma(0, size=2)
    r = xp.random.default_rng(0); r.geometric(1, 2), len(r.bytes(5))
    xp.random.randn(2, 3) * 0, xp.random.randint(1, size=2)
""")
def test_distributions_of_one_value(body):
    agree(body)


@table("""
    xp.random.default_rng(-1)
    xp.random.normal(0, -1)
    xp.random.normal(0, m)
    xp.random.normal(m, 1, 4)
    xp.random.uniform(0, np.inf)
    xp.random.binomial(3, 1.5)
    xp.random.poisson(np.nan)
    xp.random.randint(0)
    xp.random.randint(0, 300, dtype="u1")
    xp.random.randint(k, 2)
    xp.random.randint(3, dtype=float)
    xp.random.rand(-1)
    xp.random.choice(0)
    xp.random.choice(3, 4, False)
    xp.random.choice(2, p=[0.5, 0.6])
    xp.random.choice(2, p=[1.5, -0.5])
    xp.random.default_rng().random(2, int)
    xp.random.multinomial(3, [0.9, 0.9, 0])
""")
def test_bad_input(body):
    both_raise(body)
