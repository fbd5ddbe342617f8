"""The expressions of Numba's IR that a fork's values may be made of, and their values."""

from __future__ import annotations

import math
import operator
from types import ModuleType
from typing import Any, TypeAlias

from numba.core import ir

#: The variables whose values are known, by name.
Known: TypeAlias = dict[str, Any]

UNKNOWN = object()
_PURE = (abs, bool, divmod, int, len, max, min, range, tuple, math.gcd, math.isqrt, math.prod)


def is_plain(value: Any) -> bool:
    """Whether Python computes with it as a kernel does."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    return type(value) in (bool, str) or (type(value) is int and abs(value) < 2**63)


def is_call(node: Any) -> bool:
    return isinstance(node, ir.Expr) and node.op == "call"


def arguments(call: ir.Expr, known: Known) -> list[Any]:
    if call.kws or call.varkwarg:
        raise KeyError(call)
    return [known[var.name] for var in call.args] + [
        *(known[call.vararg.name] if call.vararg else ())
    ]


def evaluate(node: Any, known: Known) -> Any:
    """The value of an expression. Raises KeyError if that of an operand is not known."""
    if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
        return node.value
    if isinstance(node, ir.Var):
        return known[node.name]
    if not isinstance(node, ir.Expr):
        return UNKNOWN
    operands = [known[var.name] for var in node.list_vars()]
    match node.op:
        case "cast":
            return operands[0]
        case "build_tuple":
            return tuple(operands)
        case "getattr" if isinstance(operands[0], ModuleType | tuple):
            return getattr(operands[0], node.attr)
        case "exhaust_iter" if isinstance(operands[0], tuple) and len(operands[0]) == node.count:
            return operands[0]
        case "static_getitem" if isinstance(known[node.value.name], tuple):
            return known[node.value.name][node.index]
        case "getitem" if isinstance(known[node.value.name], tuple):
            return known[node.value.name][known[node.index.name]]
        case "unary" if is_plain(operands[0]) and node.fn is not operator.invert:
            return _plain(node.fn(operands[0]))
        case "binop" | "inplace_binop" if all(map(is_plain, operands)):
            return _plain(node.fn(known[node.lhs.name], known[node.rhs.name]))
        case "call" if any(known[node.func.name] is pure for pure in _PURE):
            given = arguments(node, known)
            if all(is_plain(value) or isinstance(value, range | list) for value in given):
                result = known[node.func.name](*given)
                return result if isinstance(result, range | tuple) else _plain(result)
    return UNKNOWN


def _plain(value: Any) -> Any:
    return value if is_plain(value) else UNKNOWN
