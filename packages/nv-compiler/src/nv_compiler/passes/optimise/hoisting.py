"""Starts a block's global loads early, so that their waits overlap.

A driver cannot do this past a store, since it does not know which arguments overlap.
"""

from __future__ import annotations

from nv_compiler.analysis.aliasing import may_alias
from nv_compiler.analysis.variation import is_global_load
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Function, Instr, Variable
from nv_compiler.ir.operations import ACCESSES, ORDERING, WRITING, Access, is_pure

# Each load in flight holds a register.
_MOST_LOADS = 16


def hoist_loads(function: Function, distinct: frozenset[int]) -> None:
    for block in function.blocks:
        if sum(map(is_global_load, block.instrs)) > 1:
            block.instrs = _reordered(block.instrs, distinct)


def _reordered(instrs: list[Instr], distinct: frozenset[int]) -> list[Instr]:
    done: list[Instr] = []
    #: What the loads have passed so far, in order.
    passed: dict[Instr, int] = {}
    writes: set[Access] = set()
    changed: set[Variable] = set()
    loads = 0

    def operands(instr: Instr) -> list[Instr]:
        return [arg for arg in instr.args if isinstance(arg, Instr) and arg in passed]

    def can_move(instr: Instr) -> bool:
        if is_global_load(instr):
            return not instr.attr.coherent and not any(
                may_alias(instr.attr, w, distinct) for w in writes
            )
        return is_pure(instr) or (instr.op == "get" and instr.attr not in changed)

    for position, instr in enumerate(instrs):
        passed[instr] = position
        if is_global_load(instr):
            needed = sorted(reachable([instr], operands), key=passed.__getitem__)
            if all(map(can_move, needed)):
                done += needed
                loads += 1
                for moved in needed:
                    del passed[moved]
        elif instr.op in ACCESSES and instr.op in WRITING:
            writes.add(instr.attr)
        elif instr.op == "set":
            changed.add(instr.attr)
        if instr.op in ORDERING or loads == _MOST_LOADS or instr is instrs[-1]:
            done += passed
            passed, writes, changed, loads = {}, set(), set(), 0
    return done
