"""A kernel as SPIR-V, with all that the host needs to launch it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from numba_vulkan.base import faults, printing
from numba_vulkan.base.errors import Caution
from numba_vulkan.base.parameters import Parameter, flatten
from numba_vulkan.kernels.specialization import Specialization

if TYPE_CHECKING:
    from numba_vulkan.arrays import DeviceArray
    from numba_vulkan.launch.dispatcher import VulkanDispatcher
    from nv_compiler import Shader

#: So that a line is warned of once, however many kernels it is compiled into.
_warned: dict[Any, Any] = {}


@dataclass(frozen=True, kw_only=True, eq=False)
class CompiledKernel:
    """A kernel as SPIR-V, and the layout of its arguments.

    A field of `shader` whose source is the number ``i`` takes ``parameters[i]``.
    """

    name: str
    specialization: Specialization
    shader: Shader
    parameters: tuple[Parameter, ...]
    #: The process-wide code of ``shader.faults[0]``.
    fault_base: int
    #: The device arrays that the code names, by the source of the field that takes their address.
    captured: Mapping[str, DeviceArray] = field(default_factory=dict)
    #: The names that the kernel and its callees declare without defining them.
    symbols: frozenset[str] = frozenset()
    #: What the host needs to make sense of the kernel's faults, by key, and of its printing.
    raises: Mapping[str, faults.Raise] = field(default_factory=dict)
    lines: tuple[printing.LineFormat, ...] = ()
    cautions: tuple[Caution, ...] = ()
    #: It copies or selects elements for the user, who need not have written all that it loads.
    only_moves: bool = False

    @property
    def spirv(self) -> bytes:
        return self.shader.spirv

    @property
    def llvm_ir(self) -> str:
        return self.shader.llvm_ir

    @property
    def capabilities(self) -> frozenset[str]:
        return self.shader.capabilities

    @property
    def local_size(self) -> tuple[int, int, int]:
        return self.specialization.local_size

    @property
    def written(self) -> frozenset[tuple[int, ...]]:
        """The paths of the arrays that the kernel may write."""
        return frozenset(self.parameters[i].path for i in self.shader.written)

    @property
    def uses_float64(self) -> bool:
        """Whether any float64 is left after optimisation, and before floats are narrowed."""
        return " double " in self.llvm_ir

    def __operation_count__(self) -> int:
        """What `nv_autotune.forks.cost_of` returns."""
        return self.shader.operations

    @classmethod
    def registered(
        cls, dispatcher: VulkanDispatcher, name: str = "", **parts: Any
    ) -> CompiledKernel:
        """A kernel whose exceptions and printed lines this process can decode."""
        name, spec = name or dispatcher.__name__, parts["specialization"]
        for text, file, number in parts["cautions"]:
            warnings.warn_explicit(text, RuntimeWarning, file, number, registry=_warned)
        for line in parts["lines"]:
            printing.register(line)
        base = faults.register(
            name, parts["shader"].faults, parts["raises"], dispatcher.fault_filter
        )
        return cls(name=name, parameters=flatten(spec.argtypes), fault_base=base, **parts)
