"""Carries float16 as its bits, and computes with it in float32 unless the device is as exact.

Rounding twice does no harm to ``+ - * /`` and square roots, since 24 >= 2 * 11 + 2.
"""

from __future__ import annotations

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Param, Value, constant
from nv_compiler.ir.rewriting import rewrite, types_in
from nv_compiler.ir.types import F16, F32, F64, I16, I32, Type

_SIGN = 0x8000


def lower_halves(function: Function, features: Features) -> None:
    modes = features.preserve_specials & features.preserve_subnormals & features.round_to_even
    # Mesa's drivers drop a conversion to float16 and back, and Metal's translator is not tested.
    trusted = (
        features.float16 and 16 in modes and not (features.folds_floats or features.through_metal)
    )
    if F16 in types_in(function):
        rule = (_OnDevice if trusted else _InSoftware)().rule
        rewrite(function, rule, lambda type: I16 if type is F16 else type, _leaf)


def _leaf(b: Builder, value: Value) -> Value:
    if isinstance(value, Param):
        return Param(I16, value.source)
    assert isinstance(value, Const)
    return Const(I16, value.bits)


class _InSoftware:
    def widen(self, b: Builder, bits: Value) -> Value:
        return b.emit("math", F32, b.resize(bits, I32), attr="half_to_float")

    def round(self, b: Builder, x: Value) -> Value:
        name = "double_to_half" if x.type is F64 else "float_to_half"
        return b.resize(b.emit("math", I32, x, attr=name), I16)

    def operand(self, b: Builder, bits: Value) -> Value:
        if isinstance(bits, Const):
            return constant(F32, Const(F16, bits.bits).real)
        return self.widen(b, bits)

    def rule(self, b: Builder, instr: Instr, args: list[Value]) -> Value | None:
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
            return self.round(b, args[0])
        wide = [self.operand(b, x) if t is F16 else x for x, t in zip(args, types, strict=True)]
        result: Type = F32 if instr.type is F16 else instr.type
        if op == "fpext" and result is F32:
            return wide[0]
        if op == "math" and instr.attr == "fma":
            return self.round(b, _sum_rounded_to_odd(b, b.fmul(wide[0], wide[1]), wide[2]))
        value = b.emit(op, result, *wide, attr=instr.attr)
        return self.round(b, value) if instr.type is F16 else value


class _OnDevice(_InSoftware):
    """The device converts, adds and multiplies. What else Vulkan has in 16 bits is less exact."""

    def widen(self, b: Builder, bits: Value) -> Value:
        return b.emit("fpext", F32, _as_half(b, bits))

    def round(self, b: Builder, x: Value) -> Value:
        # Drivers convert a double by way of float32, which rounds twice.
        return super().round(b, x) if x.type is F64 else _bits(b, b.emit("fptrunc", F16, x))

    def rule(self, b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.type is F16 and instr.op in ("fadd", "fsub", "fmul"):
            return _bits(b, b.emit(instr.op, F16, *(_as_half(b, x) for x in args)))
        return super().rule(b, instr, args)


def _as_half(b: Builder, bits: Value) -> Value:
    return b.emit("as_half", F16, b.resize(bits, I32))


def _bits(b: Builder, x: Value) -> Value:
    return b.resize(b.emit("half_bits", I32, x), I16)


def _sum_rounded_to_odd(b: Builder, x: Value, y: Value) -> Value:
    """A sum whose last bit remembers that it was inexact, so that it can be rounded again."""
    total = b.fadd(x, y)
    from_y = b.fsub(total, x)
    error = b.fadd(b.fsub(x, b.fsub(total, from_y)), b.fsub(y, from_y))
    bits = b.bitcast(total, I32)
    too_large = b.lshr(b.xor(bits, b.bitcast(error, I32)), 31)
    odd = b.bitcast(b.or_(b.sub(bits, too_large), 1), F32)
    return b.select(b.fcmp("one", error, 0.0), odd, total)
