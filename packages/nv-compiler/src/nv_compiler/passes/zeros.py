"""Hides float zeros from drivers that simplify ``x + 0``, ``x * 0`` and ``x / 0`` wrongly."""

from __future__ import annotations

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Const, Function, Value
from nv_compiler.ir.types import F32, I32

#: Arithmetic, and what can carry a constant to it once the driver has unrolled a loop.
_EXPOSED = frozenset({"fadd", "fsub", "fmul", "math", "native", "phi", "select", "set"})


def _is_zero(x: Value) -> bool:
    return isinstance(x, Const) and x.type.is_float and x.real == 0


def hide_zeros(function: Function) -> None:
    users = [i for i in function if i.op in _EXPOSED and any(map(_is_zero, i.args))]
    if not users:
        return
    b = Builder(function, Block())
    # No grid has 2**31 groups, which the driver's compiler does not know.
    zero = b.lshr(b.emit("id", I32, attr=("num_groups", 0)), 31)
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
