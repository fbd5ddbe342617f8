"""The library's product on matrix cores. Its kernel runs on any device, so each tests it."""

import ml_dtypes
import numpy as np
import pytest

import numba_vulkan as nv
from numba_vulkan import numpy as xp
from numba_vulkan.algorithms import half_products
from numba_vulkan.algorithms.matmul import matmul
from numba_vulkan.algorithms.stacks import stack_of
from numba_vulkan.numpy.array import unwrap

RANDOM = np.random.default_rng(0)
#: Each makes a view of a larger array. The first two need no copy where the sizes are round.
VIEWS = {
    "C": lambda x, m, n: x[:, :m, 8 : 8 + n],
    "F": lambda x, m, n: x[:, 16 : 16 + n, :m].swapaxes(1, 2),
    "odd": lambda x, m, n: x[::-1, 1 : 1 + m, 3 : 3 + 2 * n : 2],
}


def check(dtype, views, count, rows, columns, terms):
    side = -(-max(rows, columns, terms) // 4) * 8 + 16
    host = RANDOM.integers(-4, 5, (2, count, side, side)).astype(dtype)
    shapes, stream = ((rows, terms), (terms, columns)), nv.get_device().default_stream
    stacks, expected = [], []
    for whole, view, shape in zip(host, views, shapes, strict=True):
        expected.append(VIEWS[view](whole, *shape).astype(np.float32))
        # Whatever lies around the operands must not reach the result.
        whole[...] = np.nan
        VIEWS[view](whole, *shape)[...] = expected[-1]
        part = xp.asarray(nv.to_device(whole))
        stacks.append(stack_of(unwrap(VIEWS[view](part, *shape)), (count, *shape), stream))
    c = nv.device_array((count, rows, columns), dtype)
    assert half_products.multiply_halves(c, *stacks, terms, stream)
    np.testing.assert_array_equal(c.copy_to_host(), np.matmul(*expected).astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "views"),
    [(np.float16, "CC"), (ml_dtypes.bfloat16, "FF"), (np.float16, ("odd", "odd"))],
)
def test_any_shape_and_layout(dtype, views):
    for sizes in (2, 32, 32, 64), (1, 40, 72, 32), (3, 33, 17, 45), (1, 16, 70, 100):
        check(dtype, views, *sizes)


@pytest.mark.parametrize("views", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("tiling", half_products._TILINGS)
def test_each_tiling_of_gpus(tiling, views, monkeypatch):
    features = nv.get_device().features
    if features.is_cpu or not tiling.fits(features):
        pytest.skip("it is too large for this device")
    monkeypatch.setattr(half_products, "_tiling", lambda *sizes: tiling)
    check(np.float16, views, 2, 264, 296, 96)


def test_the_product_broadcasts_and_sums_in_float32():
    a, b = np.ones((3, 1, 20, 1024), np.float16), np.full((2, 1024, 24), 3, np.float16)
    b[1] = 1 / 3
    found = matmul(nv.to_device(a), nv.to_device(b), nv.get_device().default_stream).copy_to_host()
    np.testing.assert_array_equal(found, (a.astype(float) @ b).astype(np.float16))
