"""Complex functions: the library's against mpmath, and that kernels reach them by every name."""

import cmath

import numpy as np
import pytest

import complex_cases as cases
import numba_vulkan as nv

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

#: The others are these with their parts exchanged, or times a constant.
DISTINCT = "div pow sqrt log log1p exp2 expm1 sinh tanh asin acos atanh"
SAMPLES = [(name, np.complex64, 150) for name in cases.BOUNDS]
SAMPLES += [(name, np.complex128, 40) for name in DISTINCT.split()]


@pytest.mark.parametrize(("name", "dtype", "count"), SAMPLES)
def test_each_part_is_accurate(name, dtype, count):
    results = cases.evaluate(name, *cases.operands(name, dtype, count))
    error, place = cases.worst_error(name, dtype, results)
    assert error <= cases.BOUNDS[name], place


# C leaves these two open, and NumPy's results for them depend on the platform.
@pytest.mark.parametrize("name", sorted(cases.BOUNDS.keys() - {"pow", "expm1"}))
def test_zeros_infinities_and_branch_cuts_are_as_in_numpy(name):
    operands = cases.special_operands(name, np.complex64)
    found, expected = cases.evaluate(name, *operands), cases.numpy_function(name)(*operands)
    np.testing.assert_allclose(found.view("f4"), expected.view("f4"), rtol=1e-6)
    finite = np.isfinite(operands).all(0) & np.isfinite(expected)
    assert np.array_equal(*(np.signbit(z[finite].view("f4")) for z in (found, expected)))


def test_powers_that_a_float_can_hold_are_exact():
    z, w, expected = np.complex64(
        [(1 + 1j, 2, 2j), (1j, 99, -1j), (2j, -3, 0.125j), (1, 1e30, 1), (0, 0, 1), (0, 2 + 1j, 0)]
    ).T
    assert cases.evaluate("pow", z, w).tolist() == expected.tolist()


#: Each overflows, underflows or cancels in the textbook formula of some function.
HARD = np.complex64([50 + 1j, 1 - 60j, 3e38 + 3e38j, 1e-25 - 2e-25j, 1 + 1e-10j, 89 + 0.8j])
NAMED = sorted(cases.BOUNDS.keys() - {"div", "pow"})


@pytest.mark.parametrize("name", NAMED)
def test_kernels_call_the_library_through_numpy_and_cmath(name):
    ufunc = cases.numpy_function(name)
    function = getattr(cmath, name, ufunc)

    @nv.jit
    def kernel(z, out):
        i = nv.global_id(0)
        out[0, i], out[1, i] = ufunc(z[i]), function(z[i])

    kernel[1, len(HARD)](HARD, out := np.zeros((2, len(HARD)), np.complex64))
    np.testing.assert_array_equal(out, [cases.evaluate(name, HARD)] * 2)


def test_operators_hold_where_their_steps_would_overflow():
    @nv.jit
    def kernel(z, w, out):
        out[0], out[1] = z[0] / z[1], np.divide(z[0], z[1])
        out[2], out[3] = abs(z[2]), np.abs(z[2])
        out[4], out[5] = z[0] ** w, np.power(z[0], w)

    z, w = np.complex64([3e38 + 3e38j, 2e38 - 3e38j, 3e-30 + 4e-30j]), np.complex64(0.5)
    kernel[1, 1](z, w, out := np.zeros(6, np.complex64))
    wide = z.astype(complex)
    expected = np.repeat([wide[0] / wide[1], 5e-30, wide[0] ** 0.5], 2)
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.needs("float64")
def test_a_small_constant_power_is_plain_products():
    @nv.jit
    def kernel(z):
        z[0], z[1], z[2] = z[0] ** 0, z[1] ** 2, z[2] ** 7

    kernel[1, 1](z := np.array([0, 1 + 1j, 2 - 1j]))
    assert z.tolist() == [1, 2j, (2 - 1j) ** 7]
    assert all(len(compiled.spirv) < 5000 for compiled in kernel.kernels.values())
