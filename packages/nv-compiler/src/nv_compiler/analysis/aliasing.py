"""Whether two accesses can touch the same memory."""

from __future__ import annotations

from nv_compiler.ir.operations import Access


def may_alias(first: Access, second: Access, distinct: frozenset[int]) -> bool:
    if first.object or second.object:
        return first.object is second.object
    if first.roots == {"nv.constants"} or second.roots == {"nv.constants"}:
        return False
    if first.roots is None or second.roots is None or first.roots & second.roots:
        return True
    return bool(first.roots - distinct and second.roots - distinct)
