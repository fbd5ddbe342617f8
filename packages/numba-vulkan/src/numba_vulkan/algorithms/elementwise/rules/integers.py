"""Integers and booleans. They wrap, and dividing by zero gives zero, as in NumPy."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from llvmlite import ir

from numba_vulkan.algorithms.elementwise.rules.common import ARITHMETIC, COMPARISONS, Table, same
from numba_vulkan.algorithms.elementwise.terms import BOOL, Term, Variable, unsigned, where
from numba_vulkan.base.faults import Raise

NEGATIVE_POWER = "Integers to negative integer powers are not allowed."
#: What kernels may raise, by key.
RAISES = {"negative_power": Raise(ValueError, (NEGATIVE_POWER,))}


def _truncating(x: Term, y: Term) -> tuple[Term, Term]:
    """C's quotient and remainder, also by 0 and of the lowest integer by -1."""
    special = (y == 0) | (y == -1) if x.signed else y == 0
    safe = where(special, 1, y)
    return where(special, x * y, x / safe), x % safe


def floor_divmod(x: Term, y: Term) -> tuple[Term, Term]:
    quotient, rest = _truncating(x, y)
    if not x.signed:
        return quotient, rest
    over = (rest != 0) & ((rest ^ y) < 0)
    return quotient - over.to(x.dtype), where(over, rest + y, rest)


def absolute(x: Term) -> Term:
    return where(x < 0, -x, x) if x.signed else x


def _magnitude(x: Term) -> Term:
    return absolute(x).to(unsigned(x.dtype))


def _power(x: Term, y: Term) -> Term:
    b = x.b
    if y.signed:
        with b.when(y < 0):
            b.outside("nv.raise.negative_power", ir.VoidType())
            b.unreachable()
    result, base, left = (Variable(b, x.dtype, first) for first in (1, x, y))
    with b.loop(lambda: left.term != 0):
        result.set(where((left.term & 1) != 0, result.term * base.term, result.term))
        base.set(base.term * base.term)
        left.set(left.term >> 1)
    return result.term


def _gcd(x: Term, y: Term) -> Term:
    first, second = (Variable(x.b, each.dtype, each) for each in map(_magnitude, (x, y)))
    with x.b.loop(lambda: second.term != 0):
        rest = first.term % second.term
        first.set(second.term)
        second.set(rest)
    return first.term


def _lcm(x: Term, y: Term) -> Term:
    return _truncating(_magnitude(x), _gcd(x, y))[0] * _magnitude(y)


def _shift(shift: Callable[[Term, Term], Term], x: Term, y: Term) -> Term:
    within = y.to(unsigned(y.dtype)) < x.bits
    beyond = x >> (x.bits - 1) if x.signed and shift is operator.rshift else x.like(0)
    return where(within, shift(x, y & (x.bits - 1)), beyond)


def _compare(compare: Callable[..., Term], x: Term, y: Term) -> Term:
    """NumPy compares int64 with uint64 exactly."""
    if x.signed == y.signed:
        return compare(x, y)
    negative, verdict = (x < 0, compare(-1, 0)) if x.signed else (y < 0, compare(0, -1))
    common = unsigned(x.dtype)
    return where(negative, bool(verdict), compare(x.to(common), y.to(common)))


def maximum(x: Term, y: Term) -> Term:
    return where(x > y, x, y)


def minimum(x: Term, y: Term) -> Term:
    return where(x < y, x, y)


def sign(x: Term) -> Term:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


RULES: Table = {
    **ARITHMETIC,
    **{name: functools.partial(_compare, each) for name, each in COMPARISONS.items()},
    **dict.fromkeys(("floor", "ceil", "trunc"), same),
    **dict.fromkeys(("maximum", "fmax"), maximum),
    **dict.fromkeys(("minimum", "fmin"), minimum),
    **dict.fromkeys(("floor_divide", "divmod.0"), lambda x, y: floor_divmod(x, y)[0]),
    **dict.fromkeys(("remainder", "divmod.1"), lambda x, y: floor_divmod(x, y)[1]),
    **dict.fromkeys(("isnan", "isinf"), lambda x: x.b.term(False, BOOL)),
    "isfinite": lambda x: x.b.term(True, BOOL),
    "fmod": lambda x, y: _truncating(x, y)[1],
    "reciprocal": lambda x: where(absolute(x) == 1, x, 0),
    "absolute": absolute,
    "sign": sign,
    "power": _power,
    "gcd": _gcd,
    "lcm": _lcm,
    "invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_count": lambda x: x.b.intrinsic(f"llvm.ctpop.i{x.bits}", x.dtype, absolute(x)),
    "left_shift": functools.partial(_shift, operator.lshift),
    "right_shift": functools.partial(_shift, operator.rshift),
}
BOOLEAN: Table = {"add": operator.or_, "multiply": operator.and_}
