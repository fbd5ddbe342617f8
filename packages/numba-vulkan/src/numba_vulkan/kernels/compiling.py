"""From a typed function and what its launch knows, to a SPIR-V module."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numba_vulkan.base import limits, progress
from numba_vulkan.base.collecting import few_collections
from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.base.parameters import flatten
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.specialization import Specialization

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.library import Library
    from numba_vulkan.frontend.translation.pipeline import VulkanCompileResult
    from numba_vulkan.launch.dispatcher import VulkanDispatcher
    from nv_compiler import Options


class SizeNeeded(Exception):
    """The kernel cannot be compiled with `Specialization.free_axes`."""


@few_collections()
def compile_kernel(
    dispatcher: VulkanDispatcher, spec: Specialization, result: VulkanCompileResult | None = None
) -> CompiledKernel:
    """Compile afresh. `VulkanDispatcher.kernel_for` does so only once for each `spec`."""
    import nv_compiler
    from numba_vulkan.frontend.target import diagnostics
    from numba_vulkan.frontend.translation.entry import ENTRY, build_entry
    from numba_vulkan.kernels.caching.shaders import cached_shader

    name = dispatcher.__name__
    result = result or dispatcher.compile_in_mode(spec.mode, spec.argtypes)
    diagnostics.check_returns_none(name, result)
    supervision = dispatcher.dialect.supervision
    prologue = supervision.prologue if supervision else None
    entry = build_entry(result, spec, flatten(spec.argtypes), prologue)
    if (size := entry.inlined_sizes[ENTRY]) > limits.MAX_INLINED:
        raise UnsupportedError(
            f"kernel '{name}' has {size:,} instructions with its calls inlined; "
            f"the limit is {limits.MAX_INLINED:,}.",
            "Turn repeated calls into a loop, or split it into several kernels.",
            [result.func_ir.loc],
        )

    libraries = entry.closure()
    options = _options(dispatcher, spec, entry)
    sources = [source for library in libraries for source in library.sources]
    symbols = frozenset().union(*(library.symbols for library in libraries))
    try:
        with progress.shown(name, "optimising"):
            shader = cached_shader(sources, ENTRY, spec.features, options)
    except nv_compiler.CompileError as error:
        if error.needs == "local_size":
            raise SizeNeeded from None
        remedy = dispatcher.dialect.remedy_for(error)
        raise diagnostics.from_compiler(name, error, remedy, result.func_ir.loc) from None
    raises = {key: raised for library in libraries for key, raised in library.raises.items()}
    return CompiledKernel.registered(
        dispatcher,
        specialization=spec,
        shader=shader,
        captured=entry.captured,
        symbols=symbols,
        raises={fault.key: raises[fault.key] for fault in shader.faults if fault.kind == "raise"},
        lines=tuple(line for library in libraries for line in library.lines),
        cautions=tuple(caution for library in libraries for caution in library.cautions),
    )


def _options(dispatcher: VulkanDispatcher, spec: Specialization, entry: Library) -> Options:
    """`spec` in the compiler's terms, where a parameter goes by its position."""
    from nv_compiler import Options

    parameters = flatten(spec.argtypes)
    # Any argument may be a view of a captured array, whose address is no parameter.
    aliased = range(len(spec.argtypes)) if entry.captured else set().union(*spec.aliases)
    return Options(
        local_size=spec.local_size,
        free_axes=spec.free_axes,
        narrow_floats=spec.mode.floats,
        soft_floats=dispatcher.soft_float64,
        cuda_sizes=dispatcher.dialect.cuda_sizes,
        dynamic_shared=spec.dynamic_shared,
        warps_in_step=dispatcher.dialect.warps_in_step,
        distinct=frozenset(
            i for i, p in enumerate(parameters) if p.part == "data" and p.path[0] not in aliased
        ),
        multiples=frozenset((parameters.index(p), n) for p, n in spec.multiples if p in parameters),
        extents=frozenset(i for i, p in enumerate(parameters) if p.part == "shape" and spec.small),
        split_grid=spec.split_grid,
        merge=spec.merge,
        sparse_grid=spec.sparse_grid,
        span=spec.span,
        frugal=spec.frugal,
        tables=tuple(table for library in entry.closure() for table in library.tables.items()),
        scratch=True,
    )
