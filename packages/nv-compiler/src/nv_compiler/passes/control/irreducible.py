"""Gives every cycle a single entry, as structured loops need. Phis must be gone."""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.graph import cycles, invert
from nv_compiler.ir.nodes import Block, Function, Variable, successors
from nv_compiler.ir.rewriting import prune, retarget
from nv_compiler.ir.types import I32


def make_reducible(function: Function) -> None:
    if not Flow(function).is_irreducible():
        return
    prune(function)
    pending = [function.blocks[:]]
    while pending:
        for cycle in cycles(pending.pop(), successors):
            predecessors, inside = invert(function.blocks, successors), set(cycle)
            entries = [block for block in cycle if not inside.issuperset(predecessors[block])]
            if len(entries) > 1:
                # The edges to the entries now pass the new header, so the cycle is cut there.
                _add_header(function, entries, predecessors)
                pending.append(cycle)
            else:
                pending.append([block for block in cycle if block is not entries[0]])
    prune(function)


def _add_header(
    function: Function, entries: list[Block], predecessors: dict[Block, list[Block]]
) -> None:
    b, wanted = Builder(function), Variable(I32)
    header = b.new_block()
    for number, entry in enumerate(entries):
        for source in predecessors[entry]:
            b.block = b.new_block()
            b.set(wanted, number)
            b.branch(header)
            retarget(source, entry, b.block)
    b.block = header
    for number, entry in enumerate(entries[:-1]):
        other = b.new_block()
        b.branch_if(b.icmp("eq", b.get(wanted), number), entry, other)
        b.block = other
    b.branch(entries[-1])
