"""Operations that mean the same for every kind of number."""

from __future__ import annotations

import operator
from collections.abc import Callable

from numba_vulkan.algorithms.elementwise.terms import BOOL, Complex, Term, Value, either

Table = dict[str, Callable[..., Value]]

COMPARISONS: dict[str, Callable[..., Term]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


def truth(x: Value) -> Term:
    return x.real.to(BOOL) | x.imag.to(BOOL) if isinstance(x, Complex) else x.to(BOOL)


def same(x: Value) -> Value:
    return x


RULES: Table = {
    "where": either,
    "complex": Complex,
    "positive": same,
    "logical_and": lambda x, y: truth(x) & truth(y),
    "logical_or": lambda x, y: truth(x) | truth(y),
    "logical_xor": lambda x, y: truth(x) ^ truth(y),
    "logical_not": lambda x: ~truth(x),
}
#: For integers and real floats.
ARITHMETIC: Table = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "conjugate": same,
}
