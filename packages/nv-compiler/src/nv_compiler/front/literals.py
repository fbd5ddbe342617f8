"""Constants that are written out in full."""

from __future__ import annotations

import re

from nv_compiler.front.layout import Layout, TypeReader, size_of
from nv_compiler.front.tokens import Tokens, is_integer, unquote
from nv_compiler.ir.nodes import Const, constant
from nv_compiler.ir.types import F16, F64, Type

#: Any value will do for the undefined ones.
ZEROS = frozenset({"zeroinitializer", "undef", "poison", "null", "false"})
_DECIMAL = re.compile(r"[-+]?\d+\.\d*(e[-+]?\d+)?", re.ASCII)
_HEXADECIMAL = re.compile(r"0x(H?)([0-9A-Fa-f]{1,16})")


def scalar(type: Type, token: str) -> Const | None:
    if token in ZEROS or token == "true":
        return Const(type, token == "true")
    if not type.is_float:
        return Const(type, int(token)) if is_integer(token) else None
    if _DECIMAL.fullmatch(token):
        return constant(type, float(token))
    if match := _HEXADECIMAL.fullmatch(token):
        # Floats are written with a double's bits, and halves with their own after an H.
        written = Const(F16 if match[1] else F64, int(match[2], 16))
        return written if written.type is type else constant(type, written.real)
    return None


def image(types: TypeReader, tokens: Tokens, layout: Layout) -> bytes:
    """The bytes of a global's initialiser."""
    token, size = tokens.next(), size_of(layout)
    if token in ZEROS:
        return bytes(size)
    if isinstance(layout, Type):
        value = scalar(layout, token)
        if value is None:
            raise tokens.error("a constant table may hold numbers only")
        return value.bits.to_bytes(size, "little")
    if token.startswith('c"'):
        return unquote(token)[:size].ljust(size, b"\0")
    packed = token == "<" and tokens.accept("{")
    data = bytearray()
    for index in range(layout.count):
        offset, member = layout.member(index)
        types.read(tokens)
        data += bytes(offset - len(data)) + image(types, tokens, member)
        tokens.accept(",")
    tokens.at += 1 + packed
    return bytes(data.ljust(size, b"\0"))
