"""Takes back to float32 what gives the same bits there, and what LLVM has left in float64.

Python's floats make much of a float32 kernel float64, which is slow or missing on most devices.
LLVM already handles one operation on widened values whose result is narrowed again.
"""

from __future__ import annotations

from math import frexp

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Value, constant
from nv_compiler.ir.rewriting import contains, rewrite
from nv_compiler.ir.types import F32, F64
from nv_compiler.passes.optimise.cleanup import remove_unused

_CHOOSING = ("fmin", "fmax", "minimum", "maximum")
#: A constant within these lies between two normal float32 values.
_LEAST, _MOST = 2.0**-126, 2.0**127


def demote_doubles(function: Function, features: Features) -> None:
    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op == "fcmp" and args[0].type is F64:
            return _compare(b, instr.attr, *args)
        if instr.op != "fptrunc" or instr.type is not F32 or not isinstance(wide := args[0], Instr):
            return None
        if wide.op == "math" and wide.attr in _CHOOSING:
            x, y = map(_single, wide.args)
            return b.emit("math", F32, x, y, attr=wide.attr) if x and y else None
        if wide.op in ("fadd", "fsub") and 32 in features.fused_multiply_add:
            return _scaled_sum(b, wide)
        return None

    if contains(function, {"fpext"}):
        rewrite(function, rule)
        remove_unused(function)


def _single(x: Value) -> Value | None:
    """The float32 that has the same value as `x`, if that is plain to see."""
    if isinstance(x, Const):
        narrow = constant(F32, x.real)
        return narrow if narrow.real == x.real else None
    widened = isinstance(x, Instr) and x.op == "fpext" and x.args[0].type is F32
    return x.args[0] if isinstance(x, Instr) and widened else None


def _compare(b: Builder, predicate: str, x: Value, y: Value) -> Value | None:
    """A float32 is above a constant that float32 lacks if it is above the neighbour below."""
    narrow, relation = _single(x), predicate[1:]
    if not (narrow and isinstance(y, Const) and _LEAST < abs(y.real) < _MOST) or _single(y):
        return None
    if relation not in ("lt", "le", "gt", "ge"):
        return None
    near = constant(F32, y.real)
    below = near if near.real < y.real else Const(F32, near.bits + (1 if y.real < 0 else -1))
    return b.fcmp(predicate[0] + ("gt" if relation[0] == "g" else "le"), narrow, below)


def _scaled_sum(b: Builder, total: Instr) -> Value | None:
    """``2.0 * x + y`` adds two numbers of 24 bits, for which rounding twice does no harm."""
    for side, product in enumerate(total.args):
        if not (isinstance(product, Instr) and product.op == "fmul"):
            continue
        x, factor, y = map(_single, (*product.args, total.args[1 - side]))
        if x and y and isinstance(factor, Const) and abs(frexp(factor.real)[0]) == 0.5:
            if abs(factor.real) < _LEAST:
                return None
            if total.op == "fsub" and side == 0:
                y = b.emit("fneg", F32, y)
            elif total.op == "fsub":
                factor = constant(F32, -factor.real)
            return b.emit("math", F32, x, factor, y, attr="fma")
    return None
