"""Values, blocks and functions. `nv_compiler.ir.operations` lists what an instruction can be."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nv_compiler.ir.types import BOOL, F16, F32, F64, PTR, Type
from nv_compiler.shader import Location

Stack = tuple[Location, ...]
NO_FLAGS: frozenset[str] = frozenset()
_FLOAT_FORMATS = {F16: "<e", F32: "<f", F64: "<d"}


class Value:
    __slots__ = ("type",)
    type: Type


class Const(Value):
    """A constant, held as its unsigned bit pattern whatever its type."""

    __slots__ = ("bits",)

    def __init__(self, type: Type, bits: int) -> None:
        self.type, self.bits = type, bits & type.mask

    @property
    def signed(self) -> int:
        return self.bits - ((self.bits >> (self.type.bits - 1)) << self.type.bits)

    @property
    def real(self) -> float:
        data = self.bits.to_bytes(self.type.bytes, "little")
        return struct.unpack(_FLOAT_FORMATS[self.type], data)[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and other.type is self.type and other.bits == self.bits

    def __hash__(self) -> int:
        return hash((self.type.bits, self.bits))


TRUE, FALSE = Const(BOOL, 1), Const(BOOL, 0)


def constant(type: Type, value: float) -> Const:
    """The constant of `type` nearest to `value`."""
    if not type.is_float:
        return Const(type, int(value))
    try:
        data = struct.pack(_FLOAT_FORMATS[type], value)
    except OverflowError:
        data = struct.pack(_FLOAT_FORMATS[type], value * float("inf"))
    return Const(type, int.from_bytes(data, "little"))


class Param(Value):
    """A parameter of a function, or a hidden argument of the kernel, named as in `Field`."""

    __slots__ = ("source",)

    def __init__(self, type: Type, source: int | str) -> None:
        self.type, self.source = type, source


class Object(Value):
    """A shared or local array; as a value, the pointer to its start.

    Dynamic shared memory has the size None. Once pointers are lowered, the object is an array of
    `element` that starts at `address`.
    """

    __slots__ = ("address", "element", "name", "size", "space", "stack")

    def __init__(self, space: str, size: int | None, name: str = "", stack: Stack = ()) -> None:
        self.type, self.space, self.size, self.name, self.stack = PTR, space, size, name, stack
        self.element: Type | None = None
        self.address = 0


@dataclass(eq=False)
class Variable:
    """A mutable scalar of one function, for code that is easier to build without phis."""

    type: Type
    #: The thread's functions all share it. It starts as 0.
    is_global: bool = False


class Instr(Value):
    """One operation, and its result.

    `attr` is its compile-time operand. `targets` are a terminator's successors, or the
    predecessors from which a phi's `args` come.
    """

    __slots__ = ("args", "attr", "flags", "op", "stack", "targets")

    def __init__(
        self,
        op: str,
        type: Type,
        args: list[Value],
        attr: Any = None,
        flags: frozenset[str] = NO_FLAGS,
        stack: Stack = (),
        targets: list[Block] | None = None,
    ) -> None:
        self.op, self.type, self.args, self.attr = op, type, args, attr
        self.flags, self.stack = flags, stack
        self.targets: list[Block] = targets or []

    def clone(self, args: list[Value]) -> Instr:
        return Instr(self.op, self.type, args, self.attr, self.flags, self.stack, self.targets[:])


@dataclass(eq=False, repr=False)
class Block:
    """Phis, then `instrs`, the last of which is the only terminator."""

    phis: list[Instr] = field(default_factory=list)
    instrs: list[Instr] = field(default_factory=list)

    @property
    def terminator(self) -> Instr:
        return self.instrs[-1]

    @property
    def successors(self) -> list[Block]:
        return self.instrs[-1].targets

    def __iter__(self) -> Iterator[Instr]:
        yield from self.phis
        yield from self.instrs


@dataclass(eq=False, repr=False)
class Function:
    """Its first block is the entry, which has no predecessor."""

    name: str
    params: list[Param]
    result: Type
    blocks: list[Block] = field(default_factory=lambda: [Block()])

    def __iter__(self) -> Iterator[Instr]:
        for block in self.blocks:
            yield from block.phis
            yield from block.instrs


def successors(block: Block) -> list[Block]:
    return block.instrs[-1].targets
