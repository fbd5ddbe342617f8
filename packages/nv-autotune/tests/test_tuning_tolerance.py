import numpy as np
import pytest

from nv_autotune.backends import Tolerance


def differs(found, expected, dtype=None, **options):
    return Tolerance(**options).difference(np.array(found, dtype), np.array(expected, dtype))


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [
        ("f2", 1.01, 1.1),
        ("f4", 1.0001, 1.002),
        ("f8", 1 + 1e-9, 1 + 1e-6),
        ("c8", 1 + 1e-4j, 1 + 1j),
    ],
)
def test_the_default_suits_the_type(dtype, near, far):
    assert differs([near], [1], dtype) is None
    assert differs([far], [1], dtype)


def test_products_summed_in_another_order_agree():
    a, b = np.random.default_rng(0).normal(size=(2, 64, 4096)).astype("f4")
    in_order = sum(np.outer(a[:, k], b[:, k]) for k in range(4096))
    assert not np.array_equal(in_order, a @ b.T)
    assert differs(in_order, a @ b.T) is None


def test_the_scale_of_the_values_hides_nothing():
    assert differs([2e-30, 2e-30], [1e-30, 2e-30], "f4")
    assert differs([1e30, 1, 1, 2], [1e30, 1, 1, 1], "f4")
    assert differs([1e-9], [0], "f4")


def test_special_values():
    assert differs([np.nan, np.inf, -0.0], [np.nan, np.inf, 0.0]) is None
    assert differs([np.nan], [1.0])
    assert differs([-np.inf], [np.inf])
    assert differs(["NaT"], ["NaT"], "M8[s]") is None


def test_integers_are_exact_unless_atol_is_given():
    assert differs([2**62 + 1], [2**62], rtol=0.1)
    assert differs([0], [1], "u1", atol=1) is None
    assert differs([-128], [127], "i1", atol=1)


def test_the_message_names_the_place():
    record = [("x", "f4"), ("n", "i4")]
    assert (
        differs([[1, 2], [3, 5]], [[1, 2], [3, 4]])
        == "differs in 1 of 4 elements: [1, 1] is 5, not 4"
    )
    assert differs([(1, 2)], [(1.00001, 3)], record).endswith("[0] is 2, not 3, in field 'n'")
    assert differs([1, 1], [1]) == "has shape (2,), not (1,)"
    assert differs(1.5, 2.5) == "is 1.5, not 2.5"
