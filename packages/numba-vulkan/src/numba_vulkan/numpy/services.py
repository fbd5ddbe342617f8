"""What the array type needs of the modules that are built on it."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Protocol

from numba_vulkan.base.handing import Handed

if TYPE_CHECKING:
    from numba_vulkan.numpy.array import ndarray


class Indexing(Protocol):
    """For keys that hold arrays, lists or booleans."""

    def getitem(self, a: ndarray, key: tuple[object, ...]) -> ndarray: ...

    def setitem(self, a: ndarray, key: tuple[object, ...], value: object) -> None: ...


#: `numba_vulkan.numpy` itself.
namespace: Handed[ModuleType] = Handed("array namespace")
indexing: Handed[Indexing] = Handed("advanced indexing")
#: The module with ``accumulate``, ``reduceat`` and ``at``.
ufunc_methods: Handed[ModuleType] = Handed("ufunc methods")
