"""Holds integers of odd widths in the next of 32, 64 and 128 bits, with the spare bits zero.

GPUs have no narrower registers, so 8 and 16 bits count as odd: that costs nothing, and needs no
capability.
"""

from __future__ import annotations

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Param, Value, constant
from nv_compiler.ir.rewriting import rewrite, types_in
from nv_compiler.ir.types import BOOL, I32, Type, integer

_ON_SIGNED = frozenset({"ashr", "sdiv", "srem", "smin", "smax", "smulh", "sitofp", "sext"})
_MAY_CARRY = _ON_SIGNED | {"add", "sub", "mul", "shl", "fptosi", "fptoui", "trunc"}
_ON_BOOLEANS = frozenset(
    {"and", "or", "xor", "select", "get", "set", "call", "subgroup", "warp", "barrier", "table"}
)


def promote_integers(function: Function) -> None:
    if any(map(_needs_work, function)) or any(_container(t) is not t for t in types_in(function)):
        rewrite(function, _rule, _container, _leaf)


def _needs_work(instr: Instr) -> bool:
    op, source = instr.op, instr.args[0].type if instr.args else instr.type
    if op in _ON_BOOLEANS or op in ("load", "fcmp", "phi", "cbr"):
        return False
    return _is_odd(source) or (_is_odd(instr.type) and op != "icmp")


def _container(type: Type) -> Type:
    if not type.is_int or type is BOOL:
        return type
    return integer(max(32, 1 << (type.bits - 1).bit_length()))


def _leaf(b: Builder, value: Value) -> Value:
    type = _container(value.type)
    if isinstance(value, Const):
        return Const(type, value.bits)
    assert isinstance(value, Param)
    return b.and_(Param(type, value.source), value.type.mask)


def _is_odd(type: Type) -> bool:
    return type.is_int and type.bits not in (32, 64, 128)


def _signed(b: Builder, x: Value, bits: int) -> Value:
    spare = x.type.bits - bits
    return b.ashr(b.shl(x, spare), spare)


def _rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
    op, type = instr.op, instr.type
    source = instr.args[0].type if args else type
    if not _needs_work(instr):
        return None
    result = I32 if type is BOOL else _container(type)
    signed = op in _ON_SIGNED or (op == "icmp" and instr.attr[0] == "s")
    if source is BOOL:
        if op in ("zext", "sext", "uitofp", "sitofp"):
            one = constant(result, -1 if signed else 1)
            return b.select(args[0], b.and_(one, type.mask) if type.is_int else one, 0)
        args = [b.select(x, Const(I32, 1), 0) for x in args]
    if op in ("smin", "smax") and type is not BOOL:
        # At the top of the word, the sign needs no extending.
        spare = result.bits - type.bits
        return b.lshr(b.emit(op, result, *(b.shl(x, spare) for x in args)), spare)
    if signed:
        args = [_signed(b, x, source.bits) for x in args]

    if op == "icmp":
        return b.icmp(instr.attr, *args)
    if op in ("trunc", "zext", "sext"):
        value = b.resize(args[0], result, signed)
    else:
        value = _compute(b, op, result, args, result.bits - type.bits)
    if type.is_int and op in _MAY_CARRY:
        value = b.and_(value, type.mask)
    return b.icmp("ne", value, 0) if type is BOOL else value


def _compute(b: Builder, op: str, type: Type, args: list[Value], spare: int) -> Value:
    if op == "ctlz":
        return b.sub(b.emit(op, type, *args), spare)
    if op == "cttz":
        return b.emit(op, type, b.or_(args[0], 1 << type.bits - spare))
    if op == "bitreverse":
        return b.lshr(b.emit(op, type, *args), spare)
    if op in ("umulh", "smulh"):
        return b.emit(op, type, b.shl(args[0], spare), args[1])
    return b.emit(op, type, *args)
