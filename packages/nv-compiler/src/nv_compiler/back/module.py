"""The sections of a SPIR-V module, and the declarations that its functions share."""

from __future__ import annotations

import struct
from collections.abc import Hashable

from nv_compiler.back.opcodes import (
    BUILTINS,
    CAPABILITIES,
    EXECUTION_MODES,
    OPCODES,
    Addressing,
    Decoration,
    Encoding,
    ExecutionModel,
    MatrixUse,
    MemoryModel,
    Scope,
    Storage,
)
from nv_compiler.features import Features
from nv_compiler.ir.nodes import Const
from nv_compiler.ir.types import BOOL, F16, F32, I32, I64, VOID, Matrix, Type

_MAGIC, _VERSION_1_5 = 0x07230203, 0x00010500
_USES = {"a": MatrixUse.MATRIX_A, "b": MatrixUse.MATRIX_B, "sums": MatrixUse.MATRIX_ACCUMULATOR}


def encode(section: list[int], name: str, *operands: int) -> None:
    section.append((len(operands) + 1) << 16 | OPCODES[name])
    section += operands


def _string(text: str) -> tuple[int, ...]:
    data = text.encode()
    data += bytes(4 - len(data) % 4)
    return struct.unpack(f"<{len(data) // 4}I", data)


class Module:
    def __init__(self, features: Features, vulkan_model: bool) -> None:
        self.features, self.vulkan_model = features, vulkan_model
        self.capabilities = {"Shader", "PhysicalStorageBufferAddresses"}
        if vulkan_model:
            self.capabilities |= {"VulkanMemoryModel", "VulkanMemoryModelDeviceScope"}
        self.extensions: set[str] = set()
        self.code: list[int] = []
        self._names: list[int] = []
        self._decorations: list[int] = []
        self._declarations: list[int] = []
        self._interface: list[int] = []
        self._known: dict[Hashable, int] = {}
        self._bound = 1
        self.glsl = self.new_id()

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def name(self, target: int, text: str) -> None:
        encode(self._names, "Name", target, *_string(text))

    def decorate(self, target: int, *operands: int) -> None:
        encode(self._decorations, "Decorate", target, *operands)

    def _decorate_member(self, block: int, index: int, *operands: int) -> None:
        encode(self._decorations, "MemberDecorate", block, index, *operands)

    def declare_type(self, name: str, *operands: int, key: Hashable = None) -> int:
        key = (name, operands, key)
        if key not in self._known:
            self._known[key] = self.new_id()
            encode(self._declarations, name, self._known[key], *operands)
        return self._known[key]

    def declare(self, name: str, type: int, *operands: int, key: Hashable = None) -> int:
        key = (name, type, operands, key)
        if key not in self._known:
            self._known[key] = self.new_id()
            encode(self._declarations, name, type, self._known[key], *operands)
        return self._known[key]

    def is_pair(self, type: Type) -> bool:
        """Whether `type` is written as two words, for want of 64-bit integers."""
        return type is I64 and not self.features.int64

    def type(self, type: Type) -> int:
        if type not in self._known:
            self._known[type] = self._declare_value(type)
        return self._known[type]

    def _declare_matrix(self, type: Matrix) -> int:
        self.capabilities |= {"GroupNonUniform", "CooperativeMatrixKHR"}
        self.extensions.add("SPV_KHR_cooperative_matrix")
        if type.element == "bfloat16":
            self.capabilities |= {"BFloat16TypeKHR", "BFloat16CooperativeMatrixKHR"}
            self.extensions.add("SPV_KHR_bfloat16")
            element = self.declare_type("TypeFloat", 16, Encoding.B_FLOAT16)
        elif type.element in ("int8", "i32"):
            # The validation layers and some drivers look the shape up by the type's own sign.
            self.capabilities |= {"Int8"}
            element = self.declare_type("TypeInt", 8 if type.element == "int8" else 32, 1)
        else:
            element = self.type(F16 if type.element == "float16" else F32)
        facts = Scope.SUBGROUP, type.rows, type.columns, _USES[type.use]
        return self.declare_type("TypeCooperativeMatrixKHR", element, *map(self.word, facts))

    def _declare_value(self, type: Type) -> int:
        if isinstance(type, Matrix):
            return self._declare_matrix(type)
        if type.kind == "words":
            return self.words(type.bits // 32)
        if type is VOID or type is BOOL:
            return self.declare_type("TypeVoid" if type is VOID else "TypeBool")
        if self.is_pair(type):
            return self.words(2)
        if type.bits == 64:
            self.capabilities.add("Float64" if type.is_float else "Int64")
        if type is F16:
            self.capabilities.add("Float16")
        if type.is_float:
            return self.declare_type("TypeFloat", type.bits)
        return self.declare_type("TypeInt", type.bits, 0)

    def words(self, count: int) -> int:
        return self.declare_type("TypeVector", self.type(I32), count)

    def pointer(self, storage: Storage, pointee: int) -> int:
        return self.declare_type("TypePointer", storage, pointee)

    def block(
        self, members: list[tuple[int, int]], read_only: bool = False, coherent: bool = False
    ) -> int:
        """A struct of buffer memory, from the type and offset of each member."""
        key = ("block", tuple(members), read_only, coherent)
        if key not in self._known:
            block = self.declare_type("TypeStruct", *(type for type, _ in members), key=key)
            self._known[key] = block
            self.decorate(block, Decoration.BLOCK)
            for index, (_, offset) in enumerate(members):
                self._decorate_member(block, index, Decoration.OFFSET, offset)
                if read_only:
                    self._decorate_member(block, index, Decoration.NON_WRITABLE)
                if coherent:
                    self._decorate_member(block, index, Decoration.COHERENT)
        return self._known[key]

    def word(self, value: int) -> int:
        return self.constant(Const(I32, value))

    def constant(self, value: Const) -> int:
        type = self.type(value.type)
        if value.type is BOOL:
            return self.declare("ConstantTrue" if value.bits else "ConstantFalse", type)
        words = [value.bits & I32.mask, value.bits >> 32][: value.type.bits // 32]
        if self.is_pair(value.type):
            return self.declare("ConstantComposite", type, *map(self.word, words))
        return self.declare("Constant", type, *words)

    def variable(self, key: Hashable, storage: Storage, type: int, *initial: int) -> int:
        variable = self.declare("Variable", self.pointer(storage, type), storage, *initial, key=key)
        if variable not in self._interface:
            self._interface.append(variable)
        return variable

    def builtin(self, name: str, type: int) -> int:
        if name not in self._known:
            self._known[name] = self.variable(name, Storage.INPUT, type)
            self.decorate(self._known[name], Decoration.BUILT_IN, BUILTINS[name])
        return self._known[name]

    def dynamic_shared_size(self) -> int:
        if "dynamic" not in self._known:
            self._known["dynamic"] = self.declare("SpecConstant", self.type(I32), 0)
            self.decorate(self._known["dynamic"], Decoration.SPEC_ID, 0)
        return self._known["dynamic"]

    @property
    def has_dynamic_shared(self) -> bool:
        return "dynamic" in self._known

    def assemble(self, entry: int, modes: list[tuple[str, tuple[int, ...]]]) -> bytes:
        words = [_MAGIC, _VERSION_1_5, 0, self._bound, 0]
        for capability in sorted(CAPABILITIES[name] for name in self.capabilities):
            encode(words, "Capability", capability)
        for extension in sorted(self.extensions):
            encode(words, "Extension", *_string(extension))
        encode(words, "ExtInstImport", self.glsl, *_string("GLSL.std.450"))
        model = MemoryModel.VULKAN if self.vulkan_model else MemoryModel.GLSL450
        encode(words, "MemoryModel", Addressing.PHYSICAL_STORAGE_BUFFER64, model)
        encode(
            words,
            "EntryPoint",
            ExecutionModel.GL_COMPUTE,
            entry,
            *_string("main"),
            *self._interface,
        )
        for mode, operands in modes:
            encode(words, "ExecutionMode", entry, EXECUTION_MODES[mode], *operands)
        words += self._names + self._decorations + self._declarations + self.code
        return struct.pack(f"<{len(words)}I", *words)
