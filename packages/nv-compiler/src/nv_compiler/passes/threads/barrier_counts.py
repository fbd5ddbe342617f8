"""Builds the barrier that counts from plain ones."""

from __future__ import annotations

from dataclasses import replace

from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Object, Value
from nv_compiler.ir.operations import Access
from nv_compiler.ir.rewriting import rewrite
from nv_compiler.ir.types import I32, VOID


def shared_words(count: int, name: str) -> Access:
    """Atomic access to a new shared array of the compiler's own."""
    array = Object("shared", 4 * count, name)
    array.element = I32
    return Access(4, ordering="monotonic", object=array)


def lower_barrier_counts(function: Function) -> None:
    cell, zero = shared_words(1, "nv.count"), Const(I32, 0)

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op != "barrier" or not args:
            return None
        b.emit("store", VOID, zero, zero, attr=cell)
        b.emit("barrier", VOID, flags=instr.flags)
        with b.when(args[0]):
            b.emit("atomic", I32, zero, Const(I32, 1), attr=replace(cell, operation="add"))
        b.emit("barrier", VOID)
        count = b.emit("load", I32, zero, attr=replace(cell, ordering=""))
        b.emit("barrier", VOID)
        return count

    if any(instr.op == "barrier" and instr.args for instr in function):
        rewrite(function, rule)
