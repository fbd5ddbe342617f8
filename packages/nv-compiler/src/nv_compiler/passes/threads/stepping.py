"""Orders the shared accesses of a warp as if its lanes ran in step.

On NVIDIA's cards they mostly do, and programs leave out barriers on the strength of it. Narrower
subgroups do not, and a driver may reorder one thread's accesses on any device. Where all threads
pass between the two accesses, a barrier goes there. Elsewhere there is a step. That is a subgroup's
barrier, or else a stop in `nv_compiler.passes.threads.rounds` at which a lane waits until no other
of its warp is at an earlier one. Pointers must be lowered, and coherence not yet marked.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from nv_compiler.analysis.flow import Flow, Loop
from nv_compiler.analysis.rehearsal import Conflict, Rehearsal, may_conflict, nested_order
from nv_compiler.analysis.uniformity import divergent_regions
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Const, Instr
from nv_compiler.ir.operations import ACCESSES, WARP, in_space
from nv_compiler.ir.rewriting import contains
from nv_compiler.ir.types import I32, VOID
from nv_compiler.passes.memory.spilling import SCRATCH
from nv_compiler.passes.threads.locks import spins
from nv_compiler.shader import Note


class LanesMeet(Exception):
    """A tentative compilation has found two accesses that must be ordered."""


def _is_shared(instr: Instr) -> bool:
    return in_space(instr, "shared") or (instr.op in ACCESSES and instr.attr.roots == {SCRATCH})


def keep_warps_in_step(
    kernel: Kernel, local_size: tuple[int, int, int], width: int, tentative: bool = False
) -> None:
    function, threads = kernel.function, prod(local_size)
    if threads == 1 or not any(map(_is_shared, function)):
        return
    flow, narrow = Flow(function), width < WARP
    if not may_conflict(flow, _is_shared, among_stores=narrow):
        return
    kernel.needs_size = True
    regions = divergent_regions(flow)
    parted = {block for region in regions.values() for block in region}
    outside = {
        block: branch.terminator
        for branch, region in regions.items()
        if branch not in parted
        for block in region
        if flow.dominates(branch, block)
    }

    def matters(conflict: Conflict) -> bool:
        # No driver can reorder accesses whose places come from the data.
        return narrow or conflict.certain

    def give_up(conflict: Conflict) -> None:
        if tentative and matters(conflict):
            raise LanesMeet

    rehearsal = Rehearsal(flow, _is_shared, local_size, outside, give_up)
    for first in sorted({0, (threads - 1) // WARP * WARP}):
        rehearsal.run(range(first, min(first + WARP, threads)))
    stops = {at: found for at, found in rehearsal.stops.items() if matters(found)}
    for conflict in list(stops.values())[:1]:
        kernel.notes.append(Note("ordered", conflict.later.stack, conflict.earlier.stack))

    stepping = {block for block in parted if not stops.keys().isdisjoint(block.instrs)}
    # A lane that holds a lock must not wait for those that spin, and a step would part a subgroup.
    can_step = not (stepping and (spins(function) or (narrow and contains(function, {"subgroup"}))))
    # Without a step at the end of each pass, a lane could get to the next before the others.
    loops = [loop for loop in flow.loops if can_step and not stepping.isdisjoint(loop.blocks)]
    ends = {latch.terminator for loop in loops for latch in loop.latches if latch in parted}
    rank = 0
    for block in _in_order(flow, None):
        instrs, block.instrs = block.instrs, []
        for instr in instrs:
            if instr in stops and block not in parted:
                block.instrs.append(Instr("barrier", VOID, [], stack=instr.stack))
            elif can_step and (instr in stops or instr in ends):
                rank += 1
                args = [Const(I32, 0), Const(I32, rank)]
                block.instrs.append(Instr("warp", VOID, [*args], ("step",), stack=instr.stack))
            elif instr in stops and narrow and (conflict := stops[instr]).certain:
                kernel.notes.append(Note("unordered", instr.stack, conflict.earlier.stack))
            block.instrs.append(instr)


def _in_order(flow: Flow, loop: Loop | None) -> Iterator[Block]:
    for node in nested_order(flow, loop):
        yield from _in_order(flow, node) if isinstance(node, Loop) else [node]
