"""NumPy's assertions, for arrays on the device or the host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numba_vulkan.cupy.modules import missing_from
from numba_vulkan.numpy.arguments import on_host


def _downloading(assertion: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(assertion)
    def check(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return on_host(assertion, *args, **kwargs)

    return check


assert_allclose = _downloading(np.testing.assert_allclose)
assert_array_almost_equal = _downloading(np.testing.assert_array_almost_equal)
assert_array_almost_equal_nulp = _downloading(np.testing.assert_array_almost_equal_nulp)
assert_array_less = _downloading(np.testing.assert_array_less)
assert_array_max_ulp = _downloading(np.testing.assert_array_max_ulp)


def assert_array_equal(
    actual: Any,
    desired: Any,
    err_msg: str = "",
    verbose: bool = True,
    strides_check: bool = False,
    **kwargs: Any,
) -> None:
    on_host(np.testing.assert_array_equal, actual, desired, err_msg, verbose, **kwargs)
    if strides_check and actual.strides != desired.strides:
        raise AssertionError(f"Strides differ: {actual.strides} and {desired.strides}. {err_msg}")


def assert_array_list_equal(
    xlist: Sequence[Any], ylist: Sequence[Any], err_msg: str = "", verbose: bool = True
) -> None:
    if type(xlist) is not type(ylist) or len(xlist) != len(ylist):
        raise AssertionError(f"The sequences differ in type or length. {err_msg}")
    for actual, desired in zip(xlist, ylist, strict=True):
        assert_array_equal(actual, desired, err_msg, verbose)


__getattr__ = missing_from("cupy.testing")
