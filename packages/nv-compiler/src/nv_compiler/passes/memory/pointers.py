"""Turns pointers into integers, and tells each access which memory it touches.

A global pointer is its device address. One into a shared or local array has the array's tag in its
upper half and the byte offset in its lower half. So phis, selects, comparisons and even stored
pointers need no care, and an access that may reach several memories tests the tag.
"""

from __future__ import annotations

from dataclasses import replace

from nv_compiler.analysis.provenance import Provenance
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Const, Instr, Object, Param, Value
from nv_compiler.ir.operations import ACCESSES, Access
from nv_compiler.ir.rewriting import rewrite
from nv_compiler.ir.types import I32, I64, PTR, VOID, Type

# No device has addresses up here: they are not canonical in 48 or 57 bits.
_FIRST_TAG = 0x7000_0000
# Tags are spaced, so that a pointer just before its array is not taken for another's.
_TAG_STEP = 2


def _retype(type: Type) -> Type:
    return I64 if type is PTR else type


def lower_pointers(kernel: Kernel) -> None:
    function = kernel.function
    provenance = Provenance(function)
    used = (arg for instr in function for arg in instr.args if isinstance(arg, Object))
    arrays = list(dict.fromkeys(used))
    for number, array in enumerate(arrays):
        array.address = (_FIRST_TAG + _TAG_STEP * number) << 32
    pointers = frozenset(p.source for p in function.params if p.type is PTR)
    written: set[int | str] = set()
    read: set[int | str] = set()
    unaligned = {root for i in function if i.op == "unaligned" for root in provenance[i.args[0]]}

    def leaf(b: Builder, value: Value) -> Value:
        if isinstance(value, Param):
            return Param(I64, value.source)
        assert isinstance(value, Const | Object)
        return Const(I64, value.bits if isinstance(value, Const) else value.address)

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op == "ptradd":
            return b.add(*args)
        if instr.op in ("ptrtoint", "inttoptr"):
            return args[0]
        if instr.op == "unaligned":
            return Const(VOID, 0)
        if instr.op not in ACCESSES:
            return None
        roots = provenance[instr.args[0]] or {None}
        access = instr.attr if unaligned.isdisjoint(roots) else replace(instr.attr, align=1)
        places = [replace(access, object=array) for array in arrays if array in roots]
        if len(places) < len(roots):
            sources = frozenset(root.source for root in roots if isinstance(root, Param))
            places.append(replace(access, roots=None if None in roots else sources))
            if instr.op != "load":
                written.update(pointers if None in roots else sources)
            if instr.op != "store":
                read.update(pointers if None in roots else sources)
        return access_one_of(b, instr, args, places)

    def access_one_of(b: Builder, instr: Instr, args: list[Value], places: list[Access]) -> Value:
        def access() -> Value:
            return b.emit(instr.op, _retype(instr.type), *args, attr=places[0])

        array = places[0].object
        if array is None or len(places) == 1:
            return access()
        is_here = b.icmp("eq", b.emit("high", I32, args[0]), array.address >> 32)
        return b.choose(is_here, access, lambda: access_one_of(b, instr, args, places[1:]))

    rewrite(function, rule, _retype, leaf)
    kernel.written = frozenset(source for source in written if isinstance(source, int))
    kernel.read = frozenset(source for source in read if isinstance(source, int))
