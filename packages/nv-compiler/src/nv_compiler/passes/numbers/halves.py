"""Carries float16 as its bits, and computes with it in float32.

Rounding twice does no harm to ``+ - * /`` and square roots, since 24 >= 2 * 11 + 2.
"""

from __future__ import annotations

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Param, Value, constant
from nv_compiler.ir.rewriting import rewrite, types_in
from nv_compiler.ir.types import F16, F32, F64, I16, I32, Type

_SIGN = 0x8000


def lower_halves(function: Function) -> None:
    if F16 in types_in(function):
        rewrite(function, _rule, lambda type: I16 if type is F16 else type, _leaf)


def _leaf(b: Builder, value: Value) -> Value:
    if isinstance(value, Param):
        return Param(I16, value.source)
    assert isinstance(value, Const)
    return Const(I16, value.bits)


def _widen(b: Builder, bits: Value) -> Value:
    if isinstance(bits, Const):
        return constant(F32, Const(F16, bits.bits).real)
    return b.emit("math", F32, b.resize(bits, I32), attr="half_to_float")


def _round(b: Builder, x: Value) -> Value:
    name = "double_to_half" if x.type is F64 else "float_to_half"
    return b.resize(b.emit("math", I32, x, attr=name), I16)


def _rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
    op, types = instr.op, [arg.type for arg in instr.args]
    if (instr.type is not F16 and F16 not in types) or op in ("select", "get", "set"):
        return None
    if op == "bitcast":
        return args[0]
    if op == "fneg":
        return b.xor(args[0], _SIGN)
    if op == "fabs":
        return b.and_(args[0], _SIGN - 1)
    if op == "fptrunc":
        return _round(b, args[0])
    wide = [_widen(b, x) if type is F16 else x for x, type in zip(args, types, strict=True)]
    result: Type = F32 if instr.type is F16 else instr.type
    if op == "fpext" and result is F32:
        return wide[0]
    if op == "math" and instr.attr == "fma":
        return _round(b, _sum_rounded_to_odd(b, b.fmul(wide[0], wide[1]), wide[2]))
    value = b.emit(op, result, *wide, attr=instr.attr)
    return _round(b, value) if instr.type is F16 else value


def _sum_rounded_to_odd(b: Builder, x: Value, y: Value) -> Value:
    """A sum whose last bit remembers that it was inexact, so that it can be rounded again."""
    total = b.fadd(x, y)
    from_y = b.fsub(total, x)
    error = b.fadd(b.fsub(x, b.fsub(total, from_y)), b.fsub(y, from_y))
    bits = b.bitcast(total, I32)
    too_large = b.lshr(b.xor(bits, b.bitcast(error, I32)), 31)
    odd = b.bitcast(b.or_(b.sub(bits, too_large), 1), F32)
    return b.select(b.fcmp("one", error, 0.0), odd, total)
