"""Runs warps of 32 lanes on subgroups that are at least as wide.

Elsewhere the operations stay, and `nv_compiler.passes.threads.rounds` runs them through shared
memory.
"""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow
from nv_compiler.analysis.uniformity import divergent_regions
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import TRUE, Block, Const, Function, Instr, Value
from nv_compiler.ir.operations import WARP
from nv_compiler.ir.rewriting import contains, rewrite
from nv_compiler.ir.types import I32, VOID
from nv_compiler.passes.threads.subgroups import ballot, shuffle


def lower_warps(function: Function, features: Features) -> None:
    if (
        not contains(function, {"warp"})
        or features.subgroup_size < WARP
        or not features.subgroup_operations >= {"ballot", "shuffle"}
        or _meet_across_branches(function)
    ):
        return

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op != "warp":
            return None
        kind = instr.attr[0]
        if kind in ("sync", "step"):
            return b.emit("subgroup", VOID, attr=("barrier",), flags=instr.flags)
        warp: Value = Const(I32, 0)
        if features.subgroup_size > WARP:
            warp = b.lshr(b.emit("id", I32, attr=("subgroup_lane", 0)), 5)
        if kind == "shuffle":
            return shuffle(b, args[1], b.or_(b.shl(warp, 5), b.and_(args[2], WARP - 1)))
        if kind == "ballot":
            return b.and_(ballot(b, args[1], warp), args[0])
        return ballot(b, TRUE, warp)

    rewrite(function, rule)


def _meet_across_branches(function: Function) -> bool:
    """Whether lanes may wait for each other in the two arms of a branch, as subgroups cannot."""
    flow = Flow(function)
    parted = {b for branch, region in divergent_regions(flow).items() for b in (branch, *region)}

    def waits(blocks: set[Block]) -> set[tuple]:
        found = (instr for block in blocks for instr in block.instrs if instr.op == "warp")
        return {
            (instr.attr, instr.args[0]) for instr in found if instr.args and instr.attr != ("step",)
        }

    for block in parted:
        if len(block.successors) == 2:
            inside = set(flow.region(block)) - {block}

            def onward(at: Block, inside: set[Block] = inside) -> list[Block]:
                return [target for target in at.successors if target in inside]

            yes, no = (set(reachable({arm} & inside, onward)) for arm in block.successors)
            if waits(yes - no) & waits(no - yes):
                return True
    return False
