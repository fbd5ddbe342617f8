"""Routines that tell whether global or local memory has been written.

A shadow has a byte for each byte, and is accessed in words. A read is a finding only if none of
its bytes was written, so that a record with padding can be copied.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import FALSE, Const, Function, Value
from nv_compiler.ir.types import I32, I64
from nv_compiler.ledger import SITE_BITS
from nv_compiler.passes.checking import notes

_MOST_UNROLLED = 8
_ALL = Const(I32, -1)


class Extent(NamedTuple):
    """What is known of an access. Its size is None if only the run tells."""

    size: int | None
    align: int

    @property
    def in_words(self) -> bool:
        return self.size is not None and self.size % 4 == 0 and self.align >= 4


@cache
def writing(extent: Extent) -> Function:
    """Whole words get `mark`. One of 0 makes them unwritten again."""
    b, (shadow, offset, size, mark) = notes.routine("write", I64, I64, I64, I32)

    def visit(at: Value, mask: Value) -> None:
        if extent.in_words:
            notes.store(b, b.add(shadow, at), mark)
        else:
            notes.update(b, "or", b.add(shadow, at), mask)

    _each_word(b, extent, offset, size, visit)
    b.ret()
    return b.function


@cache
def reading(extent: Extent, by_mark: bool) -> Function:
    """With `by_mark`, only the words that hold `mark` count as written."""
    b, (shadow, offset, size, mark, note, flag, site) = notes.routine(
        "read", I64, I64, I64, I32, I64, I64, I32
    )
    written = b.variable(b.icmp("eq", size, 0) if extent.size is None else FALSE)

    def visit(at: Value, mask: Value) -> None:
        word = notes.load(b, b.add(shadow, at))
        here = b.icmp("eq", word, mark) if by_mark else b.icmp("ne", b.and_(word, mask), 0)
        b.set(written, b.or_(b.get(written), here))

    _each_word(b, extent, offset, size, visit)
    with b.when(b.not_(b.get(written))), b.when(b.icmp("eq", notes.load(b, note), 0)):
        notes.store_wide(b, note, b.or_(b.shl(offset, SITE_BITS), b.resize(b.add(site, 1), I64)))
        notes.set_flag(b, flag)
    b.ret()
    return b.function


def _each_word(
    b: Builder, extent: Extent, offset: Value, size: Value, visit: Callable[[Value, Value], None]
) -> None:
    """Visit each word's offset, with the mask of the bytes that the access covers."""
    first, end = b.and_(offset, -4), b.add(offset, size)

    def mask(at: Value) -> Value:
        if extent.in_words:
            return _ALL
        before, left = (b.resize(b.sub(edge, at), I32) for edge in (offset, end))
        from_start = b.shl(_ALL, b.shl(b.emit("smax", I32, before, Const(I32, 0)), 3))
        to_end = b.not_(b.shl(_ALL, b.shl(b.and_(left, 3), 3)))
        to_end = b.select(b.icmp("sge", left, 4), _ALL, to_end)
        return b.select(b.icmp("sgt", left, 0), b.and_(from_start, to_end), 0)

    if extent.size is not None and extent.size <= 4 * _MOST_UNROLLED:
        for step in range(0, extent.size + 4 - min(extent.align, 4), 4):
            visit(at := b.add(first, step), mask(at))
        return
    place = b.variable(first)
    with b.loop() as leave_if:
        leave_if(b.icmp("uge", at := b.get(place), end))
        b.set(place, b.add(at, 4))
        visit(at, mask(at))
