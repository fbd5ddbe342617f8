"""Hides zeros from drivers that go wrong once they see one."""

from __future__ import annotations

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value
from nv_compiler.ir.rewriting import contains, rewrite
from nv_compiler.ir.types import F32, I32

#: Arithmetic, and what can carry a constant to it once the driver has unrolled a loop.
_EXPOSED = frozenset({"fadd", "fsub", "fmul", "math", "native", "phi", "select", "set"})


def _is_zero(x: Value) -> bool:
    return isinstance(x, Const) and x.type.is_float and x.real == 0


def _unknown_zero(b: Builder) -> Value:
    # An odd square is 1 modulo 8, which no analysis of ranges or of single bits finds out.
    n = b.emit("builtin", I32, attr=("NumWorkgroups", 0))
    square = b.mul(n, n)
    return b.and_(b.and_(square, b.lshr(square, 2)), 1)


def hide_negations(function: Function) -> None:
    """Leave the driver no ``0 - x``, nor a difference under a minimum that it might reduce to one.

    NVIDIA's drops the sign from ``max(max(a, -b), c)``, and does not wrap a negation of 16 bits.
    """
    prologue = Builder(function, Block())
    zero = _unknown_zero(prologue)

    def is_difference(x: Value) -> bool:
        return isinstance(x, Instr) and x.op == "sub" and x.args[0] is not zero

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.type is not I32:
            return None
        if instr.op == "sub" and args[0] == Const(I32, 0):
            return b.sub(zero, args[1])
        if instr.op in ("smin", "smax") and any(map(is_difference, args)):
            return b.emit(instr.op, I32, *(b.add(x, zero) if is_difference(x) else x for x in args))
        return None

    if contains(function, {"sub"}):
        rewrite(function, rule)
        function.blocks[0].instrs[:0] = prologue.block.instrs


def hide_zeros(function: Function) -> None:
    """For drivers that simplify ``x + 0``, ``x * 0`` and ``x / 0`` of floats wrongly."""
    users = [i for i in function if i.op in _EXPOSED and any(map(_is_zero, i.args))]
    if not users:
        return
    b = Builder(function, Block())
    zero = _unknown_zero(b)
    hidden: dict[Value, Value] = {}
    for instr in users:
        for x in instr.args:
            if isinstance(x, Const) and _is_zero(x) and x not in hidden:
                top = b.or_(zero, x.bits >> (x.type.bits - 32))
                hidden[x] = (
                    b.bitcast(top, F32) if x.type is F32 else b.emit("join", x.type, zero, top)
                )
        instr.args = [hidden.get(x, x) for x in instr.args]
    function.blocks[0].instrs[:0] = b.block.instrs
