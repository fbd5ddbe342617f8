"""The walk that most passes share: replace instructions one by one."""

from __future__ import annotations

from collections.abc import Callable, Container

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.folding import fold
from nv_compiler.ir.graph import reverse_postorder
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value, Variable, successors
from nv_compiler.ir.types import Type

#: Given an instruction and its operands as already rewritten, builds its replacement and gives the
#: result, or gives None to keep it. The instruction's own operands keep their old types.
Rule = Callable[[Builder, Instr, list[Value]], Value | None]


def contains(function: Function, ops: Container[str]) -> bool:
    return any(instr.op in ops for block in function.blocks for instr in block.instrs)


def types_in(function: Function) -> set[Type]:
    types = {instr.type for instr in function}
    return types | {arg.type for instr in function for arg in instr.args}


def rewrite(
    function: Function,
    rule: Rule,
    retype: Callable[[Type], Type] = lambda type: type,
    leaf: Callable[[Builder, Value], Value] | None = None,
) -> None:
    """Apply `rule` to every instruction but phis and terminators.

    A pass that changes types says how in `retype`, and converts constants and parameters of those
    types with `leaf`.
    """
    order = reverse_postorder(function.blocks[0], successors)
    function.blocks = [Block(), *order] if leaf else order[:]
    prologue, b = Builder(function), Builder(function)
    values: dict[Value, Value] = {}
    variables: dict[Variable, Variable] = {}

    def mapped(value: Value) -> Value:
        if leaf and not isinstance(value, Instr) and retype(value.type) is not value.type:
            if value not in values:
                values[value] = leaf(prologue, value)
            return values[value]
        return value if isinstance(value, Const) else values.get(value, value)

    def kept(instr: Instr, args: list[Value]) -> Instr:
        if instr.op in ("get", "set") and retype(instr.attr.type) is not instr.attr.type:
            instr.attr = variables.setdefault(instr.attr, Variable(retype(instr.attr.type)))
        type = retype(instr.type)
        if type is instr.type:
            instr.args = args
            return instr
        values[instr] = clone = instr.clone(args)
        clone.type = type
        return clone

    ends = {}
    for block in order:
        block.phis = [kept(phi, phi.args) for phi in block.phis]
        instrs, block.instrs, b.block = block.instrs, [], block
        for instr in instrs:
            args = [mapped(arg) for arg in instr.args]
            b.stack = instr.stack
            result = None if instr is instrs[-1] else rule(b, instr, args)
            result = result or fold(instr.op, retype(instr.type), args, instr.attr)
            if result is None:
                b.block.instrs.append(kept(instr, args))
            else:
                values[instr] = result
        ends[block] = b.block
    for block in order:
        for phi in block.phis:
            edges = [edge for edge in zip(phi.args, phi.targets, strict=True) if edge[1] in ends]
            phi.args = [mapped(arg) for arg, _ in edges]
            phi.targets = [ends[source] for _, source in edges]
    if leaf:
        prologue.branch(order[0])
    prune(function)


def prune(function: Function) -> None:
    """Drop the blocks that nothing reaches, and put the rest in reverse postorder."""
    function.blocks = reverse_postorder(function.blocks[0], successors)
    live = set(function.blocks)
    for block in function.blocks:
        for phi in block.phis:
            edges = zip(phi.args, phi.targets, strict=True)
            kept = [(arg, at) for arg, at in edges if at in live and block in at.successors]
            phi.args, phi.targets = [arg for arg, _ in kept], [at for _, at in kept]


def substitute(prologue: Builder, values: dict[Value, Value]) -> None:
    """Start the function with the loose block of `prologue`, whose `values` replace operands."""
    for instr in prologue.function:
        instr.args = [values.get(arg, arg) for arg in instr.args]
    prologue.function.blocks[0].instrs[:0] = prologue.block.instrs


def retarget(block: Block, old: Block, new: Block) -> None:
    block.terminator.targets = [new if target is old else target for target in block.successors]


def clone_blocks(blocks: list[Block], values: dict[Value, Value]) -> dict[Block, Block]:
    """Copy `blocks`, adding each instruction's copy to `values`.

    A phi that is already in `values` is not copied.
    """
    copies = {block: Block() for block in blocks}
    for block, copy in copies.items():
        for instr in block:
            if instr.op != "phi" or instr not in values:
                values[instr] = clone = instr.clone(instr.args)
                (copy.phis if instr.op == "phi" else copy.instrs).append(clone)
    for copy in copies.values():
        for instr in copy:
            instr.args = [values.get(arg, arg) for arg in instr.args]
            instr.targets = [copies.get(target, target) for target in instr.targets]
    return copies


def clone_function(function: Function) -> Function:
    prune(function)
    blocks = list(clone_blocks(function.blocks, {}).values())
    return Function(function.name, function.params, function.result, blocks)
