"""Spares a workgroup the rounds for as long as all its threads take the same branches.

A guard such as ``if i >= n: return`` before a barrier parts threads only at the grid's edge. So the
kernel gets a second copy, in which the workgroup votes at each such branch. While the votes are
unanimous its barriers are ordinary ones; otherwise the threads go on in rounds.
"""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow
from nv_compiler.analysis.uniformity import divergent_regions
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Function, Instr, Value
from nv_compiler.ir.operations import VOTE, Access
from nv_compiler.ir.rewriting import contains
from nv_compiler.ir.types import I32, VOID

# Each costs a barrier, so with many, as under bounds checks, the copy would gain nothing.
_MOST_VOTES = 4


def parting_branches(flow: Flow, agreed: set[Block]) -> list[Block]:
    """The branches after which some threads might reach a barrier and others not."""
    return [
        branch
        for branch, region in divergent_regions(flow, agreed).items()
        if any(instr.op == "barrier" for block in region for instr in block.instrs)
    ]


def mark_votes(function: Function) -> None:
    if contains(function, {"warp", "cmpxchg"}):
        return
    flow, agreed = Flow(function), set[Block]()
    while len(agreed) <= _MOST_VOTES and (branches := parting_branches(flow, agreed)):
        agreed.update(branches)
    if len(agreed) <= _MOST_VOTES and not _parts_subgroups(flow, agreed):
        for block in agreed:
            block.terminator.flags |= {VOTE}


def _parts_subgroups(flow: Flow, votes: set[Block]) -> bool:
    """Lanes that resume at two places of a loop would reach its calls in different passes."""
    loops = (loop for loop in flow.loops if not votes.isdisjoint(loop.blocks))
    return any(i.op == "subgroup" for loop in loops for block in loop.blocks for i in block.instrs)


def poll(
    b: Builder, cells: Access, number: Value, conditions: list[Value], barrier: Instr
) -> list[Value]:
    """Meet at a barrier, and tell for each condition whether it may have held for any thread.

    The `cells`, two for each condition, need no clearing, because what is written is the poll's
    `number`. Should one hold that by chance, all threads get the same needless yes. Numbers must be
    odd and even in turn, so that no thread overwrites what another has yet to read.
    """
    places = [b.add(b.and_(number, 1), 2 * index) for index in range(len(conditions))]
    for condition, place in zip(conditions, places, strict=True):
        with b.when(condition):
            b.emit("store", VOID, place, number, attr=cells)
    b.block.instrs.append(barrier)
    return [b.icmp("eq", b.emit("load", I32, place, attr=cells), number) for place in places]


def first_number(b: Builder) -> Value:
    """Differs between workgroups, which would else find the votes of those that ran before."""
    number: Value = b.builtin("WorkgroupId", 0)
    for axis in (1, 2):
        number = b.add(b.mul(number, 0x9E3779B1), b.builtin("WorkgroupId", axis))
    return b.mul(number, 0x9E3779B1)
