"""Hides values from drivers that go wrong once they see through them."""

from __future__ import annotations

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value
from nv_compiler.ir.rewriting import contains, rewrite
from nv_compiler.ir.types import F32, F64, I32, I64, Type

_ARITHMETIC = frozenset({"fadd", "fsub", "fmul", "math", "native"})
_CARRIERS = frozenset({"phi", "select", "set"})
_CONVERSIONS = frozenset({"sitofp", "uitofp", "bitcast", "fptrunc"})
_ONES = frozenset({Const(I64, 0x3FF << 52), Const(I64, 0xBFF << 52)})


def _is_exposed(x: Value, user: Instr, types: set[Type]) -> bool:
    if not (isinstance(x, Const) and x.type in types):
        return False
    return user.op in _CARRIERS or (user.op in _ARITHMETIC and x.real == 0)


def _unknown_zero(b: Builder) -> Value:
    # An odd square is 1 modulo 8, which no analysis of ranges or of single bits finds out.
    n = b.builtin("NumWorkgroups", 0)
    square = b.mul(n, n)
    return b.and_(b.and_(square, b.lshr(square, 2)), 1)


def hide_negations(function: Function) -> None:
    """Leave the driver no ``0 - x``, nor a difference under a minimum that it might reduce to one.

    NVIDIA's drops the sign from ``max(max(a, -b), c)``, and does not wrap a negation of 16 bits.
    """
    prologue = Builder(function, Block())
    zero = _unknown_zero(prologue)

    def is_difference(x: Value) -> bool:
        return isinstance(x, Instr) and x.op == "sub" and x.args[0] is not zero

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.type is not I32:
            return None
        if instr.op == "sub" and args[0] == Const(I32, 0):
            return b.sub(zero, args[1])
        if instr.op in ("smin", "smax") and any(map(is_difference, args)):
            return b.emit(instr.op, I32, *(b.add(x, zero) if is_difference(x) else x for x in args))
        return None

    if contains(function, {"sub"}):
        rewrite(function, rule)
        function.blocks[0].instrs[:0] = prologue.block.instrs


def _factor(value: Value) -> int:
    """The constant by which a chain of products and shifts has multiplied its first operand."""
    factor = 1
    while isinstance(value, Instr) and value.op in ("mul", "shl"):
        number = value.args[1]
        if not isinstance(number, Const):
            break
        factor *= number.signed if value.op == "mul" else 1 << number.bits % 64
        value = value.args[0]
    return factor


def _may_shift_by_31(instr: Instr) -> bool:
    if instr.type is not I64 or instr.op not in ("mul", "shl"):
        return False
    x, y = instr.args
    # The driver can come to know a shift's count, by unrolling a loop.
    unknown = instr.op == "shl" and not isinstance(y, Const)
    return isinstance(x, Instr) and x.op == "sext" if unknown else abs(_factor(instr)) == 2**31


def hide_shifts(function: Function) -> None:
    """Leave the driver no 64-bit product by 2**31.

    Of an extended word, NVIDIA's makes a product of two signed words, in which that is -2**31.
    """

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if not _may_shift_by_31(instr):
            return None
        low, high = (b.emit(half, I32, args[0]) for half in ("low", "high"))
        return b.emit(
            instr.op, I64, b.emit("join", I64, low, b.xor(high, _unknown_zero(b))), args[1]
        )

    if any(map(_may_shift_by_31, function)):
        rewrite(function, rule)


def hide_extensions(function: Function) -> None:
    """Widen signed words by halves. Mesa 22 narrows their comparisons with constants wrongly."""

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op != "sext" or instr.type is not I64 or args[0].type is not I32:
            return None
        return b.emit("join", I64, args[0], b.ashr(args[0], 31))

    if contains(function, {"sext"}):
        rewrite(function, rule)


def may_invent_doubles(features: Features) -> bool:
    """Whether `hide_ones` is needed. That cannot be probed, so any GPU but Metal's is suspect."""
    return features.int64 and not (features.float64 or features.through_metal or features.is_cpu)


def hide_ones(function: Function) -> None:
    """Leave the driver no 64-bit integer with the bits of 1.0 or -1.0 that it could choose from.

    Mesa makes a conversion of the condition to float64 of a choice between those and a zero, even
    for a GPU without float64. Mali's compiler then never ends. Plain choices are already made by
    halves; this is for what loops carry, and for the elements of arrays.
    """
    prologue = Builder(function, Block())
    zero = _unknown_zero(prologue)
    hidden: dict[Value, Value] = {}
    for instr in function:
        for position, x in enumerate(instr.args):
            if x in _ONES and (instr.op in _CARRIERS or instr.op in ("store", "call", "ret")):
                if x not in hidden:
                    hidden[x] = prologue.emit("join", I64, zero, prologue.emit("high", I32, x))
                instr.args[position] = hidden[x]
    if hidden:
        function.blocks[0].instrs[:0] = prologue.block.instrs


def hide_floats(function: Function, features: Features) -> None:
    """Keep the driver from seeing a zero, or what a float was converted from.

    Mesa's simplify ``x + 0``, ``x * 0`` and ``x / 0``, and skip the rounding of a round trip.
    Once they have unrolled a loop, any constant that it carries may add up to a zero.
    """
    prologue = Builder(function, Block())
    zero = _unknown_zero(prologue)
    types = {F32, F64} if features.float64 else {F32}

    def hidden(b: Builder, x: Value) -> Value:
        if x.type is F32:
            return b.bitcast(b.or_(b.bitcast(x, I32), zero), F32)
        halves = (b.or_(b.emit(half, I32, x), zero) for half in ("low", "high"))
        return b.emit("join", x.type, *halves)

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op in _CONVERSIONS and instr.type in types:
            return hidden(b, b.emit(instr.op, instr.type, *args))
        return None

    rewrite(function, rule)
    constants: dict[Value, Value] = {}
    for instr in function:
        for position, x in enumerate(instr.args):
            if _is_exposed(x, instr, types):
                instr.args[position] = constants[x] = constants.get(x) or hidden(prologue, x)
    function.blocks[0].instrs[:0] = prologue.block.instrs
