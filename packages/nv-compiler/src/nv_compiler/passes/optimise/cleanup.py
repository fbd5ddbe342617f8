"""Removes what lowering leaves behind: repeated and unused values, and needless branches."""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.folding import fold
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value
from nv_compiler.ir.operations import has_effect, is_pure
from nv_compiler.ir.rewriting import prune


def clean_up(function: Function) -> None:
    _share_values(function)
    join_blocks(function)
    remove_unused(function)


def _share_values(function: Function) -> None:
    flow = Flow(function)
    same: dict[Value, Value] = {}
    seen: dict[tuple, tuple[Instr, Block]] = {}
    for block in flow.order:
        for phi in block.phis:
            if len(phi.args) == 1:
                same[phi] = same.get(phi.args[0], phi.args[0])
        block.phis = [phi for phi in block.phis if phi not in same]
        for instr in block.instrs:
            instr.args = [same.get(arg, arg) for arg in instr.args]
            if not is_pure(instr):
                continue
            key = (instr.op, instr.type, instr.attr, instr.flags, *instr.args)
            folded = fold(instr.op, instr.type, instr.args, instr.attr)
            if folded is not None:
                same[instr] = folded
            elif key in seen and flow.dominates(seen[key][1], block):
                same[instr] = seen[key][0]
            else:
                seen[key] = instr, block
        last = block.terminator
        if last.op == "cbr" and isinstance(last.args[0], Const):
            last.op, last.targets, last.args = "br", [last.targets[not last.args[0].bits]], []
    for block in flow.order:
        for phi in block.phis:
            phi.args = [same.get(arg, arg) for arg in phi.args]
    prune(function)


def join_blocks(function: Function) -> None:
    """Append to each block the one that only it leads to."""
    flow = Flow(function)
    joined = set()
    for block in flow.order:
        while block not in joined and block.terminator.op == "br":
            (after,) = block.successors
            if after.phis or len(flow.predecessors[after]) > 1:
                break
            block.instrs[-1:] = after.instrs
            joined.add(after)
            for target in after.successors:
                for phi in target.phis:
                    phi.targets = [block if source is after else source for source in phi.targets]
    function.blocks = [block for block in flow.order if block not in joined]


def remove_unused(function: Function) -> None:
    def operands(instr: Instr) -> list[Instr]:
        return [arg for arg in instr.args if isinstance(arg, Instr)]

    live = set(reachable(filter(has_effect, function), operands))
    for block in function.blocks:
        block.phis = [phi for phi in block.phis if phi in live]
        block.instrs = [instr for instr in block.instrs if instr in live]
