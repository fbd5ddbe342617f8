"""Appends instructions to a function, folding what is plain to see."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from nv_compiler.ir.folding import fold
from nv_compiler.ir.nodes import (
    NO_FLAGS,
    Block,
    Function,
    Instr,
    Stack,
    Value,
    Variable,
    constant,
)
from nv_compiler.ir.operations import OPERATIONS
from nv_compiler.ir.types import BOOL, I32, VOID, Type

#: A Python number stands for a constant with the type of the other operand.
Operand = Value | float


def _like(model: Value, x: Operand) -> Value:
    return x if isinstance(x, Value) else constant(model.type, x)


def _binary(op: str) -> Callable[[Builder, Value, Operand], Value]:
    return lambda b, x, y: b.emit(op, x.type, x, _like(x, y))


class Builder:
    def __init__(self, function: Function, block: Block | None = None) -> None:
        self.function = function
        self.block = block or function.blocks[0]
        self.stack: Stack = ()

    def emit(
        self, op: str, type: Type, *args: Value, attr: Any = None, flags: frozenset[str] = NO_FLAGS
    ) -> Value:
        OPERATIONS[op]  # An unknown operation is an error.
        folded = fold(op, type, args, attr)
        if folded is not None:
            return folded
        instr = Instr(op, type, list(args), attr, flags, self.stack)
        self.block.instrs.append(instr)
        return instr

    add, sub, mul = _binary("add"), _binary("sub"), _binary("mul")
    udiv, sdiv, urem = _binary("udiv"), _binary("sdiv"), _binary("urem")
    and_, or_, xor = _binary("and"), _binary("or"), _binary("xor")
    shl, lshr, ashr = _binary("shl"), _binary("lshr"), _binary("ashr")
    fadd, fsub, fmul = _binary("fadd"), _binary("fsub"), _binary("fmul")

    def not_(self, x: Value) -> Value:
        return self.xor(x, -1)

    def neg(self, x: Value) -> Value:
        return self.sub(constant(x.type, 0), x)

    def icmp(self, predicate: str, x: Value, y: Operand) -> Value:
        return self.emit("icmp", BOOL, x, _like(x, y), attr=predicate)

    def fcmp(self, predicate: str, x: Value, y: Operand) -> Value:
        return self.emit("fcmp", BOOL, x, _like(x, y), attr=predicate)

    def select(self, condition: Value, x: Value, y: Operand) -> Value:
        return self.emit("select", x.type, condition, x, _like(x, y))

    def resize(self, x: Value, type: Type, signed: bool = False) -> Value:
        """Truncate or extend an integer."""
        if x.type is type:
            return x
        return self.emit(
            "trunc" if type.bits < x.type.bits else "sext" if signed else "zext", type, x
        )

    def bitcast(self, x: Value, type: Type) -> Value:
        return x if x.type is type else self.emit("bitcast", type, x)

    def pack(self, type: Type, elements: list[Value]) -> Value:
        return self.emit("pack", type, *elements)

    def unpack(self, whole: Value, type: Type, index: int) -> Value:
        return self.emit("unpack", type, whole, attr=index)

    def native(self, name: str, *args: Value) -> Value:
        return self.emit("native", args[0].type, *args, attr=name)

    def builtin(self, name: str, axis: int = 0) -> Value:
        """One of SPIR-V's built-in variables, such as "WorkgroupId"."""
        return self.emit("builtin", I32, attr=(name, axis))

    def get(self, variable: Variable) -> Value:
        return self.emit("get", variable.type, attr=variable)

    def set(self, variable: Variable, x: Operand) -> None:
        value = x if isinstance(x, Value) else constant(variable.type, x)
        self.emit("set", VOID, value, attr=variable)

    def variable(self, initial: Value) -> Variable:
        variable = Variable(initial.type)
        self.set(variable, initial)
        return variable

    def new_block(self) -> Block:
        block = Block()
        self.function.blocks.append(block)
        return block

    def branch(self, target: Block) -> None:
        self.block.instrs.append(Instr("br", VOID, [], stack=self.stack, targets=[target]))

    def branch_if(self, condition: Value, yes: Block, no: Block) -> None:
        self.block.instrs.append(
            Instr("cbr", VOID, [condition], stack=self.stack, targets=[yes, no])
        )

    def ret(self, *result: Value) -> None:
        """Return. What is built next lies in an unreachable block."""
        self.block.instrs.append(Instr("ret", VOID, list(result), stack=self.stack))
        self.block = Block()

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Run the body if `condition` holds. Results leave it through variables."""
        body, after = self.new_block(), self.new_block()
        self.branch_if(condition, body, after)
        self.block = body
        yield
        self.branch(after)
        self.block = after

    def choose(self, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        """Build two arms, and give the value of the one that runs."""
        arms, after = [self.new_block(), self.new_block()], self.new_block()
        self.branch_if(condition, *arms)
        values, ends = [], []
        for self.block, arm in zip(arms, (yes, no), strict=True):
            values.append(arm())
            ends.append(self.block)
            self.branch(after)
        self.block = after
        if values[0].type is VOID:
            return values[0]
        after.phis.append(Instr("phi", values[0].type, values, stack=self.stack, targets=ends))
        return after.phis[0]

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """Repeat the body, which gets a function that leaves the loop if a condition holds."""
        head, after = self.new_block(), self.new_block()

        def leave_if(condition: Value) -> None:
            rest = self.new_block()
            self.branch_if(condition, after, rest)
            self.block = rest

        self.branch(head)
        self.block = head
        yield leave_if
        self.branch(head)
        self.block = after
