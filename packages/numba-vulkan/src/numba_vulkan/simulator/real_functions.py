"""The functions of `math` as kernels have them: they give NaN or infinity, and keep float32."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _gamma(x: Any) -> Any:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):  # The poles below zero have no sign.
        return np.nan if x <= -1 else np.copysign(np.inf, x)


def _or_else(function: Callable[..., float], beyond: float) -> Callable[..., float]:
    def call(*args: Any) -> float:
        try:
            return function(*args)
        except (ValueError, OverflowError):
            return beyond

    return call


def _on_floats(function: Callable[..., Any], *args: Any) -> Any:
    # NumPy would compute the root of a uint8 in float16.
    reals = [x if isinstance(x, float | np.floating) else np.float64(x) for x in args]
    with np.errstate(all="ignore"):
        return np.result_type(*reals).type(function(*reals))


_SAME_NAME = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "hypot", "fabs"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "fmod", "copysign"),
)
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
_FORMS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERSES},
    "pow": np.power,
    "log": _log,
    "gamma": _gamma,
    "lgamma": _or_else(math.lgamma, math.inf),
    "remainder": _or_else(math.remainder, math.nan),
    "erf": math.erf,
    "erfc": math.erfc,
}

STAND_INS: dict[object, object] = {
    **{getattr(math, name): functools.partial(_on_floats, form) for name, form in _FORMS.items()},
    math.ldexp: lambda x, i: _on_floats(lambda real: np.ldexp(real, i), x),
}
