"""The two targets in Numba's registries. Their contexts are built when first asked for."""

from __future__ import annotations

from typing import Any

from numba.core import imputils
from numba.core.base import BaseContext
from numba.core.descriptors import TargetDescriptor
from numba.core.target_extension import CUDA, GPU, target_registry
from numba.core.typing import templates

from numba_vulkan.base.handing import Handed

#: Declarations and lowerings that only Vulkan kernels see. They may be added at any time, and a
#: lowering replaces Numba's own for the same signature.
typing_registry = templates.Registry()
lowering_registry = imputils.Registry("vulkan")
_context: Handed[BaseContext] = Handed("target context")


class Vulkan(GPU):
    """The target of ``numba_vulkan.jit``."""


class VulkanCUDA(Vulkan, CUDA):
    """The target of the drop-in: overloads for "vulkan" come first, then those for "cuda"."""


class VulkanDescriptor(TargetDescriptor):
    """A target's name, and the contexts that both targets share."""

    def __init__(self, name: str, target: type[Vulkan]) -> None:
        super().__init__(name)
        self.name, self.target = name, target
        #: For a function, the template that is tried first in the user's code, and only there.
        self.redefined: dict[Any, Any] = {}
        target_registry[name] = target

    @property
    def typing_context(self) -> Any:
        return self.target_context.typing_context

    @property
    def target_context(self) -> BaseContext:
        return _context.value


vulkan_target = VulkanDescriptor("vulkan", Vulkan)
cuda_target = VulkanDescriptor("vulkan_cuda", VulkanCUDA)
