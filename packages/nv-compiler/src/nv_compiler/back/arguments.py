"""Lays out the arguments that the code reads, and writes their loads."""

from __future__ import annotations

from nv_compiler.back.emitter import Emitter
from nv_compiler.back.module import Module
from nv_compiler.back.opcodes import MemoryAccess, Storage
from nv_compiler.ir.nodes import Param
from nv_compiler.ir.types import I64, Type
from nv_compiler.shader import Field

_INTEGER_FORMATS = {8: "B", 16: "H", 32: "I", 64: "Q"}
_FLOAT_FORMATS = {16: "e", 32: "f", 64: "d"}
_ADDRESS_BYTES = 8


class Arguments:
    """`declared` holds the parameters' types as the caller knows them, before any lowering."""

    def __init__(self, module: Module, used: list[Param], declared: list[Type]) -> None:
        self.module = module
        types = {param.source: param.type for param in used}
        # Wide values first, so that there is no padding and none straddles the spill.
        order = sorted(types, key=lambda s: (-types[s].bits, isinstance(s, str), s))
        self.fields, self.size = [], 0
        for source in order:
            given = declared[source] if isinstance(source, int) else types[source]
            formats = _FLOAT_FORMATS if given.is_float else _INTEGER_FORMATS
            self.fields.append(Field(source, self.size, formats[given.bits]))
            self.size += types[source].bytes

        limit = module.features.max_push_constant_bytes
        spill_at = limit - _ADDRESS_BYTES if self.size > limit else self.size
        self._pushed = [
            (f.source, types[f.source], f.offset) for f in self.fields if f.offset < spill_at
        ]
        self._spilled = [
            (f.source, types[f.source], f.offset - spill_at)
            for f in self.fields
            if f.offset >= spill_at
        ]
        if self._spilled:
            self._pushed.append(("nv.spill", I64, spill_at))
        self._index = {
            source: (members is self._spilled, index)
            for members in (self._pushed, self._spilled)
            for index, (source, _, _) in enumerate(members)
        }

    def _block(self, members: list[tuple[int | str, Type, int]], read_only: bool = False) -> int:
        return self.module.block([(self.module.type(t), at) for _, t, at in members], read_only)

    def load(self, e: Emitter, param: Param) -> int:
        module = self.module
        spilled, index = self._index[param.source]
        type, member = module.type(param.type), module.word(index)
        if not spilled:
            block = module.variable("arguments", Storage.PUSH_CONSTANT, self._block(self._pushed))
            return e.value("Load", type, e.element(Storage.PUSH_CONSTANT, type, block, member))
        block = e.pointer_to(self._block(self._spilled, True), self.load(e, Param(I64, "nv.spill")))
        pointer = e.element(Storage.PHYSICAL_STORAGE_BUFFER, type, block, member)
        return e.value("Load", type, pointer, MemoryAccess.ALIGNED, param.type.bytes)
