"""Scans, selections, sorts and counts of random shapes, strides, axes and dtypes, against NumPy.

``python test_algorithms_properties.py COUNT`` runs more seeds, with every dtype and larger arrays.
"""

import sys

import numpy as np
import pytest

import numba_vulkan.numpy as xp
from numpy_oracle import agree


class Draw:
    """One random view of a random array, which it can make in either library."""

    def __init__(self, seed, dtypes, most):
        self.rng = rng = np.random.default_rng(seed)
        ndim = rng.integers(1, 4)
        shape = (most ** (rng.dirichlet([0.5] * ndim) * rng.uniform(0.3, 1))).astype(int) + 1
        dtype, spread = np.dtype(rng.choice(dtypes)), rng.choice([3, 100, 2**40])
        with np.errstate(over="ignore"):
            self.base = rng.integers(-spread, spread, shape).astype(dtype)
        if dtype.kind == "c":
            self.base.imag = rng.integers(0, 3, shape)
        if dtype.kind in "fc" and rng.random() < 0.5:
            self.base[rng.random(shape) < 0.05] = np.nan
        self.steps = tuple(slice(None, None, rng.choice([1, 1, -1, 2])) for _ in shape)
        self.axes, self.axis = rng.permutation(ndim).tolist(), int(rng.integers(ndim))
        self.shape = self.view(np).shape
        extent = self.shape[self.axis]
        self.index = rng.integers(-extent, extent, rng.integers(2 * extent))
        self.key = (slice(None),) * self.axis + (self.index,)
        self.mask = rng.random(self.shape) < rng.random()

    def view(self, library):
        return library.asarray(self.base.copy())[self.steps].transpose(self.axes)

    def exact(self, library):
        """Small whole numbers, whose sums no order of adding can round."""
        dtype = "f4" if self.base.dtype == "f2" else self.base.dtype
        return library.asarray(self.mask.astype(dtype)[::-1])[::-1]


def scan(library, draw):
    return library.cumsum(draw.exact(library), draw.axis)


def ranges(library, draw):
    return library.add.reduceat(draw.exact(library), abs(draw.index[:40] + 1) // 2, draw.axis)


def mask(library, draw):
    return draw.view(library)[library.asarray(draw.mask)], library.nonzero(draw.exact(library))


def gather(library, draw):
    return library.take(draw.view(library), library.asarray(draw.index), draw.axis)


def scatter(library, draw):
    a = draw.view(library)
    a[draw.key] = library.flip(a[draw.key], draw.axis)
    return a


def update(library, draw):
    a = draw.exact(library)
    library.add.at(a, draw.key, a[draw.key])
    return a


def sort(library, draw):
    a = draw.view(library)
    return library.sort(a, draw.axis), library.argsort(a, draw.axis, "stable")


def search(library, draw):
    a = draw.view(library)
    return library.searchsorted(library.sort(a.ravel()[::3]), a, ["left", "right"][draw.axis % 2])


def count(library, draw):
    values = draw.view(library).real
    counts, _ = library.histogram(values, np.sort(np.r_[-2, draw.index, 50]))
    return counts, library.bincount(library.asarray(abs(draw.index)))


ALGORITHMS = [scan, ranges, mask, gather, scatter, update, sort, search, count]


def check(algorithm, seeds, dtypes, most):
    for seed in seeds:
        draw = Draw(seed, dtypes, most)
        try:
            agree(lambda library, draw=draw: algorithm(library, draw), rtol=0)
        except Exception as error:
            error.add_note(f"seed {seed}: {draw.base.dtype} {draw.shape}, axis {draw.axis}")
            raise


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda algorithm: algorithm.__name__)
def test_results_are_numpys(algorithm):
    check(algorithm, range(8), ["f4"], 20_000)


if __name__ == "__main__":
    for algorithm in ALGORITHMS:
        check(algorithm, range(int(sys.argv[1])), list("?bBhHiIqQefdFD"), 3_000_000)
        print(algorithm.__name__, "agrees on", xp.zeros(0).device.name, flush=True)
