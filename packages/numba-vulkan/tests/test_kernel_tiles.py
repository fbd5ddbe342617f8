"""nv.matrix against NumPy. A device with matrix cores runs each test with and without them."""

import ml_dtypes
import numpy as np
import pytest
from numba.core.errors import TypingError

import numba_vulkan as nv
from kernel_checks import run
from numba_vulkan.runtime import open_device

RANDOM = np.random.default_rng(0)
window, multiply_add = nv.matrix.window, nv.matrix.multiply_add


def whole_numbers(shape, dtype, order="C"):
    """Their products and sums are exact, in whatever order they are taken."""
    return RANDOM.integers(-100, 100, shape).astype(dtype, order=order)


@pytest.fixture(scope="module")
def without_cores():
    if not nv.get_device().features.matrix_shapes:
        pytest.skip("the device has no matrix cores to mask")
    return open_device(matrix_shapes=())


@pytest.fixture(params=["as_it_is", "without_cores"])
def device(request):
    masked = request.param == "without_cores"
    with request.getfixturevalue(request.param) if masked else nv.get_device() as chosen:
        yield chosen


@nv.jit
def product(a, b, c, first):
    row = nv.local_id(1) // 4 * 16  # A group is 8 x 8, and so two warps.
    sums = nv.matrix.load(c, row, 0, (16, 16))
    for k in range(first, a.shape[1] - 31, 32):
        sums = multiply_add(window(a, row, k, (16, 32)), window(b, k, 0, (32, 16)), sums)
    nv.matrix.store(c, row, 0, sums)


@pytest.mark.parametrize(
    ("dtype", "summed", "orders"),
    [
        (np.float16, np.float32, "CC"),
        (ml_dtypes.bfloat16, np.float32, "FC"),
        (np.int8, np.int32, "CF"),
    ],
)
def test_products_are_exact_whether_or_not_their_rows_are_aligned(device, dtype, summed, orders):
    for terms, first in (64, 0), (67, 0), (80, 3):
        a, b = map(whole_numbers, [(32, terms), (terms, 16)], [dtype] * 2, orders)
        c, used = whole_numbers((29, 13), summed), slice(first, first + 64)
        expected = c + (a[:, used].astype(summed) @ b[used].astype(summed))[:29, :13]
        product[1, (8, 8)](a, b, c, first)
        np.testing.assert_array_equal(c, expected)
    offered = any(shape[0] == np.dtype(dtype).name for shape in device.features.matrix_shapes)
    kernel = list(product.kernels.values())[-1]
    assert ("CooperativeMatrixKHR" in kernel.shader.capabilities) == offered


def test_arithmetic_on_sums_knows_each_element(device):
    @nv.jit
    def masked(x, row, column, limit, bias):
        return x + bias[column] if column <= row + limit else -1.0

    def attend(a, bias, out):
        staged = nv.shared.array((16, 24), np.float16)
        nv.matrix.store(staged, 0, 0, nv.matrix.load(a, -2, 0, (16, 16)))
        nv.barrier()
        sums = nv.matrix.zeros((16, 16), np.float32)
        sums = multiply_add(window(staged, 0, 0, (16, 16)), window(staged.T, 0, 0, (16, 16)), sums)
        sums *= 0.5
        rows, columns = nv.matrix.rows(sums), nv.matrix.columns(sums)
        tile = nv.matrix.map(masked, 1 - sums + rows.astype(np.float32), rows, columns, 2, bias)
        nv.matrix.store(out[::-1], 0, 1, tile)

    a, bias = whole_numbers((11, 16), np.float64), np.arange(16.0)
    out = np.zeros((16, 18))
    run(attend, a, bias, out, threads=32)
    padded = np.pad(a, ((2, 3), (0, 0)))
    rows, columns = np.indices((16, 16))
    tile = np.where(columns <= rows + 2, 1 - padded @ padded.T / 2 + rows + bias, -1)
    np.testing.assert_array_equal(out[::-1], np.pad(tile, ((0, 0), (1, 1))))


def small(a, out):
    zeros = nv.matrix.zeros((8, 8), np.int32)
    sums = multiply_add(window(a, 0, 0, (8, 8)), window(a, 1, 0, (8, 8)), zeros)
    nv.matrix.store(out, 0, 0, sums)


def test_strided_factors_are_multiplied_and_checked():
    a, out = nv.to_device(whole_numbers((9, 16), np.int8))[:, ::2], np.zeros((8, 8), np.int32)
    kernel = run(small, a, out, threads=32, boundscheck=True)
    host = a.copy_to_host().astype(np.int32)
    np.testing.assert_array_equal(out, host[:8] @ host[1:])
    with pytest.raises(IndexError, match="a window of 8 from 1 is out of bounds for axis 0"):
        kernel[1, 32](a[:8], out)
    with pytest.raises(nv.UnsupportedError, match="a multiple of 32 threads"):
        kernel[1, 48](a, out)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: nv.matrix.zeros((16, 12), np.float32), "two multiples of 8"),
        (lambda a: nv.matrix.zeros((128, 128), np.float32), "at most 8,192 elements"),
        (lambda a: nv.matrix.load(a, 0, 0, a.shape), "must be known when the kernel is compiled"),
        (lambda a: window(a.view(np.int16), 0, 0, (8, 8)), "float16, bfloat16 or int8"),
        (lambda a: multiply_add(a, a, nv.matrix.load(a, 0, 0, (8, 8))), "from matrix.window"),
        (lambda a: small_callee(a, a), "float16 is summed in float32"),
    ],
)
def test_mistakes_are_named(function, message):
    with pytest.raises(TypingError, match=message):
        run(function, np.zeros((16, 16), np.float16), threads=32)


small_callee = nv.jit(small)


def test_a_device_with_the_extension_has_shapes_unless_it_lacks_what_they_need():
    features = nv.get_device().raw.features
    assert bool(features.matrix_shapes) == ("CooperativeMatrixKHR" in features.other_capabilities)
    assert not features.masked(memory_model=False).matrix_shapes
    assert "float16" not in {name for name, *_ in features.masked(float16=False).matrix_shapes}
