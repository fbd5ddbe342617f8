"""Writes ids, barriers, fences and subgroup operations."""

from __future__ import annotations

from nv_compiler.back.arithmetic import Writer
from nv_compiler.back.emitter import Emitter
from nv_compiler.back.opcodes import GroupOperation, MatrixOperands, Scope, Semantics
from nv_compiler.errors import CompileError
from nv_compiler.ir.nodes import Instr
from nv_compiler.ir.operations import ORDERS_GLOBAL
from nv_compiler.ir.types import I32

_VECTORS = ("NumWorkgroups", "WorkgroupId", "LocalInvocationId")
_SCANS = {
    "reduce": GroupOperation.REDUCE,
    "inclusive": GroupOperation.INCLUSIVE_SCAN,
    "exclusive": GroupOperation.EXCLUSIVE_SCAN,
}
_COMBINE = {
    "add": "IAdd", "mul": "IMul", "fadd": "FAdd", "fmul": "FMul", "fmin": "FMin", "fmax": "FMax",
    "smin": "SMin", "smax": "SMax", "umin": "UMin", "umax": "UMax",
    "and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor",
}  # fmt: skip
_ALL_SIGNED = (
    MatrixOperands.MATRIX_A_SIGNED_COMPONENTS
    | MatrixOperands.MATRIX_B_SIGNED_COMPONENTS
    | MatrixOperands.MATRIX_C_SIGNED_COMPONENTS
    | MatrixOperands.MATRIX_RESULT_SIGNED_COMPONENTS
)
_CAPABILITY = {"any": "Vote", "all": "Vote", "ballot": "Ballot", "shuffle": "Shuffle"}


def _builtin(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    module, (name, axis) = e.module, instr.attr
    if name == "DynamicSharedSize":
        return module.dynamic_shared_size()
    if name.startswith("Subgroup"):
        module.capabilities.add("GroupNonUniform")
    if name not in _VECTORS:
        return e.value("Load", type, module.builtin(name, type))
    vector = e.value("Load", module.words(3), module.builtin(name, module.words(3)))
    return e.value("CompositeExtract", type, vector, axis)


def group_count(e: Emitter) -> int:
    """The workgroups along x, which serves as a number that no driver knows when it compiles."""
    return _builtin(e, Instr("builtin", I32, [], ("NumWorkgroups", 0)), e.module.type(I32), [])


def _semantics(e: Emitter, orders_global: bool) -> int:
    semantics = Semantics.ACQUIRE_RELEASE | Semantics.WORKGROUP_MEMORY
    return e.module.word(semantics | Semantics.UNIFORM_MEMORY if orders_global else semantics)


def _barrier(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    if instr.op != "barrier" and e.module.features.fences_wait:
        return 0  # Such a driver runs a subgroup's lanes in step.
    scope = e.module.word(Scope.WORKGROUP if instr.op == "barrier" else Scope.SUBGROUP)
    return e.do("ControlBarrier", scope, scope, _semantics(e, ORDERS_GLOBAL in instr.flags))


def _fence(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    if e.module.features.lacks_fences:
        raise CompileError(
            "this driver has no memory fences, which came with MoltenVK 1.4 on macOS 15. A grid's "
            "sync needs them too.",
            "Update both, or order the threads with a barrier or a second kernel.",
            instr.stack,
        )
    if e.module.features.fences_wait:
        return 0  # It would order nothing there; the accesses around it are volatile.
    return e.do("MemoryBarrier", e.module.word(Scope[instr.attr.upper()]), _semantics(e, True))


def _subgroup(e: Emitter, instr: Instr, type: int, args: list[int]) -> int:
    module, kind = e.module, instr.attr[0]
    if kind == "multiply_add":
        signs = [_ALL_SIGNED] if repr(instr.type).endswith("i32") else []
        return e.value("CooperativeMatrixMulAddKHR", type, *args, *signs)
    group = "Arithmetic" if kind in _SCANS else _CAPABILITY.get(kind, "")
    module.capabilities |= {"GroupNonUniform", "GroupNonUniform" + group}
    scope = module.word(Scope.SUBGROUP)
    if kind == "barrier":
        return _barrier(e, instr, type, args)
    if kind in _SCANS:
        return e.value(
            "GroupNonUniform" + _COMBINE[instr.attr[1]], type, scope, _SCANS[kind], *args
        )
    if kind == "ballot":
        bits = e.value("GroupNonUniformBallot", module.words(4), scope, args[0])
        return e.value("VectorExtractDynamic", type, bits, args[1])
    return e.value("GroupNonUniform" + kind.title(), type, scope, *args)


WRITERS: dict[str, Writer] = {
    "builtin": _builtin,
    "barrier": _barrier,
    "fence": _fence,
    "subgroup": _subgroup,
}
