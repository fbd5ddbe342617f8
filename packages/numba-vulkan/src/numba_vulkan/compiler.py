"""From a typed function and what its launch knows, to a SPIR-V module."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numba_vulkan import faults, limits, printing
from numba_vulkan.errors import UnsupportedError
from numba_vulkan.narrowing import Mode
from numba_vulkan.parameters import Parameter, flatten

if TYPE_CHECKING:
    from numba_vulkan.dispatcher import VulkanDispatcher
    from numba_vulkan.target.pipeline import VulkanCompileResult
    from nv_compiler import Features, Shader

__all__ = ["CompiledKernel", "Specialization", "compile_kernel"]


@dataclass(frozen=True, kw_only=True)
class Specialization:
    """All that a compiled kernel may assume about its launches."""

    argtypes: tuple[Any, ...]
    mode: Mode
    features: Features
    local_size: tuple[int, int, int]
    #: ``(index, earlier)`` for arguments that share memory. The others reach memory of their own.
    aliases: tuple[tuple[int, int], ...] = ()
    #: For the array at a `Parameter.path`, a power of 2 that divides each element's address. It
    #: spares a packed record whose fields happen to be aligned from being read byte by byte.
    alignments: tuple[tuple[tuple[int, ...], int], ...] = ()
    #: Each array's extents and size, and the threads along each axis, are below 2**31.
    small: bool = False
    # These three are those of `nv_compiler.Options`.
    split_grid: bool = False
    merge: int | None = 1
    sparse_grid: bool = False
    span: int = 16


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
    #: The names that the kernel and its callees declare without defining them.
    symbols: frozenset[str] = frozenset()
    #: What the host needs to make sense of the kernel's faults, by key, and of its printing.
    raises: Mapping[str, faults.Raise] = field(default_factory=dict)
    lines: tuple[printing.LineFormat, ...] = ()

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
    def uses_float64(self) -> bool:
        """Whether any float64 is left after optimisation, and before floats are narrowed."""
        return " double " in self.llvm_ir

    def __operation_count__(self) -> int:
        """What `nv_autotune.forks.cost_of` returns."""
        return self.shader.operations

    @classmethod
    def registered(cls, dispatcher: VulkanDispatcher, **parts: Any) -> CompiledKernel:
        """A kernel whose exceptions and printed lines this process can decode."""
        name, spec = dispatcher.__name__, parts["specialization"]
        for line in parts["lines"]:
            printing.register(line)
        base = faults.register(
            name, parts["shader"].faults, parts["raises"], dispatcher.kernel_error
        )
        return cls(name=name, parameters=flatten(spec.argtypes), fault_base=base, **parts)


def portable_features(mode: Mode) -> Features:
    """The device that is assumed where none is given: CUDA's limits, and the types `mode` keeps."""
    from nv_compiler import Features

    return Features(
        int64=not mode.ints,
        int64_atomics=not mode.ints,
        shared_int64_atomics=not mode.ints,
        float64=not mode.floats,
        subgroup_size=32,
        subgroup_operations=frozenset({"vote", "ballot", "shuffle", "arithmetic"}),
        max_shared_bytes=48 << 10,
        max_invocations=1024,
        max_local_size=(1024, 1024, 64),
    )


def compile_kernel(
    dispatcher: VulkanDispatcher, spec: Specialization, result: VulkanCompileResult | None = None
) -> CompiledKernel:
    """Compile afresh. `VulkanDispatcher.kernel_for` does so only once for each `spec`."""
    import nv_compiler
    from numba_vulkan.target import diagnostics
    from numba_vulkan.target.entry import ENTRY, build_entry

    name, parameters = dispatcher.__name__, flatten(spec.argtypes)
    result = result or dispatcher.compile_in_mode(spec.mode, spec.argtypes)
    diagnostics.check_returns_none(name, result)
    entry = build_entry(result, spec, parameters, dispatcher.kernel_prologue)
    if (size := entry.inlined_sizes[ENTRY]) > limits.MAX_INLINED:
        raise UnsupportedError(
            f"kernel '{name}' has {size:,} instructions with its calls inlined; "
            f"the limit is {limits.MAX_INLINED:,}.",
            "Turn repeated calls into a loop, or split it into several kernels.",
            [result.func_ir.loc],
        )

    libraries = entry.closure()
    # Any argument may be a view of a captured array, whose address is no parameter.
    aliased = range(len(spec.argtypes)) if entry.captured else set().union(*spec.aliases)
    options = nv_compiler.Options(
        local_size=spec.local_size,
        narrow_floats=spec.mode.floats,
        distinct=frozenset(
            i for i, p in enumerate(parameters) if p.part == "data" and p.path[0] not in aliased
        ),
        split_grid=spec.split_grid,
        merge=spec.merge,
        sparse_grid=spec.sparse_grid,
        span=spec.span,
    )
    sources = [source for library in libraries for source in library.sources]
    symbols = frozenset().union(*(library.symbols for library in libraries))
    try:
        shader = nv_compiler.compile_llvm(sources, ENTRY, spec.features, options)
    except nv_compiler.CompileError as error:
        raise diagnostics.from_compiler(dispatcher, error, result.func_ir.loc) from None
    raises = {key: raised for library in libraries for key, raised in library.raises.items()}
    return CompiledKernel.registered(
        dispatcher,
        specialization=spec,
        shader=shader,
        captured=entry.captured,
        symbols=symbols,
        raises={fault.key: raises[fault.key] for fault in shader.faults if fault.kind == "raise"},
        lines=tuple(line for library in libraries for line in library.lines),
    )
