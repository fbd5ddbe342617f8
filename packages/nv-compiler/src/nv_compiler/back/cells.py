"""Variables that a driver must leave in memory.

SwiftShader first turns each variable into phis, one at every join that it lives across, and then
turns each phi back into a variable of its own. Its time grows with the square of their number. It
leaves an array alone if one index into it is unknown, and reaches the others at no cost.
Mali's compiler spills one value at a time, and starts again after each. Apple's can crash on
the phis of a loop that runs out of registers.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from nv_compiler.back import threads
from nv_compiler.back.emitter import Emitter
from nv_compiler.back.opcodes import Storage
from nv_compiler.ir.types import I32

#: Mesa keeps an array of up to 256 bytes in registers, whatever its indices. An element counts as
#: 16 bytes on Mali, and as 4 on Apple.
_FEWEST, _FEWEST_ON_APPLE = 18, 66


class Cells:
    """One function's variables, as the elements of an array for each type."""

    def __init__(self, e: Emitter, types: Iterable[int]) -> None:
        """`types` has that of each variable. This writes the start of the function."""
        self._e, module = e, e.module
        self._arrays: dict[int, int] = {}
        self._places: dict[int, dict[Hashable, int]] = defaultdict(dict)
        fewest = _FEWEST_ON_APPLE if module.features.breaks_spills else _FEWEST
        for type, count in sorted(Counter(types).items()):
            whole = module.declare_type("TypeArray", type, module.word(max(count, fewest)))
            array = self._arrays[type] = module.variable((self, type), Storage.PRIVATE, whole)
            # Mesa cuts off the elements that it knows to be never read, or never written.
            indices = _bits(e, fewest - 2), _bits(e, fewest - 1)
            source, target = (e.element(Storage.PRIVATE, type, array, index) for index in indices)
            e.do("Store", target, e.value("Load", type, source))

    def pointer(self, holder: Hashable, type: int) -> int:
        """A new one for each access, since Mesa can crash on one that other blocks use."""
        places = self._places[type]
        index = self._e.module.word(places.setdefault(holder, len(places)))
        return self._e.element(Storage.PRIVATE, type, self._arrays[type], index)


def _bits(e: Emitter, mask: int) -> int:
    """Some bits of `mask`, and no compiler can tell which."""
    return e.value("BitwiseAnd", e.module.type(I32), threads.group_count(e), e.module.word(mask))
