"""Replaces phis by variables.

From then on a value is simply its latest computation, and need not dominate its uses. So later
passes can change the control flow freely; the writer keeps in a variable what is out of scope.
"""

from __future__ import annotations

from collections.abc import Callable

from nv_compiler.ir.nodes import Function, Instr, Value, Variable
from nv_compiler.ir.types import VOID


def demote_phis(function: Function, chosen: Callable[[Instr], bool] = lambda phi: True) -> None:
    for block in function.blocks:
        demoted = [phi for phi in block.phis if chosen(phi)]
        block.phis = [phi for phi in block.phis if not chosen(phi)]
        block.instrs[:0] = demoted
        for phi in demoted:
            # Only the block's start reads it, so setting it on the way to another does no harm.
            variable = Variable(phi.type)
            for value, source in zip(phi.args, phi.targets, strict=True):
                source.instrs.insert(-1, Instr("set", VOID, [value], variable))
            phi.op, phi.attr, phi.args, phi.targets = "get", variable, [], []


def demote_values(function: Function) -> None:
    """Pass through a variable every value that another block uses. Phis must be gone."""
    home = {instr: block for block in function.blocks for instr in block.instrs}
    variables: dict[Value, Variable] = {}
    for block in function.blocks:
        reads: dict[Value, Instr] = {}
        for instr in block.instrs:
            for arg in instr.args:
                if isinstance(arg, Instr) and home[arg] is not block and arg not in reads:
                    variable = variables.setdefault(arg, Variable(arg.type))
                    reads[arg] = Instr("get", arg.type, [], variable)
            instr.args = [reads.get(arg, arg) for arg in instr.args]
        block.instrs[:0] = reads.values()
    for block in function.blocks:
        defined = [instr for instr in block.instrs if instr in variables]
        block.instrs[-1:-1] = (Instr("set", VOID, [instr], variables[instr]) for instr in defined)
