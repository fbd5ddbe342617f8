"""Forks in Numba's IR: finds the ways through them, and turns one way into constants.

Constants are propagated through the function's blocks, so that a fork's values may be computed
from an earlier fork's, and a fork in a branch that an earlier one rules out does not count.
"""

from __future__ import annotations

import heapq
import re
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

from numba.core import compiler, ir, postproc
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.targetconfig import ConfigStack

from numba_vulkan.base.errors import Place, UnsupportedError
from numba_vulkan.base.handing import Handed
from numba_vulkan.frontend.forks.constants import (
    UNKNOWN,
    Known,
    arguments,
    evaluate,
    is_call,
    is_plain,
)
from numba_vulkan.frontend.forks.references import is_fork, python_function, reaches_fork
from numba_vulkan.frontend.lowering import format_strings  # noqa: F401
from numba_vulkan.frontend.target.callees import as_callee, inheriting_jit
from numba_vulkan.frontend.target.options import FunctionFlags, FunctionOptions

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher


#: For each fork in turn the position of its value, and for each forking callee its own path.
Path: TypeAlias = tuple["int | Path", ...]

_variants: weakref.WeakKeyDictionary[VulkanDispatcher, dict[Path, VulkanDispatcher]] = (
    weakref.WeakKeyDictionary()
)

_tune_launches: Handed[object] = Handed("launch tuner")


@dataclass
class Way:
    """One way through a function's forks."""

    path: list[Any] = field(default_factory=list)
    #: What the function returns, if that is a constant.
    result: Any = UNKNOWN


@dataclass(frozen=True)
class Taken:
    """One fork on a way, and the position of the value that the way takes there."""

    #: The variable that gets the value, if there is one.
    name: str | None
    options: list[Any]
    position: int
    place: Place


@global_compiler_lock
def ways(function: FunctionType) -> list[tuple[Path, list[Taken]]]:
    """The path and the forks of each variant of a function."""
    from nv_autotune import forks

    def one_way() -> tuple[Path, list[Taken]]:
        taken: list[Taken] = []
        callees: dict[FunctionType, Way] = {}

        def choose(name: str | None, options: list[Any], place: Place) -> int:
            taken.append(Taken(name, options, forks.autotune(*range(len(options))), place))
            return taken[-1].position

        def enter(callee: FunctionType) -> Way:
            # A callee forks once in a kernel, however many functions call it.
            if callee not in callees:
                callees[callee] = Way()
                callees[callee] = _Folder(_translated(callee), choose, enter).fold()
            return callees[callee]

        return tuple(enter(function).path), taken

    return forks.elaborate(one_way)


def variant(dispatcher: VulkanDispatcher, path: Path) -> VulkanDispatcher:
    """The dispatcher that compiles one way through the forks of another."""
    known = _variants.setdefault(dispatcher, {})
    if path not in known:
        options = {**dispatcher.targetoptions, "fork_path": path}
        made = known[path] = type(dispatcher)(dispatcher.py_func, options)
        made.locals, made._declared = dispatcher.locals, list(dispatcher._declared)
        made._can_compile = dispatcher._can_compile
    return known[path]


@register_pass(mutates_CFG=True, analysis_only=False)
class ResolveForks(FunctionPass):
    """Takes the way that the options name, or else the first value of each fork."""

    _name = "vulkan_resolve_forks"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_id.func
        if not reaches_fork(function) and "autotune" not in function.__code__.co_names:
            return False
        folder = _following(state.func_ir, state.targetctx.options.fork_path or ())
        folder.fold()
        folder.rewrite()
        return True


def _following(function: ir.FunctionIR, path: Path) -> _Folder:
    steps: Iterator[Any] = iter(path)

    def enter(callee: FunctionType) -> Way:
        inner = next(steps, None)
        return Way() if not inner else _following(_translated(callee), inner).fold()

    return _Folder(function, lambda *fork: next(steps, 0), enter)


def _translated(function: FunctionType) -> ir.FunctionIR:
    # Only under these flags does Numba read f-strings as kernels have them.
    with ConfigStack().enter(FunctionFlags.of(FunctionOptions())):
        return compiler.run_frontend(function, inline_closures=True)


class _Folder:
    def __init__(
        self,
        function: ir.FunctionIR,
        choose: Callable[[str | None, list[Any], Place], int],
        enter: Callable[[FunctionType], Way],
    ) -> None:
        self._function, self._choose, self._enter = function, choose, enter
        self._way = Way()
        self._callees: dict[FunctionType, Way] = {}
        #: The assignments whose value is known, and the blocks' successors that can be taken.
        self._constants: list[tuple[ir.Assign, Any]] = []
        self._forks: set[int] = set()
        self._taken: dict[int, list[int]] = {}

    def fold(self) -> Way:
        blocks = self._function.blocks
        graph = compute_cfg_from_blocks(blocks)
        arriving: dict[int, list[Known]] = {graph.entry_point(): [{}]}
        results = []
        for label in _in_order(graph):
            if label not in arriving:
                continue
            first, *others = arriving[label]
            known = {k: v for k, v in first.items() if all(o.get(k, UNKNOWN) is v for o in others)}
            for member in graph.loops()[label].body if label in graph.loops() else ():
                for assign in blocks[member].find_insts(ir.Assign):
                    known.pop(assign.target.name, None)
            for assign in blocks[label].find_insts(ir.Assign):
                self._assign(assign, known)
            end = blocks[label].terminator
            self._taken[label] = end.get_targets()
            if isinstance(end, ir.Branch) and type(known.get(end.cond.name)) is bool:
                self._taken[label] = [end.truebr if known[end.cond.name] else end.falsebr]
            elif isinstance(end, ir.Return):
                results.append(known.get(end.value.name, UNKNOWN))
            for successor in self._taken[label]:
                arriving.setdefault(successor, []).append(known)
        if len(results) == 1:
            self._way.result = results[0]
        return self._way

    def rewrite(self) -> None:
        """Puts in what `fold` found."""
        function = self._function
        function.blocks = {k: block for k, block in function.blocks.items() if k in self._taken}
        for label, block in function.blocks.items():
            if isinstance(block.terminator, ir.Branch) and len(self._taken[label]) == 1:
                block.body[-1] = ir.Jump(self._taken[label][0], block.terminator.loc)
        for assign, value in self._constants:
            assign.value = self._replacement(assign, value)
        # What only fed a fork may be something that Numba cannot type, such as the fork itself.
        removable = {id(assign) for assign, _ in self._constants}
        while self._remove_unused(removable):
            pass
        function._definitions = build_definitions(function.blocks)
        function._reset_analysis_variables()
        postproc.PostProcessor(function).run()

    def _replacement(self, assign: ir.Assign, value: Any) -> Any:
        name, node = assign.target.name, assign.value
        if (way := self._callees.get(python_function(value))) is not None:  # type: ignore[arg-type]
            callee = as_callee(value) or inheriting_jit()(value)
            return ir.Global(name, variant(callee, tuple(way.path)), assign.loc)
        if is_plain(value) and type(value) is not tuple:
            return ir.Const(value, assign.loc)
        return ir.Global(name, value, assign.loc) if id(assign) in self._forks else node

    def _remove_unused(self, removable: set[int]) -> bool:
        blocks = self._function.blocks.values()
        used = {
            var.name
            for block in blocks
            for statement in block.body
            for var in statement.list_vars()
            if var is not getattr(statement, "target", None) or not isinstance(statement, ir.Assign)
        }
        before = sum(len(block.body) for block in blocks)
        for block in blocks:
            block.body = [s for s in block.body if id(s) not in removable or s.target.name in used]
        return sum(len(block.body) for block in blocks) < before

    def _assign(self, assign: ir.Assign, known: Known) -> None:
        node = assign.value
        if is_call(node) and known.get(node.func.name) is _tune_launches.value:
            raise UnsupportedError(
                "nv.autotune decorates a generator of launches, and cannot be called in a kernel.",
                "To fork a kernel, use autotune from nv_autotune.forks.",
                [node.loc],
            )
        if is_call(node) and is_fork(known.get(node.func.name)):
            value = self._fork(node, _variable(self._function, assign.target), known)
            self._forks.add(id(assign))
        elif is_call(node) and (callee := python_function(known.get(node.func.name))):
            # The call stays, for whatever else the callee does.
            value = self._callees.get(callee, Way()).result
            known.pop(assign.target.name, None)
            if value is not UNKNOWN:
                known[assign.target.name] = value
            return
        else:
            try:
                value = evaluate(node, known)
            except Exception:  # It is not constant, or the kernel will meet the same error.
                value = UNKNOWN
        if value is UNKNOWN:
            known.pop(assign.target.name, None)
            return
        known[assign.target.name] = value
        self._constants.append((assign, value))
        callee = None if is_fork(value) else python_function(value)
        if callee and callee not in self._callees and reaches_fork(callee):
            self._callees[callee] = way = self._enter(callee)
            self._way.path.append(tuple(way.path))

    def _fork(self, call: ir.Expr, name: str | None, known: Known) -> Any:
        from nv_autotune.forks import elaborate

        try:
            given = arguments(call, known)
        except KeyError:
            raise UnsupportedError(
                "the values of a fork must be known when the kernel is compiled.",
                "Make them of literals, globals, closure variables and earlier forks.",
                [call.loc],
            ) from None
        try:
            options = elaborate(known[call.func.name], *given)
        except (TypeError, ValueError) as error:
            raise UnsupportedError(f"this fork is not valid: {error}.", "", [call.loc]) from None
        position = self._choose(name, options, Place(call.loc.filename, call.loc.line))
        self._way.path.append(position)
        return options[position]


def _variable(function: ir.FunctionIR, value: ir.Var) -> str | None:
    """What the source calls a value: its variable, those it is unpacked into, or its function."""
    if not value.is_temp:
        # The variables of an inlined closure have its name before theirs.
        return re.sub(r"^closure_.*?_v\d+_", "", value.unversioned_name)
    found = []
    for block in function.blocks.values():
        for assign in block.find_insts(ir.Assign):
            node, operation = assign.value, getattr(assign.value, "op", None)
            source = node.value if operation in ("cast", "exhaust_iter", "static_getitem") else node
            if isinstance(source, ir.Var) and source.name == value.name:
                returned = operation == "cast"
                name = (
                    function.func_id.func_name if returned else _variable(function, assign.target)
                )
                found.append(name)
    return "_".join(filter(None, found)) or None


def _in_order(graph: Any) -> Iterator[int]:
    """Each block after those that lead to it, loops aside, and otherwise as in the source."""
    dominators = graph.dominators()
    waiting = {
        label: {
            source for source, _ in graph.predecessors(label) if label not in dominators[source]
        }
        for label in graph.nodes()
    }
    ready = [graph.entry_point()]
    while ready:
        yield (label := heapq.heappop(ready))
        for successor, _ in graph.successors(label):
            if label in waiting[successor]:
                waiting[successor].remove(label)
                if not waiting[successor]:
                    heapq.heappush(ready, successor)
