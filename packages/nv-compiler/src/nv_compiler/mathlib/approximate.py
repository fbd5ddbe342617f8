"""The float32 functions under fastmath: the device's own, as accurate as Vulkan makes them."""

from __future__ import annotations

from collections.abc import Callable

from nv_compiler.mathlib.coefficients import LN2, LN10
from nv_compiler.mathlib.formula import Term, where
from nv_compiler.mathlib.power import with_sign_of_power


def _native(name: str) -> Callable[..., Term]:
    return lambda x, *others: x.native(name, *others)


def _pow(x: Term, y: Term) -> Term:
    # The built-in is undefined for negative bases and for 0**0.
    return where(y == 0, 1.0, with_sign_of_power(abs(x).native("pow", y), x, y))


def _tanh(x: Term) -> Term:
    # Drivers divide exponentials, which gives NaN once they overflow.
    return where(abs(x) > 10.0, where(x < 0, -1.0, 1.0, x.type), x.native("tanh"))


_BUILT_IN = "div sqrt rsqrt fma sin cos tan asin acos atan atan2 sinh cosh exp exp2 log log2"

APPROXIMATE: dict[str, Callable[..., Term]] = {
    **{name: _native(name) for name in _BUILT_IN.split()},
    "pow": _pow,
    "tanh": _tanh,
    "exp10": lambda x: (x * float(LN10 / LN2)).native("exp2"),
    "log10": lambda x: x.native("log2") * float(LN2 / LN10),
}
