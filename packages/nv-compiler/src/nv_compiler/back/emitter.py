"""The instructions of one function as they are being written."""

from __future__ import annotations

from nv_compiler.back.module import Module, encode
from nv_compiler.back.opcodes import GLSL, Storage


class Emitter:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.variables: list[int] = []
        self.words: list[int] = []

    def do(self, name: str, *operands: int) -> int:
        """An instruction without a result."""
        encode(self.words, name, *operands)
        return 0

    def value(self, name: str, type: int, *operands: int) -> int:
        result = self.module.new_id()
        encode(self.words, name, type, result, *operands)
        return result

    def extended(self, name: str, type: int, *operands: int) -> int:
        return self.value("ExtInst", type, self.module.glsl, GLSL[name], *operands)

    def variable(self, type: int) -> int:
        pointer, result = self.module.pointer(Storage.FUNCTION, type), self.module.new_id()
        encode(self.variables, "Variable", pointer, result, Storage.FUNCTION)
        return result

    def pinned(self, type: int, value: int) -> int:
        """The same value, which a translator to source text must compute in a statement here."""
        variable = self.variable(type)
        self.do("Store", variable, value)
        return self.value("Load", type, variable)

    def element(self, storage: Storage, type: int, base: int, index: int) -> int:
        return self.value("AccessChain", self.module.pointer(storage, type), base, index)

    def pointer_to(self, type: int, address: int) -> int:
        convert = "ConvertUToPtr" if self.module.features.int64 else "Bitcast"
        return self.value(
            convert, self.module.pointer(Storage.PHYSICAL_STORAGE_BUFFER, type), address
        )
