"""vectorize, guvectorize, and NumPy's ufuncs on device arrays, against NumPy."""

import gc
import math
import pickle
import weakref

import numba
import numpy as np
import pytest

import numba_vulkan as nv
from numba_vulkan import cuda, tracing
from numba_vulkan.arrays import DeviceArray

rng = np.random.default_rng(0)


def assert_resident(got, expected, rtol=0):
    assert isinstance(got, DeviceArray)
    np.testing.assert_allclose(got.copy_to_host(), expected, rtol=rtol, strict=True)


@pytest.fixture(scope="module")
def add():
    signatures = ["int32(int32, int32)", "float32(float32, float32)", "float64(float64, float64)"]
    return nv.vectorize(signatures, identity=0)(lambda a, b: a + b)


def test_results_stay_where_the_inputs_are(add):
    a, b = rng.random((3, 1, 5)), rng.random((4, 5))[::-1]
    np.testing.assert_array_equal(add(a, b), a + b, strict=True)
    assert_resident(add(nv.to_device(a), b), a + b)
    assert repr(add(1.5, 2.0)) == repr(np.float64(3.5))
    assert add(np.zeros((0, 3)), 1).shape == (0, 3)


def test_the_mildest_conversion_picks_the_signature(add):
    assert add(np.ones(2, np.float32), 2.5).dtype == np.float32
    assert add(np.ones(2, np.int16), 2).dtype == np.int32
    assert add(np.ones(2, np.int32), 2**40).tolist() == [2**40 + 1] * 2
    with pytest.raises(TypeError, match=r"\(complex128, int64\) does not convert safely"):
        add(np.ones(2, complex), 1)


def test_outputs_and_masks(add):
    x, out = np.arange(6.0), np.full(12, -1.0)
    view = out[::2]
    assert add(x, x, out=view, where=x > 2) is view
    assert view.tolist() == [-1, -1, -1, 6, 8, 10] and (out[1::2] == -1).all()
    with pytest.raises(ValueError, match=r"the output has shape \(1,\), but the result has \(6,\)"):
        add(x, x, np.zeros(1))
    with pytest.raises(TypeError, match="gives float64, which the output cannot hold"):
        add(x, x, out=np.zeros(6, int))


def test_reduce(add):
    x = rng.integers(0, 100, (70, 45), np.int32)
    np.testing.assert_array_equal(add.reduce(x), x.sum(0, np.int32), strict=True)
    assert add.reduce(nv.to_device(x), axis=None, initial=5) == x.sum() + 5
    assert add.reduce(x[0, :0]) == 0


def test_a_ufunc_without_signatures_is_exact_and_pickles():
    @nv.vectorize
    def square(x):
        return x * x

    assert pickle.loads(pickle.dumps(square))(np.array([100_000])).tolist() == [10**10]


def test_numbas_decorators_take_the_target_and_kernels_call_the_result():
    @numba.vectorize(["float32(float32)"], target="vulkan")
    def gauss(x):
        return math.exp(-x * x)

    @nv.jit
    def first(x, out):
        out[0] = gauss(x[0])

    x, out = rng.random(9, np.float32), np.zeros(1, np.float32)
    np.testing.assert_allclose(gauss(x), np.exp(-x * x), rtol=1e-6)
    first.forall(1, local_size=1)(x, out)
    assert out[0] == gauss(x)[0]


def test_guvectorize_broadcasts_the_leading_axes():
    @numba.guvectorize(
        ["f8[:, ::1], f8[:], f8, f8[:], f8[:]"], "(m,n),(n),()->(m),()", target="vulkan"
    )
    def apply(matrix, vector, scale, image, largest):
        for i in range(len(image)):
            image[i] = 0
            for j in range(len(vector)):
                image[i] += scale * matrix[i, j] * vector[j]
        largest[0] = image.max()

    matrices, vectors = rng.random((2, 1, 3, 4)), rng.random((5, 4))
    expected = 2 * (matrices @ vectors[..., None])[..., 0]
    image, largest = apply(nv.to_device(matrices), vectors, 2)
    assert_resident(image, expected, rtol=1e-14)
    assert_resident(largest, expected.max(-1), rtol=1e-14)
    with pytest.raises(ValueError, match=r"argument 1 has n = 3 in .*an earlier one has 4"):
        apply(matrices, vectors[:, :3], 2)
    with pytest.raises(ValueError, match="argument 0 has too few axes"):
        apply(vectors[0], vectors, 2)


def test_a_gufunc_may_write_over_its_input():
    @nv.guvectorize("(n)->(n)")
    def reverse(x, out):
        for i in range(len(x)):
            out[i] = x[-1 - i]

    x = nv.to_device(np.arange(12).reshape(3, 4))
    assert_resident(reverse(x, x), np.arange(12).reshape(3, 4)[:, ::-1])
    with pytest.raises(TypeError, match="has no signatures, so pass it its outputs"):
        reverse(x)


EXPRESSIONS = {
    "weak scalars": lambda f, i: 2 * f - 1.5,
    "promotion": lambda f, i: f / i[::-1],
    "exact integers": lambda f, i: np.multiply(i, 10**12, dtype=np.int64) // 7,
    "wrapping": lambda f, i: -(i << 14),
    "comparisons": lambda f, i: (f > 0.5) & (i != 3),
    "functions": lambda f, i: np.hypot(np.sin(f), np.ones(5, np.float32)),
    "half": lambda f, i: np.sqrt(f, dtype=np.float16),
    "complex": lambda f, i: abs(f * 1j),
    "two results": lambda f, i: divmod(i, -3)[1],
    "remainders of negatives": lambda f, i: np.fmod(i - 4, np.int16(-2)),
    "steps": lambda f, i: np.heaviside(i - 2, f),
    "integer powers": lambda f, i: np.power(i, 23, dtype=np.int64),
    "floors of quotients": lambda f, i: (f - 0.5) // np.float32([0.1, -0.1, np.inf, -np.inf, 1]),
    "unsigned signs": lambda f, i: np.sign(i - 1, dtype=np.uint16, casting="unsafe"),
    "comparison out of range": lambda f, i: i < 2**63,
    "outer": lambda f, i: np.subtract.outer(i, i),
    "matrices": lambda f, i: f.T @ f,
    "matrix and vector": lambda f, i: f @ i,
    "sum of an axis": lambda f, i: f.sum(axis=0),
    "kept axes": lambda f, i: np.max(f.T, axis=-1, keepdims=True),
    "in order": lambda f, i: np.subtract.reduce(f, axis=1),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_numpy_on_device_arrays(name):
    f, i = rng.random((40, 5), np.float32), np.arange(1, 6, dtype=np.int16)
    got = EXPRESSIONS[name](nv.to_device(f), nv.to_device(i))
    assert_resident(got, EXPRESSIONS[name](f, i), rtol=2e-6)


def test_dates_of_different_units():
    days, hours = np.arange("2020-02", "2020-03", dtype="M8[D]"), np.arange(29).astype("m8[h]")
    np.testing.assert_array_equal((nv.to_device(days) + hours).copy_to_host(), days + hours)


def test_an_update_reads_the_old_values():
    x = np.arange(1000)
    d = nv.to_device(x)
    for array in (x, d):
        array[1:] += array[:-1]
    assert_resident(d, x)


def test_reductions_of_whole_arrays_and_of_several_axes():
    x = rng.integers(-128, 128, (30, 40, 50), np.int8)
    d = nv.to_device(x)
    assert repr(d.sum()) == repr(x.sum())
    assert d[::-3].min() == x[::-3].min()
    assert_resident(d.sum(axis=(0, 2)), x.sum(axis=(0, 2)))
    with pytest.raises(ValueError, match="zero-size array"):
        d[:0].max()


def test_a_long_float32_sum_keeps_its_digits_and_a_maximum_its_nan():
    x = np.full(2**20 + 1, 0.1, np.float32)
    assert nv.to_device(x).sum() == pytest.approx(x.sum(dtype=float), rel=2e-6)
    x[777] = np.nan
    assert np.isnan(nv.to_device(x).max())


def test_what_does_not_run_on_the_device_says_so():
    x = nv.to_device(np.arange(3))
    with pytest.raises(TypeError, match=r"add\.at does not run on the device"):
        np.add.at(x, [0], 1)
    with pytest.raises(TypeError, match="add with order= does not run on the device"):
        np.add(x, x, order="F")
    with pytest.raises(TypeError, match="Cannot cast ufunc 'add' output"):
        x += 0.5


def test_ufuncs_on_a_small_device(small_device):
    x = np.arange(100, dtype=np.float32)
    assert (nv.to_device(x) * 2).sum() == 9900
    assert (nv.to_device([100_000, 2**40]) * 100_000).sum() == 10**10 + 2**40 * 100_000


def test_cuda_reduce():
    largest = cuda.reduce(lambda a, b: max(a, b))
    x, result = rng.random(5000), cuda.to_device(np.zeros(2))
    assert largest(x) == x.max()
    assert largest(x, size=10) == x[:10].max()
    assert largest(x[:0], init=-1) == -1
    assert largest(cuda.to_device(x), res=result, init=2) is None
    assert result.copy_to_host().tolist() == [2, 0]


@pytest.mark.parametrize(
    ("text", "a", "b"),
    [
        ("a.sum(1, out=b)", [[0.75] * 4, [1e9 + 1, -1e9, 0, 0]], np.zeros(2, "i4")),
        ("np.gcd.reduce(a)", [[-6, 4]], 0),
        ("np.remainder(a, -1) + a // -1", [-(2**63)], 0),
        ("a != None", [[1.0], [2.0]], 0),
        ("a * 10**30", [0.5], 0),
        ("a > -(10**30)", np.uint8([0, 255]), 0),
        ("a - b", np.array(["2024-03"], "M8[M]"), np.array(["2023-12-31T23"], "M8[h]")),
        ("a / b", np.array([3, "NaT"], "m8[W]"), np.array([5], "m8[ms]")),
        ("np.maximum(a, b)", np.array([1], "m8[Y]"), np.array([11, 13], "m8[M]")),
        ("np.add(a, 1, out=b)", [1, 2], np.zeros((3, 2))),
    ],
)
def test_corners_of_numpys_rules(text, a, b):
    a, b = np.array(a), np.array(b)
    found = eval(text, {"np": np, "a": nv.to_device(a), "b": nv.to_device(b)})
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(np.asarray(found), eval(text), strict=True)


def test_a_broadcast_array_is_no_output():
    with pytest.raises(ValueError, match="the output array is broadcast"):
        np.negative(np.arange(3.0), out=nv.to_device(np.broadcast_to(0.0, 3)))


def test_an_array_without_axes_picks_a_signature_as_a_number_does(add):
    assert add(np.ones(2, np.float32), nv.to_device(np.array(2.5))).dtype == np.float32


def test_writes_to_a_gufuncs_inputs_arrive_and_every_step_is_on_its_stream(add):
    @nv.guvectorize(["f8[:], f8[:]"], "(n)->()")
    def pop(row, first):
        first[0], row[0] = row[0], -1

    stream, seen = nv.stream(), []
    host, narrow = np.ones((2, 3)), nv.to_device(np.ones((2, 3), np.float32))
    with tracing.listening(seen.append):
        pop(host, stream=stream), pop(narrow, stream=stream)
        add.reduce(narrow.swapaxes(0, 1), out=np.zeros(2), stream=stream)
        add.reduce(narrow[:0], stream=stream)
    assert {activity.stream for activity in seen} == {stream}
    assert host.tolist() == narrow.copy_to_host().tolist() == [[-1, 1, 1]] * 2
    host.flags.writeable = False
    with pytest.raises(ValueError, match="argument 0 is read-only"):
        pop(host)


def test_a_ufunc_raises_with_its_line_and_not_for_what_is_masked():
    @nv.vectorize(["i4(i4)"])
    def checked(x):
        if x < 0:
            raise ValueError("negative", x)
        return x

    x = np.int32([1, -5])
    assert checked(x, out=np.zeros(2, np.int32), where=x > 0).tolist() == [1, 0]
    with pytest.raises(ValueError, match="-5") as caught:
        checked(x)
    assert 'raise ValueError("negative", x)' in caught.value.__notes__[0]


def test_a_dropped_ufunc_lets_go_of_the_arrays_that_it_names():
    def use(table):
        assert nv.vectorize(lambda i: table[i])(np.array([1])).tolist() == [5]
        return weakref.ref(table)

    table = use(nv.to_device(np.array([4, 5])))
    for _ in range(3):
        gc.collect()
    assert table() is None


def test_a_mask_of_numbers_holds_where_it_is_not_zero():
    a, out = nv.to_device(np.arange(1.0, 4.0)), nv.to_device(np.zeros(3))
    np.add(a, a, out=out, where=nv.to_device(np.array([2, 0, -1])))
    assert out.copy_to_host().tolist() == [2, 0, 6]
