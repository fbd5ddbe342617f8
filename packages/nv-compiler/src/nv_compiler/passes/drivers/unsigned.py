"""Converts unsigned integers to float32 with one rounding, on a driver that would round twice."""

from __future__ import annotations

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Function, Instr, Value, constant
from nv_compiler.ir.rewriting import contains, rewrite
from nv_compiler.ir.types import F32, I32


def convert_by_halves(function: Function) -> None:
    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op != "uitofp" or instr.type is not F32 or args[0].type is not I32:
            return None
        # Both halves and the product are exact, so only the sum rounds.
        high, low = (
            b.emit("sitofp", F32, x) for x in (b.lshr(args[0], 16), b.and_(args[0], 0xFFFF))
        )
        return b.emit("fadd", F32, b.emit("fmul", F32, high, constant(F32, 65536.0)), low)

    if contains(function, {"uitofp"}):
        rewrite(function, rule)
