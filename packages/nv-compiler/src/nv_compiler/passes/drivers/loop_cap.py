"""Notices a driver that ends loops early. Phis must be gone.

Older versions of Mesa's lavapipe give a shader 65,535 iterations in all. After that every loop
ends after one pass, so a loop that should run twice tells whether the budget is spent.

The driver's count of iterations is one variable that each loop takes over from the one before.
LLVM 15 follows it through a row of loops in time that grows exponentially, and loses track of it
at a loop that holds another. So every few loops in a row, the check is such a loop.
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
#: Of loops in a row, every so many have a nested check before them.
_ROW = 4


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

    def is_spent(nested: bool = False) -> Value:
        # The driver must not know that this is 2, nor that the loop leaves 9.
        passes = unknown(2)
        done, power = b.variable(Const(I32, 0)), b.variable(Const(I32, 1))
        with b.loop() as leave_if:
            leave_if(b.icmp("uge", b.get(done), passes))
            if nested:
                with b.loop() as leave_inner_if:
                    b.set(done, b.add(b.get(done), 1))
                    leave_inner_if(b.icmp("ne", b.get(done), unknown(0)))
            else:
                b.set(done, b.add(b.get(done), 1))
            b.set(power, b.mul(b.get(power), 3))
        return b.icmp("ult", b.get(power), 9)

    def index(stack: Stack) -> Const:
        return Const(I32, kernel.fault_index(Fault("loop_cap", "", stack)))

    def check_before(loop: Loop, nested: bool) -> None:
        outermost = next(outer for outer in loops if loop.header in outer.blocks)
        b.block = before = b.new_block()
        for source in flow.predecessors[loop.header]:
            if source not in loop.blocks:
                retarget(source, loop.header, before)
        b.set(culprit, b.select(is_spent(nested), b.get(culprit), index(_place(outermost, flow))))
        b.branch(loop.header)

    end = unite_exits(function)
    for row in (loops, *(loop.children for loop in flow.loops)):
        for position, loop in enumerate(row[1:], 1):
            nested = position % _ROW == 0
            if nested or row is loops:
                check_before(loop, nested)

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
        lane = b.builtin(name)
        b.branch_if(b.icmp("ult", lane, unknown(width)), flow.order[0], end)
    else:
        b.branch(flow.order[0])
    prune(function)
