"""Integer division as Vulkan defines it, and as GPUs do it quickly."""

from __future__ import annotations

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Value
from nv_compiler.ir.rewriting import contains, rewrite
from nv_compiler.ir.types import I32, I64

_DIVISIONS = frozenset({"udiv", "urem", "sdiv", "srem"})


def lower_divisions(function: Function, features: Features) -> None:
    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op not in _DIVISIONS:
            return None
        x, y = args
        if x.type is not I64 or isinstance(y, Const) or features.is_cpu or not features.int64:
            return _divide(b, instr.op, x, y)
        # 64 bits take several times as long, and operands are nearly always small.
        small = b.icmp("eq", b.emit("high", I32, b.or_(x, y)), 0)
        op, words = "u" + instr.op[1:], [b.resize(x, I32), b.resize(y, I32)]
        return b.choose(
            small,
            lambda: b.resize(b.emit(op, I32, *words), I64),
            lambda: _divide(b, instr.op, x, y),
        )

    if contains(function, _DIVISIONS):
        rewrite(function, rule)


def _divide(b: Builder, op: str, x: Value, y: Value) -> Value:
    # OpSRem is undefined for negative operands on Vulkan.
    return b.sub(x, b.mul(y, b.sdiv(x, y))) if op == "srem" else b.emit(op, x.type, x, y)
