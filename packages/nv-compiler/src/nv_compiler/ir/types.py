"""Scalar types. Aggregates are taken apart by the parser, so no value has any other."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True, eq=False)
class Type:
    """Types are interned: compare them with ``is``."""

    kind: str
    bits: int

    @property
    def is_int(self) -> bool:
        return self.kind == "int"

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"{self.kind[0]}{self.bits}" if self.kind in ("int", "float") else self.kind


@cache
def integer(bits: int) -> Type:
    return Type("int", bits)


VOID = Type("void", 0)
PTR = Type("ptr", 64)
BOOL, I8, I16, I32, I64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = (Type("float", bits) for bits in (16, 32, 64))
FLOATS = {16: F16, 32: F32, 64: F64}
_NAMED = {repr(type): type for type in (VOID, PTR, *FLOATS.values())}


def type_named(name: str) -> Type | None:
    """The type that prints as `name`, if there is one."""
    return integer(int(name[1:])) if re.fullmatch(r"i[1-9]\d*", name) else _NAMED.get(name)
