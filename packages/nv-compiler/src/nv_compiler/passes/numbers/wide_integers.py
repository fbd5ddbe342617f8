"""Computes with wide integers in halves: 128 bits always, and 64 where the device lacks them.

Each result is a ``join`` of its halves, which its users take apart again for free. What is left
whole of 64 bits (addresses, phis, memory) is written as a pair of words.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Any

from nv_compiler import mathlib
from nv_compiler.analysis.flow import Flow
from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import NO_FLAGS, Const, Function, Instr, Value, Variable
from nv_compiler.ir.rewriting import contains, rewrite, types_in
from nv_compiler.ir.types import BOOL, I32, I64, VOID, Type, integer
from nv_compiler.passes.control.phis import demote_phis
from nv_compiler.passes.drivers.hiding import may_invent_doubles

I128 = integer(128)
#: Vulkan has these for 32 bits alone.
_ONLY_32 = frozenset({"ctpop", "ctlz", "cttz", "bitreverse", "umulh", "smulh"})
#: Each idiom for saturation or a carry has one of these, and a driver knows none in halves.
_CHOICES = frozenset({"icmp", "select", "smin", "smax", "umin", "umax"})
_ON_VARIABLES = frozenset({"get", "set"})


def split_integers(function: Function, features: Features) -> None:
    if I128 in types_in(function):
        demote_phis(function, lambda phi: phi.type is I128)
        _split(function, I128, frozenset(_RULES), features)
    ops = _ONLY_32 if features.int64 else frozenset(_RULES) - _ON_VARIABLES
    whole: set[Variable] = set()
    if features.int64 and features.breaks_int64:
        # Mali's compiler would split them itself. If that shows it a constant half, it peels the
        # loop and makes new phis of 64 bits, on which it crashes.
        demote_phis(function, lambda phi: phi.type is I64)
        ops = frozenset(_RULES)
    elif (features.int64 and features.breaks_idioms) or may_invent_doubles(features):
        ops |= (_CHOICES if features.breaks_idioms else {"select"}) | _ON_VARIABLES
        whole = _demote_choices(function)
    if contains(function, ops):
        _split(function, I64, ops, features, whole)


def _demote_choices(function: Function) -> set[Variable]:
    """Put in variables the phis that a driver could make selects of. Gives the other variables.

    What a loop carries stays whole, or the driver would not see how addresses advance.
    """
    headers = [loop.header for loop in Flow(function).loops]
    carried = {phi for header in headers for phi in header.phis}
    demote_phis(function, lambda phi: phi.type is I64 and phi not in carried)
    sets = Counter(instr.attr for instr in function if instr.op == "set")
    whole = {i.attr for i in function if i.op in _ON_VARIABLES and sets[i.attr] < 2}
    return whole | {instr.attr for header in headers for instr in header if instr.op == "get"}


def _split(
    function: Function,
    wide: Type,
    ops: frozenset[str],
    features: Features,
    whole: Container[Variable] = (),
) -> None:
    halves = _Halves(function, wide, ops, features)

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if not halves.covers(instr.op, instr.type, args):
            return None
        if instr.op in _ON_VARIABLES and instr.attr in whole:
            return None
        halves.block, halves.stack = b.block, b.stack
        result = halves.emit(instr.op, instr.type, *args, attr=instr.attr)
        b.block = halves.block
        return result

    rewrite(function, rule)


class _Halves(Builder):
    """Splits what it is asked to build, so that a rule may use wide operations itself."""

    def __init__(
        self, function: Function, wide: Type, ops: frozenset[str], features: Features
    ) -> None:
        super().__init__(function)
        self.wide, self.half, self.ops, self.features = wide, integer(wide.bits // 2), ops, features
        self.variables: dict[Variable, tuple[Variable, Variable]] = {}

    def covers(self, op: str, type: Type, args: Sequence[Value]) -> bool:
        return op in self.ops and (type is self.wide or (bool(args) and args[0].type is self.wide))

    def emit(
        self, op: str, type: Type, *args: Value, attr: Any = None, flags: frozenset[str] = NO_FLAGS
    ) -> Value:
        if self.covers(op, type, args):
            return _RULES[op](self, attr if op in ("icmp", "get", "set") else op, type, *args)
        return super().emit(op, type, *args, attr=attr, flags=flags)

    def split(self, x: Value) -> tuple[Value, Value]:
        return self.emit("low", self.half, x), self.emit("high", self.half, x)

    def join(self, low: Value, high: Value | None = None) -> Value:
        return self.emit("join", self.wide, low, high or Const(self.half, 0))

    def product(self, x: Value, y: Value) -> Value:
        return self.join(self.mul(x, y), self.emit("umulh", self.half, x, y))

    def sign(self, x: Value) -> Value:
        """All ones if `x` is negative."""
        ones = self.ashr(self.split(x)[1], self.half.bits - 1)
        return self.join(ones, ones)

    def negate_if(self, x: Value, sign: Value) -> Value:
        return self.sub(self.xor(x, sign), sign)


def _bitwise(b: _Halves, op: str, type: Type, x: Value, y: Value) -> Value:
    return b.join(*(b.emit(op, b.half, p, q) for p, q in zip(b.split(x), b.split(y), strict=True)))


def _select(b: _Halves, op: str, type: Type, condition: Value, x: Value, y: Value) -> Value:
    return b.join(*(b.select(condition, p, q) for p, q in zip(b.split(x), b.split(y), strict=True)))


def _add(b: _Halves, op: str, type: Type, x: Value, y: Value) -> Value:
    (x0, x1), (y0, y1) = b.split(x), b.split(y)
    low = b.emit(op, b.half, x0, y0)
    carry = b.icmp("ult", low, x0) if op == "add" else b.icmp("ult", x0, y0)
    # Where the lower half of y is a constant 0, the builder has given x0 back, and nothing carries.
    one = b.select(carry, Const(b.half, 0 if low is x0 else 1), 0)
    return b.join(low, b.emit(op, b.half, b.emit(op, b.half, x1, y1), one))


def _multiply(b: _Halves, op: str, type: Type, x: Value, y: Value) -> Value:
    (x0, x1), (y0, y1) = b.split(x), b.split(y)
    if op == "mul":
        low, high = b.split(b.product(x0, y0))
        return b.join(low, b.add(high, b.add(b.mul(x0, y1), b.mul(x1, y0))))
    first = b.split(b.add(b.product(x1, y0), b.join(b.emit("umulh", b.half, x0, y0))))
    second = b.split(b.add(b.product(x0, y1), b.join(first[0])))
    upper = b.add(b.add(b.product(x1, y1), b.join(first[1])), b.join(second[1]))
    if op == "smulh":
        return b.sub(b.sub(upper, b.and_(b.sign(x), y)), b.and_(b.sign(y), x))
    return upper


def _shift(b: _Halves, op: str, type: Type, x: Value, amount: Value) -> Value:
    width, count = b.half.bits, b.split(amount)[0]
    # Bits move from the `source` half into the `target` half.
    source, target = b.split(x) if op == "shl" else b.split(x)[::-1]
    onward, back = ("shl", "lshr") if op == "shl" else ("lshr", "shl")
    within = b.and_(count, width - 1)
    moved = b.emit(op, b.half, source, within)
    crossing = b.emit(
        back, b.half, b.emit(back, b.half, source, Const(b.half, 1)), b.xor(within, width - 1)
    )
    vacated = b.ashr(source, width - 1) if op == "ashr" else Const(b.half, 0)
    far = b.icmp("ne", b.and_(count, width), 0)
    target = b.select(far, moved, b.or_(b.emit(onward, b.half, target, within), crossing))
    source = b.select(far, vacated, moved)
    return b.join(source, target) if op == "shl" else b.join(target, source)


def _compare(b: _Halves, predicate: str, type: Type, x: Value, y: Value) -> Value:
    (x0, x1), (y0, y1) = b.split(x), b.split(y)
    if predicate in ("eq", "ne"):
        return b.icmp(predicate, b.or_(b.xor(x0, y0), b.xor(x1, y1)), 0)
    by_low = b.icmp("u" + predicate[1:], x0, y0)
    return b.select(b.icmp("eq", x1, y1), by_low, b.icmp(predicate, x1, y1))


def _extreme(b: _Halves, op: str, type: Type, x: Value, y: Value) -> Value:
    return b.select(b.icmp(op[0] + ("lt" if op.endswith("min") else "gt"), x, y), x, y)


def _resize(b: _Halves, op: str, type: Type, x: Value) -> Value:
    if op == "trunc":
        return b.resize(b.split(x)[0], type)
    low = b.resize(x, b.half, op == "sext")
    return b.join(low, b.ashr(low, b.half.bits - 1) if op == "sext" else None)


def _count(b: _Halves, op: str, type: Type, x: Value) -> Value:
    low, high = (b.emit(op, b.half, half) for half in b.split(x))
    if op == "bitreverse":
        return b.join(high, low)
    both, first = b.add(low, high), high if op == "ctlz" else low
    return b.join(
        both if op == "ctpop" else b.select(b.icmp("eq", first, b.half.bits), both, first)
    )


def _divide(b: _Halves, op: str, type: Type, x: Value, y: Value) -> Value:
    if op[0] == "s":
        of_x, of_y = b.sign(x), b.sign(y)
        magnitude = b.emit("u" + op[1:], type, b.negate_if(x, of_x), b.negate_if(y, of_y))
        return b.negate_if(magnitude, b.xor(of_x, of_y) if op == "sdiv" else of_x)
    (x0, x1), (y0, y1) = b.split(x), b.split(y)
    result = b.variable(
        b.join(b.emit(op, b.half, x0, b.emit("umax", b.half, y0, Const(b.half, 1))))
    )
    with b.when(b.icmp("ne", b.or_(x1, y1), 0)):
        # Long division: the quotient's bits enter where the dividend's leave.
        quotient, rest = b.variable(x), b.variable(Const(type, 0))
        left = b.variable(Const(I32, type.bits))
        with b.loop() as leave_if:
            q, r = b.get(quotient), b.get(rest)
            doubled = b.or_(b.shl(r, 1), b.lshr(q, type.bits - 1))
            fits = b.or_(b.icmp("slt", r, 0), b.icmp("uge", doubled, y))
            b.set(rest, b.select(fits, b.sub(doubled, y), doubled))
            b.set(quotient, b.or_(b.shl(q, 1), b.select(fits, Const(type, 1), 0)))
            b.set(left, b.sub(b.get(left), 1))
            leave_if(b.icmp("eq", b.get(left), 0))
        b.set(result, b.get(quotient if op == "udiv" else rest))
    return b.get(result)


def _convert(b: _Halves, op: str, type: Type, x: Value) -> Value:
    if b.wide is I128:
        raise CompileError(
            "an integer of more than 64 bits is converted to or from a float.",
            "Truncate it to 64 bits first.",
            b.stack,
        )
    if op == "uitofp":
        return mathlib.expand(b, "words_to_float", list(b.split(x)), type, b.features, False)
    if op == "sitofp":
        magnitude = b.emit("uitofp", type, b.negate_if(x, b.sign(x)))
        return b.select(b.icmp("slt", x, 0), b.emit("fneg", type, magnitude), magnitude)
    if op == "fptosi":
        magnitude = b.emit("fptoui", type, b.emit("fabs", x.type, x))
        return b.select(
            b.emit("fcmp", BOOL, x, Const(x.type, 0), attr="olt"), b.neg(magnitude), magnitude
        )
    high = b.emit("ftrunc", x.type, b.fmul(x, 2.0**-32))
    return b.join(b.emit(op, I32, b.fsub(x, b.fmul(high, 2.0**32))), b.emit(op, I32, high))


def _variable(b: _Halves, variable: Variable, type: Type, *value: Value) -> Value:
    halves = b.variables.setdefault(variable, (Variable(b.half), Variable(b.half)))
    if not value:
        return b.join(*map(b.get, halves))
    for half, x in zip(halves, b.split(*value), strict=True):
        b.set(half, x)
    return Const(VOID, 0)


_RULES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("and", "or", "xor"), _bitwise),
    **dict.fromkeys(("add", "sub"), _add),
    **dict.fromkeys(("mul", "umulh", "smulh"), _multiply),
    **dict.fromkeys(("shl", "lshr", "ashr"), _shift),
    **dict.fromkeys(("smin", "smax", "umin", "umax"), _extreme),
    **dict.fromkeys(("trunc", "zext", "sext"), _resize),
    **dict.fromkeys(("ctpop", "ctlz", "cttz", "bitreverse"), _count),
    **dict.fromkeys(("udiv", "urem", "sdiv", "srem"), _divide),
    **dict.fromkeys(("uitofp", "sitofp", "fptoui", "fptosi"), _convert),
    **dict.fromkeys(_ON_VARIABLES, _variable),
    "select": _select,
    "icmp": _compare,
}
