"""Fits every access to its memory: aligned, of a width that the device has, and by index."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from nv_compiler.analysis.linear import LinearForms
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Object, Value
from nv_compiler.ir.operations import ACCESSES, Access, accessed_type
from nv_compiler.ir.rewriting import rewrite
from nv_compiler.ir.types import F16, I8, I16, I32, I64, VOID, Matrix, Type, integer
from nv_compiler.passes.memory.atomics import lane_of, swap_in


def lower_accesses(function: Function, features: Features) -> None:
    by_array: dict[Object, list[Instr]] = defaultdict(list)
    for instr in function:
        if instr.op in ACCESSES and instr.attr.object:
            by_array[instr.attr.object].append(instr)
    for array, accesses in by_array.items():
        array.element = _element(accesses, features)
    rewrite(function, _Accesses(features).rule)


def _is_atomic(access: Access) -> bool:
    return access.ordering not in ("", "volatile")


def _element(accesses: list[Instr], features: Features) -> Type:
    atomic = [accessed_type(instr) for instr in accesses if _is_atomic(instr.attr)]
    if atomic:
        return max(atomic, key=lambda type: type.bits)
    pieces = {_piece(accessed_type(instr).bytes, instr.attr.align) for instr in accesses}
    for type, offered in ((I8, features.int8), (I16, features.int16), (I64, True)):
        if offered and min(pieces) == type.bytes:
            return type
    return I32


def _piece(size: int, align: int) -> int:
    """The largest aligned part into which an access divides evenly."""
    return min(size & -size, align & -align, 8)


class _Accesses:
    def __init__(self, features: Features) -> None:
        # Without int64 a pointer is made by OpBitcast, which may not involve a storage-only type.
        bytes_, shorts = (ok and features.int64 for ok in (features.storage8, features.storage16))
        self.stored = {1: bytes_, 2: shorts, 4: True, 8: True}
        self.forms = LinearForms()

    def rule(self, b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op not in ACCESSES:
            return None
        type, access = accessed_type(instr), instr.attr
        if isinstance(type, Matrix) and access.object:
            access = replace(access, narrow=access.object.element.bytes % 4)
        if _is_atomic(access) or isinstance(type, Matrix):
            place = self._place(b, args[0], access)
            return b.emit(instr.op, instr.type, place, *args[1:], attr=access)

        array = access.object
        step = min(_piece(type.bytes, access.align), array.element.bytes if array else 8)
        whole = integer(8 * type.bytes)
        if step == type.bytes and type.is_float and type is not F16 and not array:
            return None
        if instr.op == "store":
            bits = b.resize(b.bitcast(args[1], integer(type.bits)), whole)
        result: Value = Const(whole, 0)
        for offset in range(0, type.bytes, step):
            address = b.add(args[0], offset)
            part = replace(access, align=min(access.align, offset & -offset or access.align))
            if instr.op == "store":
                self._store(b, address, b.resize(b.lshr(bits, 8 * offset), integer(8 * step)), part)
            else:
                loaded = self._load(b, address, integer(8 * step), part)
                result = b.or_(result, b.shl(b.resize(loaded, whole), 8 * offset))
        return b.bitcast(b.resize(result, integer(type.bits)), type)

    def _cell(self, type: Type, access: Access) -> Type:
        """The unit of memory that holds a value of `type`."""
        if access.object:
            assert access.object.element
            return access.object.element
        return type if self.stored[type.bytes] else I32

    def _load(self, b: Builder, address: Value, type: Type, access: Access) -> Value:
        cell = self._cell(type, access)
        word = integer(cell.bits)
        address, shift = lane_of(b, address, access.align, word)
        value = b.emit("load", cell, self._place(b, address, access), attr=_sized(access, cell))
        return b.resize(b.lshr(b.bitcast(value, word), shift), type)

    def _store(self, b: Builder, address: Value, value: Value, access: Access) -> None:
        cell = self._cell(value.type, access)
        address, shift = lane_of(b, address, access.align, integer(cell.bits))
        place, access = self._place(b, address, access), _sized(access, cell)
        if cell.bits == value.type.bits:
            b.emit("store", VOID, place, b.bitcast(value, cell), attr=access)
            return
        others = b.not_(b.shl(Const(cell, value.type.mask), shift))
        value = b.shl(b.resize(value, cell), shift)

        def changed(old: Value) -> Value:
            return b.or_(b.and_(old, others), value)

        if access.object and access.object.space == "local":
            old = b.emit("load", cell, place, attr=access)
            b.emit("store", VOID, place, changed(old), attr=access)
        else:
            # Other threads may be writing the rest of the word, or reading or writing this part.
            swap_in(b, cell, place, changed, replace(access, ordering="monotonic"))

    def _place(self, b: Builder, address: Value, access: Access) -> Value:
        """Divides term by term, so that the driver sees constant offsets and no shift."""
        if access.object is None:
            return address
        assert access.object.element
        size = access.object.element.bytes
        index: Value = Const(I32, 0)
        rest: Value = Const(I32, 0)
        form = self.forms.of(address)
        # The constant holds the array's address, unless one of the terms does.
        constant = form.get(None, 0)
        constant = min(constant, constant - access.object.address, key=abs)
        if not -(2**31) <= constant < 2**31:
            # As in ``a[t - 1_700_000_000]``. The parts cancel in bytes, but not in elements.
            form, constant = {address: 1}, 0
        for term, factor in form.items():
            if term is not None and factor % size == 0:
                index = b.add(index, b.mul(b.resize(term, I32), factor // size))
            elif term is not None:
                rest = b.add(rest, b.mul(b.resize(term, I32), factor))
        whole, part = divmod(constant, size)
        return b.add(b.add(index, b.ashr(b.add(rest, part), size.bit_length() - 1)), whole)


def _sized(access: Access, cell: Type) -> Access:
    return replace(access, align=max(access.align, cell.bytes), narrow=cell.bytes % 4)
