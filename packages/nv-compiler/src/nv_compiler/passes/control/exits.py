"""Leaves one return in a kernel that has too many, since a driver nests what follows each."""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow
from nv_compiler.analysis.nesting import returns_early
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Function


def unite_exits(function: Function) -> Block:
    """Make every return a branch to one new block, which is left empty."""
    end = Block()
    for block in function.blocks:
        if block.instrs and block.terminator.op == "ret":
            block.terminator.op, block.terminator.targets = "br", [end]
    function.blocks.append(end)
    return end


def limit_returns(function: Function) -> None:
    if not returns_early(Flow(function)):
        Builder(function, unite_exits(function)).ret()
