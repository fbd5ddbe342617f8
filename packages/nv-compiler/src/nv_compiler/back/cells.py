"""Variables that a driver must leave in memory.

SwiftShader first turns each variable into phis, one at every join that it lives across, and then
turns each phi back into a variable of its own. Its time grows with the square of their number. It
leaves an array alone if one index into it is unknown, and reaches the others at no cost.
Mali's compiler spills one value at a time, and starts again after each.
"""

from __future__ import annotations

from collections import defaultdict

from nv_compiler.back import threads
from nv_compiler.back.emitter import Emitter
from nv_compiler.back.module import Module, encode
from nv_compiler.back.opcodes import Storage
from nv_compiler.ir.types import I32

#: Mali's compiler keeps an array of up to 16 elements in registers, whatever its indices.
_FEWEST = 18


class Cells:
    """One function's variables, as the elements of an array for each type."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._pointers: dict[int, list[int]] = defaultdict(list)

    def take(self, type: int) -> int:
        self._pointers[type].append(self.module.new_id())
        return self._pointers[type][-1]

    def declared(self) -> list[int]:
        """The instructions that define every pointer that was taken."""
        module, e = self.module, Emitter(self.module)
        for type, pointers in self._pointers.items():
            whole = module.declare_type("TypeArray", type, module.word(max(len(pointers), _FEWEST)))
            array = module.variable(("cells", pointers[0]), Storage.PRIVATE, whole)
            # Mesa cuts off the elements that it knows to be never read, or never written.
            indices = _bits(e, _FEWEST - 2), _bits(e, _FEWEST - 1)
            source, target = (e.element(Storage.PRIVATE, type, array, index) for index in indices)
            e.do("Store", target, e.value("Load", type, source))
            kind = module.pointer(Storage.PRIVATE, type)
            for index, pointer in enumerate(pointers):
                encode(e.words, "AccessChain", kind, pointer, array, module.word(index))
        return e.words


def _bits(e: Emitter, mask: int) -> int:
    """Some bits of `mask`, and no compiler can tell which."""
    return e.value("BitwiseAnd", e.module.type(I32), threads.group_count(e), e.module.word(mask))
