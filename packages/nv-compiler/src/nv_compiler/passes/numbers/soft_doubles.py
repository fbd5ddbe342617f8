"""Computes float64 with integers, on a device that lacks it.

This comes after the math library is brought in, which therefore works as it is.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Const, Function, Instr, Param, Value
from nv_compiler.ir.rewriting import clone_function, rewrite, types_in
from nv_compiler.ir.types import F64, I32, I64, Type
from nv_compiler.mathlib import conversions, encoding, software
from nv_compiler.mathlib.formula import Term
from nv_compiler.mathlib.routines import terms

#: By operation, or by the name of a ``native`` one.
_ROUTINES: dict[str, Callable[..., Term]] = {
    "fadd": software.add,
    "fsub": lambda x, y: software.add(x, software.negate(y)),
    "fmul": software.multiply,
    "fneg": software.negate,
    "fabs": lambda x: encoding.magnitude(x).view(F64),
    **{op: partial(software.whole, op=op) for op in ("floor", "ceil", "ftrunc", "rint")},
    "fpext": conversions.float_to_double,
    "fptrunc": lambda x: conversions.common_double_to_float(x.bottom, x.top),
    "div": software.divide,
    "sqrt": software.sqrt,
    "rsqrt": lambda x: software.divide(x.like(1.0), software.sqrt(x)),
    "fma": software.multiply_add,
    "ldexp": encoding.full_ldexp,
    "nmin": partial(software.extreme, predicate="olt"),
    "nmax": partial(software.extreme, predicate="ogt"),
}


def with_soft_doubles(features: Features) -> Features:
    """The device as the other passes see it: what software does with float64, it does exactly."""
    if features.float64:
        return features
    return replace(
        features,
        fused_multiply_add=features.fused_multiply_add | {64},
        exact_division=features.exact_division | {64},
        exact_sqrt=features.exact_sqrt | {64},
        rounds_doubles=True,
    )


def soften_doubles(function: Function, features: Features) -> None:
    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        op, types = instr.op, [instr.type, *(arg.type for arg in args)]
        # An integer of 128 bits is left for the pass that refuses to convert it.
        if F64 not in types or max(type.bits for type in types) > 64:
            return None
        if op == "fcmp":
            x, y = terms(b, args, features)
            return software.compare(x, y, instr.attr).value
        if op in ("sitofp", "uitofp"):
            signed = op == "sitofp"
            word = b.resize(args[0], I32 if args[0].type.bits <= 32 else I64, signed)
            return software.from_integer(*terms(b, [word], features), signed=signed).value
        if op in ("fptosi", "fptoui"):
            return b.resize(software.to_integer(*terms(b, args, features)).value, instr.type)
        routine = _ROUTINES.get(instr.attr if op == "native" else op)
        return routine(*terms(b, args, features)).value if routine else None

    if F64 in types_in(function) | {param.type for param in function.params}:
        rewrite(function, rule)
        _move_as_integers(function, features)


def _as_bits(type: Type) -> Type:
    return I64 if type is F64 else type


@lru_cache(maxsize=512)
def _softened(routine: Function, features: Features) -> Function:
    copy = clone_function(routine)
    soften_doubles(copy, features)
    return copy


def _move_as_integers(function: Function, features: Features) -> None:
    params = {param: Param(I64, param.source) for param in function.params if param.type is F64}

    def leaf(b: Builder, x: Value) -> Value:
        if isinstance(x, Const):
            return Const(I64, x.bits)
        assert isinstance(x, Param)
        return params.get(x) or Param(I64, x.source)

    def rule(b: Builder, instr: Instr, args: list[Value]) -> Value | None:
        if instr.op == "call":
            instr.attr = _softened(instr.attr, features)
        return args[0] if instr.op == "bitcast" and instr.type.bits == 64 else None

    rewrite(function, rule, _as_bits, leaf)
    function.params = [params.get(param, param) for param in function.params]
    function.result = _as_bits(function.result)
