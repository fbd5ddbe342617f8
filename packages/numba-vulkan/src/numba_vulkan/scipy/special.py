"""The special functions that the math library has, and those that are a few steps from them.

Each is elementwise, and fuses with the expression around it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan import numpy as xp
from numba_vulkan.numpy import cbrt, exp2, expm1, log1p, ndarray, sinc
from numba_vulkan.numpy.arguments import delivered
from numba_vulkan.numpy.elementwise import scalar_function

__all__ = [
    "cbrt", "erf", "erfc", "exp2", "exp10", "expit", "expm1", "gamma", "gammaln", "log1p", "logit",
    "ndtr", "sinc", "xlog1py", "xlogy",
]  # fmt: skip


_erf = scalar_function(lambda x: math.erf(x))
_erfc = scalar_function(lambda x: math.erfc(x))
_gamma = scalar_function(lambda x: math.gamma(x))
_gammaln = scalar_function(lambda x: math.lgamma(x))


def _of_reals(
    name: str, formula: Callable[[ndarray], ndarray], summary: str
) -> Callable[..., ndarray]:
    def function(x: ArrayLike, out: ndarray | None = None) -> ndarray:
        array = xp.asarray(x)
        if array.dtype.kind == "c":
            raise TypeError(f"{name} takes real numbers here, not {array.dtype}")
        dtype = np.float32 if array.dtype.char in "ef" else np.float64
        return delivered(formula(array.astype(dtype, copy=False)), out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


def _logit(x: ndarray) -> ndarray:
    # Near one half the quotient is near 1, and its logarithm would have few right digits.
    return xp.where(abs(x - 0.5) < 0.2, 2 * xp.arctanh(2 * x - 1), xp.log(x / (1 - x)))


erf = _of_reals("erf", lambda x: _erf(x.dtype, x), "The error function.")
erfc = _of_reals("erfc", lambda x: _erfc(x.dtype, x), "``1 - erf(x)``, right also for large `x`.")
gamma = _of_reals("gamma", lambda x: _gamma(x.dtype, x), "The gamma function.")
gammaln = _of_reals("gammaln", lambda x: _gammaln(x.dtype, x), "``log(abs(gamma(x)))``.")
exp10 = _of_reals("exp10", lambda x: xp.power(10, x), "``10 ** x``.")
expit = _of_reals("expit", lambda x: xp.divide(1, 1 + xp.exp(-x)), "The logistic function.")
logit = _of_reals("logit", _logit, "The inverse of `expit`.")
ndtr = _of_reals("ndtr", lambda x: erfc(x * -math.sqrt(0.5)) / 2, "The normal distribution's CDF.")


def _times(x: ArrayLike, y: ArrayLike, logarithm: xp.ufunc, out: ndarray | None) -> ndarray:
    x, y = (value if np.isscalar(value) else xp.asarray(value) for value in (x, y))
    product: ndarray = xp.multiply(x, logarithm(y, dtype=xp.result_type(x, y, 1.0)))
    return delivered(xp.where(xp.equal(x, 0) & ~xp.isnan(y), 0, product), out)


def xlogy(x: ArrayLike, y: ArrayLike, out: ndarray | None = None) -> ndarray:
    """``x * log(y)``, and 0 where `x` is."""
    return _times(x, y, xp.log, out)


def xlog1py(x: ArrayLike, y: ArrayLike, out: ndarray | None = None) -> ndarray:
    """``x * log1p(y)``, and 0 where `x` is."""
    return _times(x, y, xp.log1p, out)
