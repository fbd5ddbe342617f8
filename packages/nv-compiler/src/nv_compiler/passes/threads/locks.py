"""Lets a thread spin on a lock that another lane of its subgroup holds.

Lanes that leave a loop wait for the rest. So the one that took the lock would never reach its
release, while the others spin for it. CUDA schedules lanes independently, and programs rely on it.
Here a lane that fails steps aside, and tries again once the others have gone as far as they can.
"""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow, Loop
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value, Variable
from nv_compiler.ir.operations import ACCESSES, COLLECTIVE, is_pure
from nv_compiler.ir.rewriting import contains, prune, retarget
from nv_compiler.ir.types import I32, VOID

_ENDED, _START = 0, 1


def _takes_lock(instr: Instr) -> bool:
    """An update that is retried expects what it last saw; a lock expects the same each time."""
    if instr.op == "cmpxchg":
        return isinstance(instr.args[1], Const)
    return instr.op == "atomic" and instr.attr.operation == "xchg"


def _awaits_lock(loop: Loop) -> bool:
    """Whether the loop only tries the same lock again, unlike one that probes a hash table."""
    inside = {instr for block in loop.blocks for instr in block}

    def is_fixed(value: Value) -> bool:
        if not isinstance(value, Instr) or value not in inside:
            return True
        return is_pure(value) and all(map(is_fixed, value.args))

    writes = [instr for instr in inside if instr.op in ACCESSES | COLLECTIVE and instr.op != "load"]
    return bool(writes) and all(_takes_lock(instr) and is_fixed(instr.args[0]) for instr in writes)


def spins(function: Function) -> list[Loop]:
    """The loops that wait for a lock."""
    if not any(map(_takes_lock, function)):
        return []
    return [loop for loop in Flow(function).loops if _awaits_lock(loop)]


def spin_in_rounds(function: Function) -> bool:
    """Where threads also meet, make each failed try a stop of `nv_compiler.passes.threads.rounds`.

    Tells whether it did. The warp operations must then all be stops too.
    """
    if not contains(function, {"barrier", "warp"}) or contains(function, {"subgroup"}):
        return False
    latches = [latch for loop in spins(function) for latch in loop.latches]
    for latch in latches:
        waits_for_none = Instr("warp", VOID, [Const(I32, 0)], ("sync",))
        waits_for_none.stack = latch.terminator.stack
        latch.instrs.insert(-1, waits_for_none)
    return bool(latches)


def spin_in_turns(function: Function) -> None:
    """Where threads never meet, put the kernel in one loop that each failed try goes round.

    Phis must be gone.
    """
    loops = [] if contains(function, COLLECTIVE) else spins(function)
    if not loops:
        return
    b, resume, blocks = Builder(function), Variable(I32), list(function.blocks)
    entry, head, turn, end = (b.new_block() for _ in range(4))
    b.stack = loops[0].header.terminator.stack

    def go_on_from(number: int, block: Block, target: Block) -> None:
        b.block = block
        b.set(resume, number)
        b.branch(target)

    for block in blocks:
        if block.terminator.op == "ret":
            block.instrs.pop()
            go_on_from(_ENDED, block, turn)
    go_on_from(_START, entry, head)
    for number, loop in enumerate(loops, _START + 1):
        go_on_from(number, aside := b.new_block(), turn)
        for latch in loop.latches:
            retarget(latch, loop.header, aside)

    b.block = head
    for number, loop in enumerate(loops, _START + 1):
        other = b.new_block()
        b.branch_if(b.icmp("eq", b.get(resume), number), loop.header, other)
        b.block = other
    b.branch(blocks[0])
    b.block = turn
    b.branch_if(b.icmp("ne", b.get(resume), _ENDED), head, end)
    b.block = end
    b.ret()
    function.blocks.insert(0, entry)
    prune(function)
