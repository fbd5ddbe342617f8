"""From a typed function and what its launch knows, to a SPIR-V module."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numba_vulkan.narrowing import Mode
from numba_vulkan.parameters import Parameter

if TYPE_CHECKING:
    from nv_compiler import Features, Shader


@dataclass(frozen=True, kw_only=True)
class Specialization:
    """All that a compiled kernel may assume about its launches."""

    argtypes: tuple[Any, ...]
    mode: Mode
    features: Features
    local_size: tuple[int, int, int]
    #: ``(index, earlier)`` for arguments that share memory. The others reach memory of their own.
    aliases: tuple[tuple[int, int], ...] = ()
    #: Each array's extents and size, and the threads along each axis, are below 2**31.
    small: bool = False
    # These three are those of `nv_compiler.Options`.
    split_grid: bool = False
    merge: int | None = 1
    sparse_grid: bool = False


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
    captured: Mapping[str, Any] = field(default_factory=dict)
    #: Where the driver's pipeline cache for this kernel is kept, under ``cache=True``.
    pipeline_cache: Path | None = None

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
