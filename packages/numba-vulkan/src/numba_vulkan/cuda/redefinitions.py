"""Python's functions that mean something else under numba.cuda than under CPU Numba."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import types
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate
from numba.cpython.builtins import round_impl_binary

from numba_vulkan.cuda.arithmetic import call_llvm, call_math
from numba_vulkan.frontend.target.descriptor import cuda_target, lowering_registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


REALS = (types.float32, types.float64)


def _redefine(function: Any, signature_for: Callable[..., Any], lower: Callable[..., Any]) -> None:
    """Where ``signature_for(*argtypes)`` gives a signature, `lower` replaces Numba's code."""

    class Template(AbstractTemplate):
        key = function
        metadata = {"target": cuda_target.name}  # noqa: RUF012

        def generic(self, args: Any, kws: Any) -> Any:
            return None if kws else signature_for(*map(types.unliteral, args))

        def get_impl_key(self, signature: Any) -> Any:
            return Template

    lowering_registry.lower(Template, types.VarArg(types.Any))(lower)
    cuda_target.redefined[function] = Template


def _one_float(*args: Any) -> Any:
    return args[0](*args) if len(args) == 1 and isinstance(args[0], types.Float) else None


def _floats(*args: Any) -> Any:
    widest = types.float64 if types.float64 in args else types.float32
    return widest(*[widest] * len(args)) if len(args) > 1 and set(args) <= set(REALS) else None


def _single_and(*integers: Any) -> Callable[..., Any]:
    def signature_for(*args: Any) -> Any:
        fits = len(args) == 2 and args[0] == types.float32 and args[1] in integers
        return types.float32(*args) if fits else None

    return signature_for


def _whole(
    name: str,
    context: TargetContext,
    builder: KernelBuilder,
    signature: Signature,
    args: Sequence[ir.Value],
) -> Any:
    return call_llvm(builder, name, *args)


def _extreme(
    name: str,
    context: TargetContext,
    builder: KernelBuilder,
    signature: Signature,
    args: Sequence[ir.Value],
) -> Any:
    return functools.reduce(functools.partial(call_llvm, builder, name), args)


def _integer_power(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> Any:
    return call_math(builder, "powi", *args)


def _round_to_digits(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> Any:
    wide = types.float64(types.float64, signature.args[1])
    x = builder.fpext(args[0], ir.DoubleType())
    return builder.fptrunc(round_impl_binary(context, builder, wide, [x, args[1]]), ir.FloatType())


# These give a float, where Python gives an integer.
_redefine(math.floor, _one_float, functools.partial(_whole, "floor"))
_redefine(math.ceil, _one_float, functools.partial(_whole, "ceil"))
_redefine(math.trunc, _one_float, functools.partial(_whole, "trunc"))
# These pass over a NaN wherever it stands.
_redefine(max, _floats, functools.partial(_extreme, "maxnum"))
_redefine(min, _floats, functools.partial(_extreme, "minnum"))
# This stays in float32, and the next decides its ties in float64.
_redefine(math.pow, _single_and(types.int32), _integer_power)
_redefine(round, _single_and(*types.integer_domain), _round_to_digits)
