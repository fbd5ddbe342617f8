"""Computes float64 in 32 bits, or settles whether a device that lacks it may do so in software."""

from __future__ import annotations

from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import Const, Function, Instr, Param, Value, constant
from nv_compiler.ir.rewriting import rewrite, types_in
from nv_compiler.ir.types import F32, F64, I32, I64, VOID
from nv_compiler.shader import Note

_MOVES = frozenset({"load", "store", "select", "phi", "bitcast", "get", "set"})


def narrow_doubles(function: Function, features: Features) -> None:
    if F64 in types_in(function):
        narrowing = _Narrowing(features.float64)
        rewrite(function, narrowing.rule, lambda t: F32 if t is F64 else t, narrowing.leaf)


def admit_doubles(kernel: Kernel, in_software: bool) -> None:
    """On a device without float64, note the first computation with it, or refuse that."""
    for instr in kernel.function:
        if instr.op not in _MOVES and F64 in (instr.type, *(arg.type for arg in instr.args)):
            if not in_software:
                raise CompileError(
                    "the kernel computes in float64, which the device lacks.",
                    "Use float32, narrow the floats, or let software compute them.",
                    instr.stack,
                    needs="float64",
                )
            kernel.notes.append(Note("soft_floats", instr.stack))
            return


class _Narrowing:
    """Memory and arguments keep their 64 bits, which are converted on the way in and out."""

    def __init__(self, in_hardware: bool) -> None:
        self.stored = F64 if in_hardware else I64

    def narrow(self, b: Builder, x: Value) -> Value:
        if self.stored is F64:
            return b.emit("fptrunc", F32, b.bitcast(x, F64))
        halves = (b.emit(half, I32, x) for half in ("low", "high"))
        return b.emit("math", F32, *halves, attr="double_bits_to_float")

    def widen(self, b: Builder, x: Value) -> Value:
        if self.stored is F64:
            return b.emit("fpext", F64, x)
        halves = (
            b.emit("math", I32, x, attr=f"float_to_double_{half}") for half in ("low", "high")
        )
        return b.emit("join", I64, *halves)

    def leaf(self, b: Builder, value: Value) -> Value:
        if isinstance(value, Const):
            return constant(F32, value.real)
        assert isinstance(value, Param)
        return self.narrow(b, Param(self.stored, value.source))

    def rule(self, b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        op, gives = instr.op, instr.type is F64
        if not gives and not any(arg.type is F64 for arg in instr.args):
            return None
        if op in ("fpext", "fptrunc"):
            return args[0]
        if op == "bitcast":
            return self.narrow(b, args[0]) if gives else b.bitcast(self.widen(b, args[0]), I64)
        if op in ("load", "store", "atomic"):
            operands = [self.widen(b, x) for x in args[1:]]
            result = b.emit(op, self.stored if gives else VOID, args[0], *operands, attr=instr.attr)
            return self.narrow(b, result) if gives else result
        if op == "math" and instr.attr == "double_to_half":
            return b.emit(op, I32, *args, attr="float_to_half")
        return None
