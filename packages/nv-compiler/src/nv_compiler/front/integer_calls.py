"""LLVM's integer intrinsics, in terms of plain operations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Value
from nv_compiler.ir.types import I32


def _direct(op: str, b: Builder, *args: Value) -> list[Value]:
    return [b.emit(op, args[0].type, *args)]


def _absolute(b: Builder, x: Value) -> list[Value]:
    return [b.emit("smax", x.type, x, b.neg(x))]


def _with_overflow(op: str, b: Builder, x: Value, y: Value) -> list[Value]:
    result = b.emit(op[1:], x.type, x, y)
    if op == "uadd":
        overflow = b.icmp("ult", result, x)
    elif op == "usub":
        overflow = b.icmp("ult", x, y)
    elif op == "sadd":
        overflow = b.icmp("slt", b.and_(b.xor(result, x), b.xor(result, y)), 0)
    elif op == "ssub":
        overflow = b.icmp("slt", b.and_(b.xor(x, y), b.xor(result, x)), 0)
    else:
        expected = b.ashr(result, x.type.bits - 1) if op == "smul" else 0
        overflow = b.icmp("ne", b.emit(op + "h", x.type, x, y), expected)
    return [result, overflow]


def _saturating(op: str, b: Builder, x: Value, y: Value) -> list[Value]:
    result, overflow = _with_overflow(op, b, x, y)
    limit: Value = Const(x.type, -(op == "uadd"))
    if op[0] == "s":
        limit = b.xor(b.ashr(x, x.type.bits - 1), x.type.mask >> 1)
    return [b.select(overflow, limit, result)]


def _funnel_shift(left: bool, b: Builder, high: Value, low: Value, amount: Value) -> list[Value]:
    bits = high.type.bits
    amount = b.urem(amount, bits) if bits & (bits - 1) else b.and_(amount, bits - 1)
    # The opposite shift is done in two steps, since one by the whole width is undefined.
    rest = b.sub(Const(high.type, bits - 1), amount)
    if isinstance(rest, Const) and rest.bits < bits - 1:
        first, rest = 0, b.add(rest, 1)
    else:
        first = 1
    if left:
        return [b.or_(b.shl(high, amount), b.lshr(b.lshr(low, first), rest))]
    return [b.or_(b.lshr(low, amount), b.shl(b.shl(high, first), rest))]


def _swap_bytes(b: Builder, x: Value) -> list[Value]:
    result: Value = Const(x.type, 0)
    for shift in range(0, x.type.bits - 7, 8):
        result = b.or_(result, b.shl(b.and_(b.lshr(x, shift), 255), x.type.bits - 8 - shift))
    return [result]


def three_way(b: Builder, sign: str, x: Value, y: Value) -> Value:
    above, below = (b.resize(b.icmp(sign + order, x, y), I32) for order in ("gt", "lt"))
    return b.sub(above, below)


_OPS = ("sadd", "uadd", "ssub", "usub")

#: Name: how many operands count, and what builds the results.
INTEGER_INTRINSICS: dict[str, tuple[int, Callable[..., list[Value]]]] = {
    **{f"llvm.{op}": (2, partial(_direct, op)) for op in ("smin", "smax", "umin", "umax")},
    **{f"llvm.{op}": (1, partial(_direct, op)) for op in ("ctpop", "ctlz", "cttz", "bitreverse")},
    **{
        f"llvm.{op}.with.overflow": (2, partial(_with_overflow, op))
        for op in (*_OPS, "smul", "umul")
    },
    **{f"llvm.{op}.sat": (2, partial(_saturating, op)) for op in _OPS},
    "llvm.abs": (1, _absolute),
    "llvm.fshl": (3, partial(_funnel_shift, True)),
    "llvm.fshr": (3, partial(_funnel_shift, False)),
    "llvm.bswap": (1, _swap_bytes),
}
