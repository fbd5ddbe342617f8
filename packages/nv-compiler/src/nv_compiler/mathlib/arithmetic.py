"""The operations whose results are fixed to the bit: fma, extrema, integer powers."""

from __future__ import annotations

from nv_compiler.ir.nodes import Const
from nv_compiler.mathlib.division import divide
from nv_compiler.mathlib.encoding import is_nan, is_negative
from nv_compiler.mathlib.formula import Cell, Term, give, subroutine, when, where, while_positive
from nv_compiler.mathlib.precision import fuses
from nv_compiler.mathlib.software import multiply_add


def fmin(x: Term, y: Term) -> Term:
    return x.native("nmin", y)


def fmax(x: Term, y: Term) -> Term:
    return x.native("nmax", y)


def minimum(x: Term, y: Term) -> Term:
    return where((x < y) | is_nan(x) | (x == y) & is_negative(x), x, y)


def maximum(x: Term, y: Term) -> Term:
    return where((x > y) | is_nan(x) | (x == y) & is_negative(y), x, y)


def fdim(x: Term, y: Term) -> Term:
    return where(x <= y, 0.0, x - y)


def powi(x: Term, n: Term) -> Term:
    """x**n by repeated squaring, with the roundings of LLVM's ``powi`` on a CPU."""
    if not isinstance(n.value, Const):
        return _looped_powi(x, n)
    power, result = n.value.signed, None
    for bit in range(abs(power).bit_length()):
        x = x * x if bit else x
        if abs(power) >> bit & 1:
            result = x if result is None else result * x
    if result is None:
        return x.like(1.0)
    return divide(x.like(1.0), result) if power < 0 else result


@subroutine
def _looped_powi(x: Term, n: Term) -> Term:
    size = where(n < 0, -n, n)
    result, square, count = Cell(where(size & 1 != 0, x, 1.0)), Cell(x), Cell(size >> 1)
    with while_positive(count) as left:
        square.set(square.get() * square.get())
        result.set(where(left & 1 != 0, result.get() * square.get(), result.get()))
        count.set(left >> 1)
    with when(n < 0):
        give(divide(x.like(1.0), result.get()))
    return result.get()


def fma(x: Term, y: Term, z: Term) -> Term:
    return x.native("fma", y, z) if fuses(x) else multiply_add(x, y, z)
