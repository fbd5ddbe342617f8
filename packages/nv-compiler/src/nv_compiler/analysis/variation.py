"""Where values flow, through instructions and variables, and where variables are live."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Block, Function, Instr, Value, Variable

Holder = Value | Variable


def dependents(function: Function, sources: Iterable[Holder]) -> set[Holder]:
    """`sources`, and the instructions and variables into which they flow."""
    users: dict[Holder, list[Holder]] = defaultdict(list)
    for instr in function:
        for arg in instr.args:
            users[arg].append(instr)
        if instr.op == "set":
            users[instr].append(instr.attr)
        elif instr.op == "get":
            users[instr.attr].append(instr)
    return set(reachable(sources, users.__getitem__))


def live_variables(flow: Flow) -> dict[Block, set[Variable]]:
    """The variables whose values matter at the start of each block."""
    live: dict[Block, set[Variable]] = {block: set() for block in flow.order}
    changed = True
    while changed:
        changed = False
        for block in reversed(flow.order):
            now = set[Variable]().union(*(live[target] for target in block.successors))
            for instr in reversed(block.instrs):
                if instr.op == "get":
                    now.add(instr.attr)
                elif instr.op == "set":
                    now.discard(instr.attr)
            changed |= now != live[block]
            live[block] = now
    return live


def is_global_load(instr: Instr) -> bool:
    return instr.op == "load" and instr.attr.object is None and not instr.attr.ordering
