"""Identities on integers, which keep the code that passes generate short."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from nv_compiler.ir.nodes import Const, Instr, Value
from nv_compiler.ir.types import Type

_EVALUATE: dict[str, Callable[..., int]] = {
    "add": lambda x, y: x.bits + y.bits,
    "sub": lambda x, y: x.bits - y.bits,
    "mul": lambda x, y: x.bits * y.bits,
    "umulh": lambda x, y: x.bits * y.bits >> x.type.bits,
    "udiv": lambda x, y: x.bits // (y.bits or 1),
    "urem": lambda x, y: x.bits % (y.bits or 1),
    "sdiv": lambda x, y: _signed_quotient(x.signed, y.signed or 1),
    "srem": lambda x, y: x.signed - y.signed * _signed_quotient(x.signed, y.signed or 1),
    "smin": lambda x, y: min(x.signed, y.signed),
    "smax": lambda x, y: max(x.signed, y.signed),
    "umin": lambda x, y: min(x.bits, y.bits),
    "umax": lambda x, y: max(x.bits, y.bits),
    "ctlz": lambda x: x.type.bits - x.bits.bit_length(),
    "and": lambda x, y: x.bits & y.bits,
    "or": lambda x, y: x.bits | y.bits,
    "xor": lambda x, y: x.bits ^ y.bits,
    "shl": lambda x, y: x.bits << min(y.bits, x.type.bits),
    "lshr": lambda x, y: x.bits >> y.bits,
    "ashr": lambda x, y: x.signed >> y.bits,
    "trunc": lambda x: x.bits,
    "zext": lambda x: x.bits,
    "sext": lambda x: x.signed,
    "bitcast": lambda x: x.bits,
    "low": lambda x: x.bits,
    "high": lambda x: x.bits >> x.type.bits // 2,
    "join": lambda low, high: low.bits | high.bits << low.type.bits,
}
COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "umulh"})
_ZERO_IS_NEUTRAL = frozenset({"add", "sub", "or", "xor", "shl", "lshr", "ashr", "ptradd"})
_ZERO_ABSORBS = frozenset({"mul", "and", "umulh"})


def _signed_quotient(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def compare(predicate: str, x: Const, y: Const) -> bool:
    test = getattr(operator, predicate[-2:])
    return test(x.signed, y.signed) if predicate[0] == "s" else test(x.bits, y.bits)


def fold(op: str, type: Type, args: Sequence[Value], attr: Any) -> Value | None:
    """A value that already exists and equals the operation, if there is one."""
    if not args:
        return None
    x, y = args[0], args[-1]
    if op == "pack":
        return _whole(type, args)
    if op == "bitcast" and x.type is type:
        return x
    if op == "select":
        if isinstance(x, Const):
            return args[1] if x.bits else y
        return y if args[1] == y else None
    if isinstance(x, Const):
        if isinstance(y, Const):
            if op == "icmp":
                return Const(type, compare(attr, x, y))
            return Const(type, _EVALUATE[op](*args)) if op in _EVALUATE else None
        if op in COMMUTATIVE:
            x, y = y, x
        elif x.bits == 0 and op in ("shl", "lshr", "ashr"):
            return x
    if isinstance(y, Const):
        return _with_constant(op, x, y)
    if isinstance(x, Instr):
        return _undone(op, type, x)
    return None


def _whole(type: Type, elements: Sequence[Value]) -> Value | None:
    """What `elements` were all unpacked from, in this order."""
    parts = [
        x
        for i, x in enumerate(elements)
        if isinstance(x, Instr) and x.op == "unpack" and x.attr == i
    ]
    sources = {part.args[0] for part in parts}
    whole = sources.pop() if len(sources) == 1 and len(parts) == len(elements) else None
    return whole if whole and whole.type is type else None


def _with_constant(op: str, x: Value, y: Const) -> Value | None:
    if y.bits == 0:
        return x if op in _ZERO_IS_NEUTRAL else y if op in _ZERO_ABSORBS else None
    if y.bits == 1 and op in ("mul", "udiv"):
        return x
    if y.bits == y.type.mask:
        return x if op == "and" else y if op == "or" else None
    return None


def _undone(op: str, type: Type, x: Instr) -> Value | None:
    """What `x` was made from, if `op` only undoes the conversion."""
    if x.op == "join" and op in ("low", "high"):
        return x.args[op == "high"]
    undoes = (op == "trunc" and x.op in ("zext", "sext")) or op == x.op == "bitcast"
    return x.args[0] if undoes and x.args[0].type is type else None
