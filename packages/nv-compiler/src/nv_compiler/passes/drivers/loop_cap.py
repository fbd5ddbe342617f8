"""Notices a driver that ends loops early. Phis must be gone.

Older versions of Mesa's lavapipe give a shader 65,535 iterations in all. After that every loop
ends after one pass, so a loop that should run twice tells whether the budget is spent.
"""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow, Loop
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Function, Stack, Value, Variable
from nv_compiler.ir.rewriting import prune, retarget
from nv_compiler.ir.types import I32, VOID
from nv_compiler.passes.control.exits import unite_exits
from nv_compiler.shader import Fault

#: The most lanes that such a driver runs together.
_WIDEST_VECTOR = 16


def _has_loops(function: Function) -> bool:
    callees = {instr.attr for instr in function if instr.op == "call"}
    return bool(Flow(function).loops) or any(map(_has_loops, callees))


def _place(loop: Loop, flow: Flow) -> Stack:
    blocks = [*loop.latches, *flow.sorted(loop.blocks)]
    return next((i.stack for block in blocks for i in reversed(block.instrs) if i.stack), ())


def check_loop_cap(kernel: Kernel) -> None:
    function = kernel.function
    if not _has_loops(function):
        return
    flow = Flow(function)
    loops = [loop for loop in flow.loops if loop.parent is None]
    b, culprit = Builder(function), Variable(I32)

    def unknown(number: int) -> Value:
        return b.add(b.lshr(kernel.hidden("nv.fault_base", I32), 31), number)

    def is_spent() -> Value:
        # The driver must not know that this is 2, nor that the loop leaves 9.
        passes = unknown(2)
        done, power = b.variable(Const(I32, 0)), b.variable(Const(I32, 1))
        with b.loop() as leave_if:
            leave_if(b.icmp("uge", b.get(done), passes))
            b.set(done, b.add(b.get(done), 1))
            b.set(power, b.mul(b.get(power), 3))
        return b.icmp("ult", b.get(power), 9)

    def index(stack: Stack) -> Const:
        return Const(I32, kernel.fault_index(Fault("loop_cap", "", stack)))

    end = unite_exits(function)
    for loop in loops[1:]:
        b.block = before = b.new_block()
        for source in flow.predecessors[loop.header]:
            if source not in loop.blocks:
                retarget(source, loop.header, before)
        b.set(culprit, b.select(is_spent(), b.get(culprit), index(_place(loop, flow))))
        b.branch(loop.header)

    b.block = end
    with b.when(is_spent()):
        b.emit("fault", VOID, attr=culprit)
    b.ret()

    calls = (instr.stack for instr in function if instr.op == "call" and _has_loops(instr.attr))
    function.blocks.insert(0, Block())
    b.block = function.blocks[0]
    b.set(culprit, index(_place(loops[0], flow) if loops else next(calls)))
    if (width := kernel.local_size[0]) % _WIDEST_VECTOR:
        # Lanes past the end of a row run too, and load zeros. A search would spend the budget.
        # In a row of one, the driver takes the local id for a constant.
        name = "LocalInvocationId" if width > 1 else "SubgroupLocalInvocationId"
        lane = b.emit("builtin", I32, attr=(name, 0))
        b.branch_if(b.icmp("ult", lane, unknown(width)), flow.order[0], end)
    else:
        b.branch(flow.order[0])
    prune(function)
