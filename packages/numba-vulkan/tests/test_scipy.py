import importlib
import itertools

import numpy as np
import pytest
import scipy.fft

import numba_vulkan.numpy as xp
import numba_vulkan.scipy
from numpy_oracle import agree, both_raise, table

MODES = "constant grid-constant nearest mirror reflect wrap grid-wrap".split()  # noqa: SIM905


def with_scipy(body):
    """Gives the body a namespace that has SciPy's modules, or ours, as attributes."""

    class Namespace:
        def __init__(self, arrays):
            self.arrays = arrays

        def __getattr__(self, name):
            if name not in numba_vulkan.scipy.__all__:
                return getattr(self.arrays, name)
            parent = "scipy" if self.arrays is np else "numba_vulkan.scipy"
            return importlib.import_module(f"{parent}.{name}")

    return lambda arrays: body(Namespace(arrays))


@table("""
    S = xp.special; [g(m / 9) for g in (S.erf, S.erfc, S.gamma, S.gammaln, S.exp10, S.ndtr)]
    S = xp.special; S.expit(m), S.logit(abs(m) / 17), S.erf(f), S.xlogy(i, k), S.xlog1py(i, k)
    F = xp.fft; F.fft(z, 5, 0, None, True), F.hfft2(z), F.ihfftn(m, workers=2), F.fftn(z, 3, 0)
    F = xp.fft; [g(m, n) for g in (F.dct, F.idct, F.dst, F.idst) for n in (1, 2, 3, 4)]
    F = xp.fft; [g(m, n, 5, 0, 'ortho') for g in (F.dct, F.idst) for n in (1, 2, 3, 4)]
    F = xp.fft; F.dctn(z, norm='forward'), F.idstn(t, 3, (2, 2))
    [xp.linalg.solve_triangular(z[:, :3], m, how, low) for how in 'NTC' for low in (True, False)]
    xp.linalg.solve_triangular(m[:, :3], v[:3], unit_diagonal=True)
    xp.linalg.toeplitz(z[0]), xp.linalg.toeplitz(v, m[0]), xp.linalg.block_diag(m, i, v)
    [xp.signal.convolve(m, t[0, :2, :2], mode) for mode in ('full', 'same', 'valid')]
    [xp.signal.correlate(v[:2], v, mode) for mode in ('full', 'same', 'valid')]
    xp.signal.convolve(i, i), xp.signal.convolve(i, i, method='fft'), xp.signal.correlate(z, z)
    [xp.signal.fftconvolve(z[:2, :2], m, mode) for mode in ('full', 'same', 'valid')]
    [xp.signal.oaconvolve(m, m[:1, :2], 'same', 1), xp.signal.fftconvolve(m[:1], m, 'same')]
    [xp.signal.convolve2d(m, m[:2, :2], 'same', edge, 3) for edge in ('fill', 'wrap', 'symm')]
    [xp.signal.correlate2d(m, m[:2, :2], mode, 'symm') for mode in ('full', 'same', 'valid')]
    N = xp.ndimage; N.correlate(t, t[:, :2, 1:], origin=(-1, 0, 1)), N.convolve(t, m, axes=(1, 2))
    [xp.ndimage.correlate(a, m[:2, :3], origin=(0, -1), axes=(-1, 0)) for a in (m, t)]
    xp.special.xlogy([0, 2], [0, 3]), xp.special.xlog1py(3, k)
    N = xp.ndimage; N.correlate(h, xp.eye(2)), N.convolve(z, z), N.correlate(z, z), N.convolve(i, i)
    N = xp.ndimage; N.convolve1d(t, v[:4], 1, origin=1), N.correlate1d(m, v, 0, xp.empty((3, 4)))
    N = xp.ndimage; N.gaussian_filter(t, (1, 0, 2), (0, 0, 1)), N.gaussian_filter1d(m, 1, 0, 2)
    N = xp.ndimage; N.uniform_filter(t, (2, 1, 3), origin=(-1, 0, 1)), N.uniform_filter(u, 4)
    N = xp.ndimage; N.zoom(m, (2, 1.6)), N.zoom(m, 2, order=1, mode='nearest', grid_mode=True)
    N = xp.ndimage; N.zoom(u, 1.7), N.zoom(z, 2), N.shift(m, (0.3, -1)), N.spline_filter(m, 5)
    N = xp.ndimage; N.rotate(m, 30), N.rotate(m, 90), N.rotate(m, -100, reshape=False, order=1)
    N = xp.ndimage; N.affine_transform(m, [[1, 0.2, 0.1], [0, 0.7, 0.3]], output_shape=(2, 5))
    N = xp.ndimage; N.label(b), N.label(b, N.generate_binary_structure(2, 2)), N.label(t > 4)
""")
def test_functions_are_scipys(body):
    agree(with_scipy(body), rtol=2e-7)


@table("""
    xp.signal.convolve(m, v)
    xp.signal.convolve(m, m.T, 'valid')
    xp.signal.fftconvolve(m, m, 'most')
    xp.ndimage.correlate(m, v)
    xp.ndimage.convolve(m, m, origin=2)
    xp.ndimage.gaussian_filter(m, (1, 2, 3))
    xp.ndimage.uniform_filter(m, mode='edge')
    xp.ndimage.map_coordinates(m, m)
    xp.ndimage.zoom(m, 2, order=6)
    xp.linalg.solve_triangular(xp.zeros((2, 2)), v[:2])
    xp.fft.dct(v, 5)
""")
def test_bad_calls_raise_as_scipys(body):
    both_raise(with_scipy(body))


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_continues_the_image_as_scipy_does(mode):
    rng = np.random.default_rng(0)
    image, weights, points = (
        rng.random((20, 23)),
        rng.random((45, 2)),
        rng.uniform(-50, 70, (2, 300)),
    )
    points[:, :100] = rng.uniform(-2, 24, (2, 100))

    def body(xp):
        given = xp.asarray(image)
        return [
            xp.ndimage.convolve(given, xp.asarray(weights), mode=mode, cval=2),
            *(xp.ndimage.map_coordinates(given, points, None, n, mode, 2) for n in (0, 1, 3, 4)),
        ]

    agree(with_scipy(body), rtol=1e-9)


def test_long_winding_regions_get_one_label():
    rng = np.random.default_rng(0)
    snake = np.ones((41, 40), bool)
    for row, side in zip(range(1, 41, 2), itertools.cycle([slice(1, None), slice(-1)])):
        snake[row, side] = False
    for image in snake, rng.random((60, 70)) < 0.58:
        agree(with_scipy(lambda xp: xp.ndimage.label(xp.asarray(image))))  # noqa: B023


def test_scipy_takes_the_transforms_as_a_back_end():
    with scipy.fft.set_backend(numba_vulkan.scipy.fft):
        found = scipy.fft.fft(xp.ones(4, complex))
    assert isinstance(found, xp.ndarray) and found.tolist() == [4, 0, 0, 0]
