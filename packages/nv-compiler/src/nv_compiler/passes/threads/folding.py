"""Runs a workgroup of more threads than the device allows. Phis must be gone.

Each invocation stands for several threads. The kernel is cut at its barriers, and between two of
them an invocation runs its threads one after another, each with its own copy of the variables and
local arrays. All threads reach the same barriers by now, since rounds have seen to that.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from nv_compiler.analysis.flow import Flow
from nv_compiler.analysis.variation import live_variables
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Object, Variable
from nv_compiler.ir.operations import Access, in_space
from nv_compiler.ir.rewriting import prune
from nv_compiler.ir.types import I32, VOID, Type
from nv_compiler.passes.control.phis import demote_values
from nv_compiler.passes.threads.grid import Shape, place_in_row
from nv_compiler.shader import Note

_ENDED = 0


def widest_row(features: Features) -> int:
    """The most invocations along x that hold only whole warps and subgroups."""
    most = min(features.max_invocations, features.max_local_size[0])
    return 1 << most.bit_length() - 1


def fold_threads(kernel: Kernel, shape: Shape, invocations: int) -> Variable:
    """The workgroup must be one row. Gives the variable that tells which thread failed."""
    function, threads = kernel.function, prod(kernel.local_size)
    copies = -(-threads // invocations)
    kernel.local_size = invocations, 1, 1
    kernel.notes.append(Note("folded_threads"))
    copy, thread, phase, following = (Variable(I32) for _ in range(4))
    failed = Variable(I32, is_global=True)

    barriers = _cut_at_barriers(function)
    demote_values(function)
    live = live_variables(Flow(function))
    starts = [function.blocks[0], *(block.successors[0] for block in barriers)]
    kept = dict.fromkeys(i.attr for i in function if i.op == "set")
    waiting = [[variable for variable in kept if variable in live[start]] for start in starts]
    stores = {variable: _local(variable.type, copies) for each in waiting for variable in each}

    b, blocks = Builder(function), list(function.blocks)
    entry, again, head, dispatch, tail, meeting, end = (b.new_block() for _ in range(7))
    enlarged: dict[Object, Access] = {}
    numbers = {block: number for number, block in enumerate(barriers, 2)}
    for b.block in blocks:
        instrs, b.block.instrs = b.block.instrs, []
        for instr in instrs:
            b.stack = instr.stack
            if instr.op == "builtin" and instr.attr[0].startswith("LocalInvocation"):
                instr.op, instr.attr = "get", thread
            elif instr.op == "builtin" and instr.attr[0] == "SubgroupId":
                instr.op, instr.attr = "udiv", None
                instr.args = [b.get(thread), Const(I32, shape.lanes)]
            elif instr.op == "fault":
                b.set(failed, b.get(thread))
            elif in_space(instr, "local"):
                _enlarge(b, instr, copy, copies, enlarged)
            b.block.instrs.append(instr)
        if b.block in numbers or b.block.terminator.op == "ret":
            b.block.instrs.pop()
            number = numbers.get(b.block, _ENDED)
            for variable in waiting[number - 1] if number else ():
                b.emit("store", VOID, b.get(copy), b.get(variable), attr=stores[variable])
            b.set(following, number)
            b.branch(tail)

    b.block, b.stack = entry, ()
    b.set(phase, 1)
    b.set(following, _ENDED)
    b.branch(again)
    b.block = again
    b.set(copy, 0)
    b.branch(head)

    b.block = head
    lane = place_in_row(b, shape)
    b.set(thread, index := b.add(b.mul(b.get(copy), invocations), lane))
    b.branch_if(b.icmp("ult", index, threads), dispatch, tail)
    b.block = dispatch
    for number, start in enumerate(starts[1:], 2):
        resumed, other = b.new_block(), b.new_block()
        b.branch_if(b.icmp("eq", b.get(phase), number), resumed, other)
        b.block = resumed
        for variable in waiting[number - 1]:
            b.set(variable, b.emit("load", variable.type, b.get(copy), attr=stores[variable]))
        b.branch(start)
        b.block = other
    b.branch(starts[0])

    # The first copy is a real thread in every invocation, so all agree on what follows.
    b.block = tail
    b.set(copy, b.add(b.get(copy), 1))
    b.branch_if(b.icmp("ult", b.get(copy), copies), head, meeting)
    b.block = meeting
    if barriers:
        b.branch_if(b.icmp("ne", b.get(following), _ENDED), onward := b.new_block(), end)
        b.block = onward
        b.emit("barrier", VOID, flags=frozenset().union(*barriers.values()))
        b.set(phase, b.get(following))
    b.branch(again if barriers else end)
    b.block = end
    b.ret()
    function.blocks.insert(0, entry)
    prune(function)
    return failed


def _cut_at_barriers(function: Function) -> dict[Block, frozenset[str]]:
    """Turn each barrier into a branch to a new block. Gives its flags, by the block before."""
    b, barriers = Builder(function), {}
    for b.block in list(function.blocks):
        instrs, b.block.instrs = b.block.instrs, []
        for instr in instrs:
            if instr.op == "barrier":
                barriers[b.block] = instr.flags
                b.branch(after := b.new_block())
                b.block = after
            else:
                b.block.instrs.append(instr)
    prune(function)
    return {block: barriers[block] for block in function.blocks if block in barriers}


def _local(element: Type, count: int, name: str = "nv.threads") -> Access:
    array = Object("local", element.bytes * count, name)
    array.element = element
    return Access(element.bytes, object=array)


def _enlarge(
    b: Builder, access: Instr, copy: Variable, copies: int, enlarged: dict[Object, Access]
) -> None:
    """Send an access to a local array to this thread's part of one that holds them all."""
    array = access.attr.object
    count = -(-array.size // array.element.bytes)
    if array not in enlarged:
        enlarged[array] = _local(array.element, count * copies, array.name)
    access.attr = replace(access.attr, object=enlarged[array].object)
    access.args[0] = b.add(access.args[0], b.mul(b.get(copy), Const(I32, count)))
