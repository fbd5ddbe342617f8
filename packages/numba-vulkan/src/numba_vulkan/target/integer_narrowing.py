"""Keeps the 64-bit integers of a narrowed function within 32 bits.

Types do not change. A result that may have outgrown 32 bits is cut back, and LLVM then shrinks the
arithmetic that led to it. A value that comes from outside is checked. This cannot wait for a later
stage: LLVM's integers have no sign, and its optimiser invents 64-bit arithmetic of its own.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Integral
from typing import Any

from llvmlite import ir as llvm
from numba.core import ir, types

from numba_vulkan.errors import UnsupportedError

I32 = llvm.IntType(32)
WAY_OUT = "Use narrow=False."

#: These cannot outgrow their operands, so ``(h * k) & 0xFFFFFFFF`` keeps its unsigned value.
_CONTAINED = {
    *(operator.and_, operator.or_, operator.xor, operator.rshift, operator.mod),
    *(operator.iand, operator.ior, operator.ixor, operator.irshift, operator.imod),
    *(min, max),
}
_SIZES = {"shape", "size", "ndim", "itemsize"}
_OUTSIDE = (types.Array, types.Record, types.IteratorType, types.NPDatetime, types.NPTimedelta)

Step = Callable[[Any, types.Integer, llvm.Value], llvm.Value]


def narrow(lower: Any, source: Any, ty: types.Type, value: llvm.Value) -> llvm.Value:
    """What a variable of type `ty` holds once `source` has given `value`."""
    if not _is_wide(ty):
        return value
    if isinstance(source, ir.Const | ir.Global | ir.FreeVar):
        _check_literal(source.value)
    elif isinstance(source, ir.Arg):
        _check_literal(getattr(lower.fndesc.argtypes[source.index], "value", None))
    elif isinstance(source, ir.Expr) and (step := _step_after(lower, source)):
        return _each(lower, step, ty, value)
    return value


def _is_wide(ty: types.Type) -> bool:
    if isinstance(ty, types.BaseTuple):
        return any(map(_is_wide, ty))
    return isinstance(ty, types.Integer) and ty.bitwidth == 64


def _check_literal(value: object) -> None:
    if isinstance(value, tuple):
        for item in value:
            _check_literal(item)
    elif isinstance(value, Integral) and not -(2**31) <= int(value) < 2**32:
        raise UnsupportedError(
            f"the constant {int(value):,} does not fit the 32-bit integers of a narrowed kernel.",
            WAY_OUT,
        )


def _step_after(lower: Any, expr: ir.Expr) -> Step | None:
    arithmetic = _overflow_checked if lower.context.enable_boundscheck else _wrapped
    if expr.op in ("binop", "inplace_binop", "unary"):
        return None if expr.fn in _CONTAINED else arithmetic
    if expr.op == "call":
        callee = lower.typeof(expr.func.name)
        function = getattr(callee, "typing_key", None)
        if isinstance(callee, types.Dispatcher) or function is len:
            return None  # A callee has narrowed its own result, and the launch has checked sizes.
        if _reads(lower.fndesc.calltypes[expr]):
            return _loaded
        return None if function in _CONTAINED else arithmetic
    if expr.op in ("getitem", "static_getitem", "getattr", "exhaust_iter", "pair_first"):
        owner = lower.typeof(expr.value.name)
        if expr.op == "pair_first":
            step = lower.func_ir.get_definition(expr.value)
            owner = lower.typeof(step.value.name)
        if expr.op == "getattr" and isinstance(owner, types.Array) and expr.attr in _SIZES:
            return None
        return None if _holds_narrowed(owner) else _loaded
    return None


def _reads(signature: Any) -> bool:
    """Whether a call's result may come from memory, a datetime or the bits of a float."""
    sources = (signature.recvr, *signature.args)
    return isinstance(signature.recvr, types.Float) or any(isinstance(t, _OUTSIDE) for t in sources)


def _holds_narrowed(owner: types.Type) -> bool:
    if isinstance(owner, types.EnumerateType):
        return _holds_narrowed(owner.source_type) or not _is_wide(owner.source_type.yield_type)
    return isinstance(owner, types.BaseTuple | types.UniTupleIter | types.RangeIteratorType)


def _each(lower: Any, step: Step, ty: types.Type, value: llvm.Value) -> llvm.Value:
    if not isinstance(ty, types.BaseTuple):
        return step(lower, ty, value)
    for i, item in enumerate(ty):
        if _is_wide(item):
            narrowed = _each(lower, step, item, lower.builder.extract_value(value, i))
            value = lower.builder.insert_value(value, narrowed, i)
    return value


def wrap(builder: Any, ty: types.Integer, value: llvm.Value) -> llvm.Value:
    extend = builder.sext if ty.signed else builder.zext
    return extend(builder.trunc(value, I32), value.type)


def _wrapped(lower: Any, ty: types.Integer, value: llvm.Value) -> llvm.Value:
    return wrap(lower.builder, ty, value)


def _checked(message: str) -> Step:
    def step(lower: Any, ty: types.Integer, value: llvm.Value) -> llvm.Value:
        narrowed = wrap(lower.builder, ty, value)
        fits = lower.builder.icmp_signed("==", narrowed, value)
        lower.call_conv.require(lower.builder, fits, OverflowError, f"{message} {WAY_OUT}")
        return narrowed

    return step


_loaded = _checked("a value that was loaded does not fit the 32-bit integers of a narrowed kernel.")
_overflow_checked = _checked("a result overflows the 32-bit integers of a narrowed kernel.")
