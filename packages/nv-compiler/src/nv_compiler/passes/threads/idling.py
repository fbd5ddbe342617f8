"""Keeps the invocations that have no thread from doing anything, under `Options.free_axes`.

They cannot simply return, since all of a workgroup must reach each barrier. So they compute what
decides which barriers are reached, and skip the rest. Phis must be gone.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import groupby

from nv_compiler.analysis.flow import Flow
from nv_compiler.errors import CompileError
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Block, Function, Instr, Variable
from nv_compiler.ir.operations import OPERATIONS, is_pure
from nv_compiler.ir.rewriting import contains, prune
from nv_compiler.passes.threads.grid import free_size

_HARMLESS = {"barrier", "br", "cbr", "get", "set"}


def depends_on_size(function: Function) -> bool:
    """Whether the code, as it was read, needs to know which threads run beside each other."""
    together = {"subgroup", "warp", "fence", "tile_product", "tile_position"}
    return any(
        instr.op in together or (instr.op == "id" and instr.attr[0].startswith("subgroup"))
        for instr in function
    )


def size_needed() -> CompileError:
    return CompileError(
        "the kernel's threads work together in a way that depends on the workgroup's size.",
        "Compile it for each size, with no free axes.",
        needs="local_size",
    )


def idle_spare_invocations(kernel: Kernel, free_axes: int) -> None:
    function = kernel.function
    flow = Flow(function)
    needed = _leading_to_barriers(flow) if contains(function, {"barrier"}) else set()
    if not all(map(_is_same_for_all, needed)):
        raise size_needed()

    b = Builder(function)
    start, end = b.new_block(), b.new_block()
    b.block = end
    b.ret()
    b.block = start
    threads = reduce(b.mul, (free_size(kernel, axis) for axis in range(free_axes)))
    works = b.icmp("ult", b.builtin("LocalInvocationId"), threads)
    visited = {block for block in flow.order if not needed.isdisjoint(block.instrs)}

    def next_visit(block: Block | None) -> Block:
        while block and block not in visited:
            block = flow.post_dominator[block]
        return block or end

    def way_to(target: Block) -> Block:
        if target in visited:
            return target
        b.block = fork = b.new_block()
        b.branch_if(works, target, next_visit(target))
        return fork

    Builder(function, start).branch(way_to(flow.order[0]))
    for block in flow.sorted(visited):
        *instrs, last = block.instrs
        block.instrs, b.block = [], block
        for is_needed, group in groupby(instrs, needed.__contains__):
            run = list(group)
            if is_needed or all(instr.op in _HARMLESS for instr in run):
                b.block.instrs += run
                continue
            with b.when(works):
                b.block.instrs += run
        if last.op == "cbr" and last not in needed:
            rest = b.new_block()
            b.branch_if(works, rest, next_visit(flow.post_dominator[block]))
            rest.instrs.append(last)
        else:
            b.block.instrs.append(last)
            last.targets = [way_to(target) for target in last.targets]
    function.blocks.insert(0, start)
    prune(function)


def _leading_to_barriers(flow: Flow) -> set[Instr]:
    """The barriers, the branches that they lie under, and all that those are computed from."""
    home = {instr: block for block in flow.order for instr in block.instrs}
    branches: dict[Block, list[Instr]] = defaultdict(list)
    for block in flow.order:
        for member in flow.region(block) if len(block.successors) > 1 else ():
            branches[member].append(block.terminator)
    stores: dict[Variable, list[Instr]] = defaultdict(list)
    for instr in home:
        if instr.op == "set":
            stores[instr.attr].append(instr)

    def causes(instr: Instr) -> Iterator[Instr]:
        yield from (arg for arg in instr.args if isinstance(arg, Instr))
        yield from branches[home[instr]]
        yield from stores[instr.attr] if instr.op == "get" else ()

    return set(reachable((instr for instr in home if instr.op == "barrier"), causes))


def _is_same_for_all(instr: Instr) -> bool:
    # No load is: it might read what only the threads that work have stored.
    return instr.op in _HARMLESS or (
        is_pure(instr) and not OPERATIONS[instr.op].varies(instr, False)
    )
