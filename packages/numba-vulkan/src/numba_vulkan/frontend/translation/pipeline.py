"""One Python function through Numba's passes, to a `Library` of LLVM IR."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import CodeType
from typing import Any

from numba.core import (
    compiler,
    errors,
    funcdesc,
    itanium_mangler,
    postproc,
    typed_passes,
    typing,
    untyped_passes,
)
from numba.core.annotations.type_annotations import TypeAnnotation
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import CompilerPass, LoweringPass, PassManager, register_pass
from numba.core.target_extension import target_override, target_registry

from numba_vulkan.base.collecting import few_collections
from numba_vulkan.frontend.forks.elaboration import ResolveForks
from numba_vulkan.frontend.target.checks import CheckRaises, CheckSyntax, CheckTypes, check_size
from numba_vulkan.frontend.target.constants import FoldConstants
from numba_vulkan.frontend.target.convergence import JoinContinues
from numba_vulkan.frontend.target.library import Library
from numba_vulkan.frontend.target.lower import KernelLower
from numba_vulkan.frontend.target.options import FunctionFlags, FunctionOptions
from numba_vulkan.frontend.target.repeats import CheckRepeats, NotNumbers, ShareRepeats
from numba_vulkan.frontend.translation.context import TargetContext, shared_context
from numba_vulkan.frontend.translation.lean_passes import LEAN

_entry_points = itertools.count(1)
_namesakes: Counter[str] = Counter()


def _symbol(name: str, argtypes: Sequence[Any], **_: object) -> str:
    """A name of its own for a function. Numba's would differ from process to process."""
    _namesakes[name] += 1
    return itanium_mangler.mangle(name, (), uid=_namesakes[name])


@dataclass(eq=False, kw_only=True)
class VulkanCompileResult:
    """A function typed and lowered for one tuple of argument types."""

    signature: Any
    fndesc: Any
    library: Library
    #: The number by which callers find the function. Nothing on the host can call it.
    entry_point: int
    target_context: Any
    func_ir: Any
    objectmode: bool = False

    @cached_property
    def type_annotation(self) -> TypeAnnotation:
        return TypeAnnotation(
            func_ir=self.func_ir,
            typemap=self.fndesc.typemap,
            calltypes=self.fndesc.calltypes,
            lifted=(),
            lifted_from=None,
            args=self.signature.args,
            return_type=self.signature.return_type,
        )


@register_pass(mutates_CFG=True, analysis_only=False)
class LowerToLibrary(LoweringPass):
    _name = "vulkan_lower_to_library"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        context, function = state.targetctx, state.func_ir
        if function.is_generator:  # Only a generator needs to know where its variables die.
            postproc.PostProcessor(function).run(emit_dels=True)
        library = Library(state.func_id.func_qualname)
        fndesc = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            function,
            state.typemap,
            state.return_type,
            state.calltypes,
            mangler=_symbol,
            inline=False,
            noalias=False,
            abi_tags=(),
        )
        with context.push_code_library(library):
            KernelLower(context, library, fndesc, function, metadata=state.metadata).lower()
        state.cr = VulkanCompileResult(
            signature=typing.signature(state.return_type, *state.args),
            fndesc=fndesc,
            library=library,
            entry_point=next(_entry_points),
            target_context=context,
            func_ir=function,
        )
        context.insert_user_function(state.cr.entry_point, fndesc, [library])
        weakref.finalize(state.cr, context._defns.pop, state.cr.entry_point).atexit = False
        return True


#: Numba's nopython pipeline, less what serves allocation, object mode and parallel loops.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    JoinContinues,
    CheckSyntax,
    ShareRepeats,
    untyped_passes.IRProcessing,
    untyped_passes.InlineClosureLikes,
    ResolveForks,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    FoldConstants,
    CheckRaises,
    untyped_passes.GenericRewrites,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.ReconstructSSA,
    untyped_passes.DeadBranchPrune,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonTypeInference,
    CheckTypes,
    CheckRepeats,
    typed_passes.PreLowerStripPhis,
    typed_passes.InlineOverloads,
    LowerToLibrary,
)


class _PassManager(PassManager):
    """Numba's times each pass and describes it to listeners: a sixth of a short function's time."""

    def _runPass(self, index: int, step: CompilerPass, state: Any) -> None:
        if self._print_before or self._print_after or self._print_wrap:
            super()._runPass(index, step, state)
            return
        step.analysis = self._analysis
        with errors.new_error_context("Pass {name}", name=step.name()):
            step.run_pass(state)


class Pipeline(compiler.CompilerBase):
    #: Only `compile_function` can try again, which sharing may call for.
    shares_repeats = False

    def define_pipelines(self) -> list[PassManager]:
        manager = _PassManager("vulkan")
        nests = any(isinstance(item, CodeType) for item in self.state.func_id.code.co_consts)
        # A nested function may assign to a variable of this one, which no statement here shows.
        wanted = {
            untyped_passes.InlineClosureLikes: nests,
            ShareRepeats: self.shares_repeats and not nests,
        }
        lean = {} if self.state.func_id.is_generator else LEAN
        for step in _PASSES:
            if wanted.get(step, True):
                manager.add_pass(lean.get(step, step), step.name())
        manager.finalize()
        return [manager]


def context_for(options: FunctionOptions) -> TargetContext:
    return shared_context().subtarget(
        options=options, target_name=options.target, target=target_registry[options.target]
    )


@global_compiler_lock
def compile_function(
    function: Callable[..., Any],
    args: Sequence[Any],
    return_type: Any,
    options: FunctionOptions,
    locals: dict[str, Any] | None = None,
) -> VulkanCompileResult:
    """Type and lower `function`. With `return_type` None, it is inferred."""
    check_size(function, args)
    context = context_for(options)

    def compiled(shares_repeats: bool) -> VulkanCompileResult:
        pipeline = Pipeline(
            context.typing_context,
            context,
            None,
            tuple(args),
            return_type,
            FunctionFlags.of(options),
            locals or {},
        )
        pipeline.shares_repeats = shares_repeats
        return pipeline.compile_extra(function)

    with target_override(options.target), few_collections():
        with contextlib.suppress(NotNumbers):
            return compiled(shares_repeats=True)
        return compiled(shares_repeats=False)
