"""Keeps a driver from making a load that no thread has reached.

lavapipe 26 runs a short branch, and the rest of a loop after a ``break``, even if no lane is left
in it. Where the lanes have one address, it then loads from there without asking which are active,
and ``x[j] if j < len(x) else 0`` can end the process. So each lane gets an address of its own.
"""

from __future__ import annotations

from math import prod

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block
from nv_compiler.ir.types import I64


def guard_idle_loads(kernel: Kernel) -> None:
    function = kernel.function
    flow = Flow(function)
    prologue = Builder(function, Block())
    # In a workgroup of one, the driver takes the index for a constant.
    name = "LocalInvocationIndex" if prod(kernel.local_size) > 1 else "SubgroupLocalInvocationId"
    lane = prologue.builtin(name)
    # No square has this bit.
    zero = prologue.resize(prologue.and_(prologue.mul(lane, lane), 2), I64)

    # The driver skips a branch that holds a loop, so some lane is active at the start of each.
    reached = {flow.order[0], *(loop.header for loop in flow.loops)}
    b = Builder(function)
    for b.block in (block for block in flow.order if block not in reached):
        instrs, b.block.instrs = b.block.instrs, []
        for instr in instrs:
            if instr.op == "load" and instr.attr.object is None:
                instr.args = [b.or_(instr.args[0], zero), *instr.args[1:]]
            b.block.instrs.append(instr)
    function.blocks[0].instrs[:0] = prologue.block.instrs
