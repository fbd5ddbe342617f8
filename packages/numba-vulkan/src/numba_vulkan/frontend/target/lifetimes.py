"""Refuses a local array that is needed after its memory has been given out again.

Each line that declares a local array, or calls a function that returns one, has one piece of memory
for it. If a loop comes back to that line while the earlier array is in use, the two would be one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from llvmlite import ir as llvm
from numba.core import analysis, cgutils, ir, types

from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.frontend.target.builder import KernelBuilder, call
from numba_vulkan.frontend.target.dataflow import operands
from numba_vulkan.frontend.target.library import OWN_MEMORY

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.lower import KernelLower
    from numba_vulkan.frontend.translation.context import TargetContext

_RESERVATION = "llvm.lifetime.start.p0"


def reserve(
    context: TargetContext, builder: KernelBuilder, memory_type: llvm.Type, align: int
) -> llvm.Value:
    """Memory of this thread that stays valid after the function has returned."""
    with builder.goto_entry_block():
        memory = builder.alloca(memory_type)
        memory.align = align
        # Given no marker, the inliner would end the memory's life where its function returns.
        # It finds none behind a cast, and to LLVM every pointer has one type anyway.
        memory.type = cgutils.voidptr_t
        size = llvm.IntType(64)(context.get_abi_sizeof(memory_type))
        call(builder, _RESERVATION, llvm.VoidType(), [size, memory])
    return memory


def _has_pointer(ty: llvm.Type) -> bool:
    if isinstance(ty, llvm.ArrayType):
        return _has_pointer(ty.element)
    return isinstance(ty, llvm.PointerType) or any(map(_has_pointer, getattr(ty, "elements", ())))


class Lifetimes:
    """Follows memory from variable to variable, as a function is lowered."""

    def __init__(self, lower: KernelLower) -> None:
        self._lower = lower
        #: The variables into which each passes what it refers to.
        self._flows: dict[str, set[str]] = defaultdict(set)
        self._parameters: dict[int, str] = {}
        self._reservations: list[tuple[ir.Block, ir.Assign]] = []

    def after(self, block: ir.Block, statement: ir.Stmt, called: set[str]) -> None:
        """Note a statement, whose code has called the functions with these names."""
        if not isinstance(statement, ir.Assign) or not self._refers(statement.target):
            return
        value, sources = statement.value, operands(statement)
        if isinstance(value, ir.Arg):
            self._parameters[value.index] = statement.target.name
        callees = self._lower.library.callees_named(called)
        returned = {source for callee in callees for source in callee.returned}
        if _RESERVATION in called or OWN_MEMORY in returned:
            self._reservations.append((block, statement))
        if self._is_plain_call(value):
            sources = [arg for position, arg in enumerate(value.args) if position in returned]
        elif isinstance(value, ir.Expr) and value.op == "inplace_binop":
            sources = [value.lhs]
        for source in sources:
            self._flows[source.name].add(statement.target.name)

    def _refers(self, variable: ir.Var) -> bool:
        ty = self._lower.typeof(variable.name)
        if isinstance(ty, types.Number | types.Boolean | types.Dummy):
            return isinstance(ty, types.BoundFunction)
        return _has_pointer(self._lower.context.get_value_type(ty))

    def _is_plain_call(self, value: object) -> bool:
        """Whether this calls a compiled function with one argument for each parameter, in order."""
        if not isinstance(value, ir.Expr) or value.op != "call" or value.kws or value.vararg:
            return False
        folded = self._lower.fndesc.calltypes[value].args
        starred = any(isinstance(ty, types.StarArgTuple | types.StarArgUniTuple) for ty in folded)
        return isinstance(self._lower.typeof(value.func.name), types.Dispatcher) and not starred

    def _holders(self, name: str) -> set[str]:
        found, pending = {name}, [name]
        while pending:
            more = self._flows[pending.pop()] - found
            found |= more
            pending += more
        return found

    def finish(self) -> None:
        """Check the whole function, and tell its callers what its result may refer to."""
        ends = (block.terminator for block in self._lower.blocks.values())
        results = {end.value.name for end in ends if isinstance(end, ir.Return)}
        origins = [*self._parameters.items()]
        origins += ((OWN_MEMORY, statement.target.name) for _, statement in self._reservations)
        self._lower.library.returned = {n for n, name in origins if self._holders(name) & results}
        if self._reservations:
            self._check()

    def _check(self) -> None:
        holders = {id(s): self._holders(s.target.name) for _, s in self._reservations}
        any_holder = set[str]().union(*holders.values())
        for statement, live, in_loop in self._liveness():
            if isinstance(getattr(statement, "value", None), ir.Yield) and live & any_holder:
                raise UnsupportedError(
                    "a generator cannot keep or yield a local array or record of its own.",
                    "Declare it in the caller, and pass it to the generator.",
                    [statement.loc],
                )
            if in_loop and live & holders.get(id(statement), set()):
                raise UnsupportedError(
                    "each pass of the loop gets the same memory for the local array or record "
                    "that this line makes, but the one from an earlier pass is still in use.",
                    "Declare an array before the loop, and copy into it: kept[:] = step(kept).",
                    [statement.loc],
                )

    def _liveness(self) -> Iterator[tuple[ir.Stmt, set[str], bool]]:
        """Each statement, the variables that matter before it, and whether it lies in a loop."""
        blocks = self._lower.blocks
        graph, found = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks)
        at_start = analysis.compute_live_map(graph, blocks, found.usemap, found.defmap)
        for label in graph.nodes():
            live = set[str]().union(*(at_start[after] for after, _ in graph.successors(label)))
            for statement in reversed(blocks[label].body):
                if isinstance(statement, ir.Assign):
                    live.discard(statement.target.name)
                live.update(used.name for used in operands(statement))
                yield statement, live, bool(graph.in_loops(label))
