"""Keeps each subgroup or warp call in the loops that the source has it in.

The loops around such a call decide which lanes take part, and a control-flow graph loses that in
two ways. A call just before a ``break`` is on no cycle, like one after the loop. And LLVM redraws
cycles: it joins two loops that start at one point, or gives a loop a second way in.
"""

from __future__ import annotations

import ast
import dis
import linecache
from functools import cached_property, lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir import Jump

from numba_vulkan.frontend.target.builder import call

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.lower import KernelLower

_SUBGROUP, _WARP = "nv.subgroup.", "nv.warp."
_ALONE = {"nv.subgroup.size", "nv.subgroup.lane"}


def _loop_lines(code: CodeType) -> list[range]:
    """The lines of each loop: those of the bytecode that its jumps back pass over."""
    steps = list(dis.get_instructions(code))
    ends = {step.argval: step.offset for step in steps if "JUMP_BACKWARD" in step.opname}
    spans = []
    for start, end in ends.items():
        inside = (step.positions for step in steps if start <= step.offset <= end)
        if lines := [at.lineno for at in inside if at and at.lineno]:
            spans.append(range(min(lines), max(lines) + 1))
    # A last branch that ends in ``break`` lies past those jumps. Only the text tells of it.
    written = _written_loops("".join(linecache.getlines(code.co_filename)))
    whole = (next((w for w in written if s[0] in w and s[-1] in w), s) for s in spans)
    return sorted(whole, key=len)


@lru_cache(maxsize=8)
def _written_loops(source: str) -> list[range]:
    try:
        loops = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.For | ast.While)]
    except SyntaxError:
        return []
    return sorted((range(n.lineno, (n.body[-1].end_lineno or 0) + 1) for n in loops), key=len)


class Convergence:
    """Told of each statement of a function, once `lower` has lowered it."""

    def __init__(self, lower: KernelLower) -> None:
        self._lower = lower
        self._anchored: set[int] = set()
        #: The last of LLVM's blocks for each of Numba's.
        self._ends: dict[Any, ir.Block] = {}

    def after(self, block: Any, line: int) -> None:
        builder = self._lower.builder
        self._ends[block] = builder.block
        called, builder.called = builder.called, set()
        symbols = self._reached(called) - _ALONE if called else ()
        if not any(name.startswith((_SUBGROUP, _WARP)) for name in symbols):
            return
        # A warp's lanes are named by a mask, so it does no harm if more of them arrive.
        unmasked = any(name.startswith(_SUBGROUP) for name in symbols)
        label = next(label for label, each in self._lower.blocks.items() if each is block)
        for loop, lines in self._loops:
            if label not in loop.body:
                if not (unmasked and line in lines and loop.header in self._dominators[label]):
                    continue
                self._lead_back(loop.header)
            self._anchor(loop)

    def _reached(self, called: set[str]) -> set[str]:
        callees = self._lower.library.callees_named(called)
        return called.union(*(each.symbols for callee in callees for each in callee.closure()))

    @cached_property
    def _graph(self) -> Any:
        return compute_cfg_from_blocks(self._lower.blocks)

    @cached_property
    def _dominators(self) -> dict[int, set[int]]:
        return self._graph.dominators()

    @cached_property
    def _loops(self) -> list[tuple[Any, range]]:
        code = self._lower.func_ir.func_id.code
        spans, found = _loop_lines(code), []
        for loop in self._graph.loops().values():
            jumps = (self._lower.blocks[label].terminator.loc for label in loop.body)
            lines = {at.line for at in jumps if any(at.line in span for span in spans)}
            fitting = (span for span in spans if lines and lines.issubset(span))
            found.append((loop, next(fitting, range(0))))
        return found

    def _lead_back(self, header: int) -> None:
        """Add a way back to the loop's start. No lane takes it, which LLVM cannot know."""
        builder = self._lower.builder
        first, second = (call(builder, "nv.subgroup.elect", ir.IntType(1)) for _ in range(2))
        builder.called.clear()
        onward = builder.append_basic_block()
        builder.cbranch(builder.xor(first, second), self._lower.blkmap[header], onward)
        builder.position_at_end(onward)

    def _anchor(self, loop: Any) -> None:
        """Give the loop one way in and a start of its own, both of which LLVM must keep."""
        if loop.header in self._anchored:
            return
        self._anchored.add(loop.header)
        lower, header = self._lower, self._lower.blkmap[loop.header]
        entrance = ir.IRBuilder(lower.function.append_basic_block())
        entrance.branch(header)
        for label in loop.entries:
            if (end := self._ends.get(lower.blocks[label])) is not None:
                end.terminator.replace_usage(header, entrance.block)
        _pin(entrance.block)
        _pin(header)
        # A builder counts its place from the start of its block.
        lower.builder.position_at_end(lower.builder.block)


def _pin(block: ir.Block) -> None:
    """Start `block` with a call that does nothing, and that LLVM may neither drop nor copy."""
    builder = ir.IRBuilder()
    builder.position_at_start(block)
    signature = ir.FunctionType(ir.VoidType(), [])
    nothing = cgutils.get_or_insert_function(builder.module, signature, "llvm.sideeffect")
    builder.call(nothing, [], attrs=("convergent",))


@register_pass(mutates_CFG=True, analysis_only=False)
class JoinContinues(FunctionPass):
    """In ``while True``, Python's ``continue`` jumps to an empty block before the loop's start.

    That would make two loops of one. Labels must still be in the order of the bytecode.
    """

    _name = "vulkan_join_continues"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        jumps = {label: b.terminator for label, b in blocks.items() if type(b.terminator) is Jump}
        last = {jump.target: label for label, jump in sorted(jumps.items()) if jump.target <= label}
        changed = False
        for label, jump in jumps.items():
            if jump.target < label and jump.target in jumps and len(blocks[jump.target].body) == 1:
                start = jumps[jump.target].target
                if start <= label < last.get(start, 0):
                    jump.target, changed = start, True
        return changed
