"""Folds arithmetic on constant integers, so that ``(TILE, TILE + 1)`` can be an array's shape."""

from __future__ import annotations

import operator
from types import ModuleType
from typing import Any

from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

_SAFE = {operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor}
_DIVIDING = {operator.floordiv, operator.mod}
_GROWING = {operator.lshift, operator.rshift, operator.pow}
_UNKNOWN = object()


def _fold(function: Any, x: int, y: int) -> object:
    """The result, where Python and a kernel agree on it."""
    defined = (
        function in _SAFE
        or (function in _DIVIDING and y != 0)
        or (function in _GROWING and 0 <= y < 64)
    )
    if defined and all(abs(value) < 2**63 for value in (x, y, function(x, y))):
        return function(x, y)
    return _UNKNOWN


@register_pass(mutates_CFG=False, analysis_only=False)
class FoldConstants(FunctionPass):
    _name = "vulkan_fold_constants"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        definitions = build_definitions(function.blocks)
        known: dict[str, Any] = {}
        changed = False
        for _, block in sorted(function.blocks.items()):
            for assign in block.find_insts(ir.Assign):
                name, value = assign.target.name, _evaluate(assign.value, known, state.args)
                if value is _UNKNOWN or name in state.locals:
                    continue
                if len(definitions[name]) == 1:
                    known[name] = value
                if type(value) is int and isinstance(assign.value, ir.Expr):
                    assign.value, changed = ir.Const(value, assign.loc), True
        function._definitions = build_definitions(function.blocks) if changed else definitions
        return changed


def _evaluate(node: Any, known: dict[str, Any], argtypes: Any) -> Any:
    if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
        return node.value
    if isinstance(node, ir.Var):
        return known.get(node.name, _UNKNOWN)
    if isinstance(node, ir.Arg):
        argtype = argtypes[node.index]
        if isinstance(argtype, types.Omitted):
            return argtype.value
        return argtype.literal_value if isinstance(argtype, types.IntegerLiteral) else _UNKNOWN
    if not isinstance(node, ir.Expr):
        return _UNKNOWN
    if node.op == "getattr" and isinstance(module := known.get(node.value.name), ModuleType):
        return getattr(module, node.attr, _UNKNOWN)
    if node.op == "binop":
        x, y = known.get(node.lhs.name), known.get(node.rhs.name)
        return _fold(node.fn, x, y) if type(x) is int and type(y) is int else _UNKNOWN
    if node.op == "getitem":
        items, index = known.get(node.value.name), known.get(node.index.name)
        plain = type(items) is tuple and all(type(item) is int for item in items)
        if plain and type(index) is int and -len(items) <= index < len(items):  # type: ignore
            return items[index]  # type: ignore[index]
    return _UNKNOWN
