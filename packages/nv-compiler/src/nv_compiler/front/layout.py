"""LLVM's types, and where their parts lie in memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nv_compiler.errors import CompileError
from nv_compiler.front.tokens import Tokens, is_integer
from nv_compiler.ir.types import F16, F32, F64, PTR, VOID, Type, integer

MAX_BITS = 128
_MAX_DEPTH = 64
_NAMED = {"half": F16, "float": F32, "double": F64, "ptr": PTR, "void": VOID, "metadata": VOID}
_UNSUPPORTED = frozenset({"bfloat", "fp128", "x86_fp80", "ppc_fp128", "token"})


@dataclass(frozen=True)
class Array:
    count: int
    element: Layout

    def member(self, index: int) -> tuple[int, Layout]:
        return index * size_of(self.element), self.element

    @property
    def size(self) -> int:
        return self.count * size_of(self.element)

    @property
    def align(self) -> int:
        return align_of(self.element)


@dataclass(frozen=True)
class Struct:
    fields: tuple[Layout, ...]
    packed: bool

    @property
    def count(self) -> int:
        return len(self.fields)

    def member(self, index: int) -> tuple[int, Layout]:
        if not 0 <= index < self.count:
            raise CompileError(f"cannot read the LLVM IR: a struct has no field {index}.")
        return self._offsets[index], self.fields[index]

    @cached_property
    def _offsets(self) -> list[int]:
        offsets, end = [], 0
        for field in self.fields:
            offsets.append(end if self.packed else round_up(end, align_of(field)))
            end = offsets[-1] + size_of(field)
        return [*offsets, round_up(end, self.align)]

    @property
    def size(self) -> int:
        return self._offsets[-1]

    @cached_property
    def align(self) -> int:
        return 1 if self.packed else max(map(align_of, self.fields), default=1)


Layout = Type | Array | Struct


def round_up(offset: int, align: int) -> int:
    return -(-offset // align) * align


def align_of(layout: Layout) -> int:
    if isinstance(layout, Type):
        return min(8, 1 << max(layout.bytes - 1, 0).bit_length())
    return layout.align


def size_of(layout: Layout) -> int:
    return round_up(layout.bytes, align_of(layout)) if isinstance(layout, Type) else layout.size


def scalars(layout: Layout, start: int = 0) -> Iterator[tuple[int, Type]]:
    """The offset and type of each scalar in `layout`, in order."""
    if isinstance(layout, Type):
        yield start, layout
    elif layout.size:
        for index in range(layout.count):
            offset, member = layout.member(index)
            yield from scalars(member, start + offset)


def starts_type(token: str) -> bool:
    if token in _NAMED or token in _UNSUPPORTED or token in ("{", "[", "<"):
        return True
    return token[:1] == "%" or (token[:1] == "i" and is_integer(token[1:]))


class TypeReader:
    def __init__(self, definitions: dict[str, Tokens]) -> None:
        self._definitions = definitions
        self._known: dict[str, Layout] = dict(_NAMED)

    def read(self, tokens: Tokens, depth: int = 0) -> Layout:
        token = tokens.next()
        known = self._known.get(token)
        if known is not None:
            if known is PTR and tokens.accept("addrspace"):
                tokens.skip()
            return known
        if depth > _MAX_DEPTH:
            raise tokens.error("a type is nested too deeply")
        if token == "[":
            count = tokens.integer()
            tokens.expect("x")
            array = Array(max(count, 0), self.read(tokens, depth + 1))
            tokens.expect("]")
            return array
        if token == "{" or (token == "<" and tokens.accept("{")):
            return self._struct(tokens, token == "<", depth)
        if token in self._definitions:
            known = self.read(self._definitions.pop(token), depth + 1)
        elif token[0] == "i" and is_integer(token[1:]) and 0 < int(token[1:]) <= MAX_BITS:
            known = integer(int(token[1:]))
        else:
            raise CompileError(
                f"the LLVM type {'of vectors' if token == '<' else token} is not supported.",
                f"Use integers of up to {MAX_BITS} bits, half, float and double, alone or in "
                "arrays and structs.",
            )
        self._known[token] = known
        return known

    def _struct(self, tokens: Tokens, packed: bool, depth: int) -> Struct:
        fields = []
        while not tokens.accept("}"):
            fields.append(self.read(tokens, depth + 1))
            tokens.accept(",")
        if packed:
            tokens.expect(">")
        return Struct(tuple(fields), packed)
