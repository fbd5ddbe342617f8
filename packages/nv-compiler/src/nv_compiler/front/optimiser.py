"""Links the input, inlines everything into the entry point and runs LLVM's optimiser."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import llvmlite.binding as llvm

from nv_compiler.errors import CompileError
from nv_compiler.front.machine import DATA_LAYOUT, TRIPLE
from nv_compiler.front.prelude import ENTRY, prelude
from nv_compiler.front.watching import with_watches
from nv_compiler.options import Options

_DEFAULTS = Options()
_UNSEEN = ("multiples", "split_grid", "merge", "span", "sparse_grid", "dynamic_shared", "tables")
_MOST_REMEMBERED_BYTES = 4 << 20


@cache
def _machine() -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    return llvm.Target.from_triple(TRIPLE).create_target_machine(cpu="sm_70", opt=2)


def optimise(
    sources: Sequence[str | bytes], entry: str, options: Options, checked: bool = False
) -> str:
    """The text of one module, in which `ENTRY` is the whole kernel."""
    # LLVM is told nothing of these, so kernels that differ only in them share its work.
    seen = replace(options, **{name: getattr(_DEFAULTS, name) for name in _UNSEEN})
    is_small = sum(map(len, sources)) <= _MOST_REMEMBERED_BYTES
    return (_remembered if is_small else _optimised)(tuple(sources), entry, seen, checked)


def _optimised(
    sources: tuple[str | bytes, ...], entry: str, options: Options, checked: bool
) -> str:
    context = llvm.create_context()
    program = _read("", context)
    for source in sources:
        _link(program, _read(source, context))
    kernel = next((f for f in program.functions if f.name == entry), None)
    if kernel is None or kernel.is_declaration:
        raise CompileError(f"the LLVM IR defines no function '{entry}'.", symbol=entry)

    # The linker keeps the declarations of its destination, and so the prelude's attributes.
    module = _read(prelude(program, kernel, options, checked), context)
    _link(module, program)
    for function in module.functions:
        if not function.is_declaration and function.name != ENTRY:
            function.linkage = "internal"
            function.add_function_attribute("alwaysinline")
            # Or a call that holds a barrier could be duplicated before it is inlined.
            function.add_function_attribute("convergent")
    if checked:
        module = _read(with_watches(_as_written(module)), context)
    _run_passes(module, unrolls=not (checked or options.frugal))
    return str(module)


_remembered = lru_cache(maxsize=32)(_optimised)


def _read(source: str | bytes, context: llvm.ContextRef) -> llvm.ModuleRef:
    try:
        if isinstance(source, bytes):
            module = llvm.parse_bitcode(source, context)
        else:
            module = llvm.parse_assembly(source, context)
        module.verify()
    except (RuntimeError, UnicodeError) as error:
        raise CompileError(f"the LLVM IR is not valid: {str(error).strip()}") from None
    module.triple, module.data_layout = TRIPLE, DATA_LAYOUT
    return module


def _link(destination: llvm.ModuleRef, source: llvm.ModuleRef) -> None:
    try:
        destination.link_in(source)
    except RuntimeError as error:
        raise CompileError(f"the LLVM modules cannot be linked: {error}") from None


def _as_written(module: llvm.ModuleRef) -> str:
    """One function, whose accesses are those of the source and no longer those to variables."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    for _ in range(3):  # One variable may hold the address of another, as an iterator does.
        passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(_machine(), llvm.create_pipeline_tuning_options()))
    return str(module)


def _run_passes(module: llvm.ModuleRef, unrolls: bool) -> None:
    # Level 3 unrolls larger loops in full. That costs compile time, and pays for the short loops
    # around barriers, as in scans and tree reductions, which are mostly index arithmetic.
    has_barriers = any(function.name == "nv.barrier" for function in module.functions)
    tuning = llvm.create_pipeline_tuning_options(speed_level=3 if has_barriers else 2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = unrolls

    # Inlining first spares the optimiser from working on each callee alone.
    inline = llvm.create_new_module_pass_manager()
    inline.add_always_inliner_pass()
    inline.add_global_dead_code_eliminate_pass()
    inline.run(module, llvm.create_pass_builder(_machine(), tuning))

    builder = llvm.create_pass_builder(_machine(), tuning)
    passes = builder.getModulePassManager()
    passes.add_lower_switch_pass()
    passes.add_loop_simplify_pass()
    passes.add_lcssa_pass()
    passes.run(module, builder)
