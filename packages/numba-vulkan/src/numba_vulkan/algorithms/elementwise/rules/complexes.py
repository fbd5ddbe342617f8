"""Complex numbers. They are ordered by their real parts, and then by their imaginary ones."""

from __future__ import annotations

from collections.abc import Callable

from numba_vulkan.algorithms.elementwise.rules import floats
from numba_vulkan.algorithms.elementwise.rules.common import Table
from numba_vulkan.algorithms.elementwise.terms import Complex, Term, either

_FUNCTIONS = floats.FUNCTIONS | {
    "reciprocal": "reciprocal",
    "sign": "sign",
    "divide": "div",
    "power": "pow",
    "float_power": "pow",
}


def _function(name: str) -> Callable[..., Complex]:
    def rule(*operands: Complex) -> Complex:
        first, *rest = (part for z in operands for part in z)
        return Complex(*(first.math(f"complex_{name}_{part}", *rest) for part in Complex._fields))

    return rule


def _multiply(x: Complex, y: Complex) -> Complex:
    return Complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def isnan(z: Complex) -> Term:
    return floats.isnan(z.real) | floats.isnan(z.imag)


def _equal(x: Complex, y: Complex) -> Term:
    return (x.real == y.real) & (x.imag == y.imag)


def _less(x: Complex, y: Complex) -> Term:
    by_real = (x.real < y.real) & ~floats.isnan(x.imag) & ~floats.isnan(y.imag)
    return by_real | ((x.real == y.real) & (x.imag < y.imag))


def _less_equal(x: Complex, y: Complex) -> Term:
    return _less(x, y) | _equal(x, y)


RULES: Table = {
    **{name: _function(theirs) for name, theirs in _FUNCTIONS.items()},
    "add": lambda x, y: Complex(x.real + y.real, x.imag + y.imag),
    "subtract": lambda x, y: Complex(x.real - y.real, x.imag - y.imag),
    "multiply": _multiply,
    "square": lambda z: _multiply(z, z),
    "negative": lambda z: Complex(-z.real, -z.imag),
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "absolute": lambda z: z.real.math("hypot", z.imag),
    "rint": lambda z: Complex(z.real.math("rint"), z.imag.math("rint")),
    "isnan": isnan,
    "isinf": lambda z: floats.isinf(z.real) | floats.isinf(z.imag),
    "isfinite": lambda z: floats.isfinite(z.real) & floats.isfinite(z.imag),
    "equal": _equal,
    "not_equal": lambda x, y: ~_equal(x, y),
    "less": _less,
    "less_equal": _less_equal,
    "greater": lambda x, y: _less(y, x),
    "greater_equal": lambda x, y: _less_equal(y, x),
    "maximum": lambda x, y: either(isnan(x) | _less_equal(y, x), x, y),
    "minimum": lambda x, y: either(isnan(x) | _less_equal(x, y), x, y),
    "fmax": lambda x, y: either(isnan(y) | _less_equal(y, x), x, y),
    "fmin": lambda x, y: either(isnan(y) | _less_equal(x, y), x, y),
}
