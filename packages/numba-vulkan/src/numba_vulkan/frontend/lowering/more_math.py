"""Functions of `math` that Numba leaves out on the CPU."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import ConcreteTemplate, Signature

from numba_vulkan.frontend.target.descriptor import (
    lowering_registry,
    typing_registry,
    vulkan_target,
)

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder


def declare_cases(function: Any, *signatures: Signature) -> None:
    """Type `function` in kernels by these signatures, whatever Numba has for it."""

    class Template(ConcreteTemplate):
        key = function
        metadata = {"target": vulkan_target.name}  # noqa: RUF012
        cases = signatures

    typing_registry.register_global(function, types.Function(Template))


def _declare(function: Any, arity: int, emit: Any, results: int = 1) -> None:
    def case(real: types.Float) -> Signature:
        return (real if results == 1 else types.UniTuple(real, results))(*[real] * arity)

    declare_cases(function, case(types.float64), case(types.float32))
    for real in (types.float32, types.float64):
        register = lowering_registry.lower(function, *[real] * arity)
        register(lambda context, builder, signature, args: emit(builder, *args))


def _modf(builder: KernelBuilder, x: ir.Value) -> ir.Value:
    whole = builder.math("trunc", x)
    # Infinity is whole, though its difference from itself is NaN.
    rest = builder.select(builder.fcmp_ordered("==", x, whole), x.type(0), builder.fsub(x, whole))
    return cgutils.pack_array(builder, [builder.math("copysign", rest, x), whole])


def _log(builder: KernelBuilder, x: ir.Value, base: ir.Value) -> ir.Value:
    return builder.fdiv(builder.math("log", x), builder.math("log", base))


_declare(math.cbrt, 1, lambda builder, x: builder.math("cbrt", x))
_declare(math.fmod, 2, lambda builder, x, y: builder.math("fmod", x, y))
_declare(math.remainder, 2, lambda builder, x, y: builder.math("remainder", x, y))
_declare(math.log, 2, _log)
_declare(math.modf, 1, _modf, results=2)
