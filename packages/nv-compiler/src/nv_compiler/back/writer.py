"""Writes a kernel that is ready as a module."""

from __future__ import annotations

from nv_compiler.back.arguments import Arguments
from nv_compiler.back.functions import FunctionWriter, arguments_of
from nv_compiler.back.memory import element_count
from nv_compiler.back.module import Module
from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Function, Instr, Object
from nv_compiler.ir.operations import ACCESSES
from nv_compiler.ir.types import Matrix, Type
from nv_compiler.shader import MAX_LOCAL_BYTES, Shader

_ARITHMETIC = frozenset({"fadd", "fsub", "fmul", "fneg", "fcmp", "native"})
_COMBINING = frozenset({"subgroup", "atomic"})


def write(kernel: Kernel, declared: list[Type], features: Features, llvm_ir: str) -> Shader:
    functions: list[Function] = reachable(
        [kernel.function], lambda function: (i.attr for i in function if i.op == "call")
    )
    instrs = [instr for function in functions for instr in function]
    accesses = [instr for instr in instrs if instr.op in ACCESSES]
    shared_bytes = _check_size(accesses, "shared", features.max_shared_bytes)
    _check_size(accesses, "local", MAX_LOCAL_BYTES)
    if features.forces_fast_math:
        _refuse_floats(instrs, features)

    # Drivers make fences of the memory model's coherent accesses, and Metal ignores them.
    usable = features.memory_model and not (features.fences_wait or features.through_metal)
    coherent = usable and any(i.attr.coherent for i in accesses)
    module = Module(features, coherent or any(isinstance(i.type, Matrix) for i in accesses))
    arguments = Arguments(module, [p for f in functions for p in arguments_of(f)], declared)
    ids = {function: module.new_id() for function in functions}
    for function in functions:
        FunctionWriter(module, function, ids, arguments).write()
    uses_subgroups = "GroupNonUniform" in module.capabilities
    modes = [("LocalSize", kernel.local_size), *_modes(module, instrs, uses_subgroups)]
    return Shader(
        spirv=module.assemble(ids[kernel.function], modes),
        llvm_ir=llvm_ir,
        capabilities=frozenset(module.capabilities),
        fields=tuple(arguments.fields),
        size=arguments.size,
        local_size=kernel.local_size,
        groups_per_workgroup=kernel.groups_per_workgroup,
        merged=kernel.merged,
        written=kernel.written,
        read=kernel.read,
        alignment_matters=kernel.alignment_matters,
        faults=tuple(kernel.faults),
        constants=bytes(kernel.constants) + bytes(-len(kernel.constants) % 4),
        shared_bytes=shared_bytes,
        dynamic_shared=module.has_dynamic_shared,
        subgroup_size=features.subgroup_size if uses_subgroups else None,
        operations=kernel.operations,
        scratch_bytes=kernel.scratch_bytes,
        needs_size=kernel.needs_size,
        ledger=kernel.ledger,
        notes=tuple(dict.fromkeys(kernel.notes)),
    )


def _check_size(accesses: list[Instr], space: str, limit: int) -> int:
    sizes: dict[Object, tuple[int, Instr]] = {}
    for instr in accesses:
        array = instr.attr.object
        if array and array.space == space and array.size is not None:
            sizes.setdefault(array, (element_count(array) * array.element.bytes, instr))
    total = sum(size for size, _ in sizes.values())
    if total > limit:
        largest = max(sizes, key=lambda array: sizes[array][0])
        offer = "the device offers" if space == "shared" else "a thread may have"
        raise CompileError(
            f"the kernel needs {total:,} bytes of {space} memory; {offer} {limit:,}.",
            f"Use smaller {space} arrays.",
            largest.stack or sizes[largest][1].stack,
            needs="max_shared_bytes" if space == "shared" else None,
            symbol=largest.name or None,
        )
    return total


def _refuse_floats(instrs: list[Instr], features: Features) -> None:
    """Nothing in a module can bring back the tests for NaN that such a driver drops."""
    floats = (i for i in instrs if i.op in _ARITHMETIC or (i.op in _COMBINING and i.type.is_float))
    exact = [instr for instr in floats if "reassoc" not in instr.flags]
    if exact:
        raise CompileError(
            "this driver computes floats with fast math though it is asked not to, so sums would "
            "be reordered, and NaN and signed zeros lost.",
            "Update MoltenVK, or start Python with MVK_CONFIG_FAST_MATH_ENABLED=2."
            if features.through_metal
            else "Update the driver, turn off any setting of it that forces fast math, or choose "
            "another device.",
            next((instr.stack for instr in exact if instr.stack), ()),
        )


def _modes(
    module: Module, instrs: list[Instr], uses_subgroups: bool
) -> list[tuple[str, tuple[int, ...]]]:
    features = module.features
    modes: list[tuple[str, tuple[int, ...]]] = []
    if any(instr.type.is_float or isinstance(instr.type, Matrix) for instr in instrs):
        for mode, widths in (
            ("SignedZeroInfNanPreserve", features.preserve_specials),
            ("DenormPreserve", features.preserve_subnormals),
            ("RoundingModeRTE", features.round_to_even),
        ):
            # For every width, since some devices cannot set them apart.
            for width in sorted(widths):
                module.capabilities.add(mode)
                modes.append((mode, (width,)))
    if uses_subgroups and features.maximal_reconvergence:
        module.extensions.add("SPV_KHR_maximal_reconvergence")
        modes.append(("MaximallyReconvergesKHR", ()))
    return modes
