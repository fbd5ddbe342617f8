"""Arithmetic in float16 and bfloat16. Each step rounds, where Numba alone would keep float32."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate
from numba.np import ufunc_db

from numba_vulkan.base.bfloat import ABSORBED, bfloat16
from numba_vulkan.frontend.target.descriptor import (
    lowering_registry,
    typing_registry,
    vulkan_target,
)

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


I16 = ir.IntType(16)
_HALF, _SINGLE = types.float16, types.float32

_UNARY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 log10"
_UNARY += " log1p sqrt fabs erf erfc gamma lgamma cbrt degrees radians"
_ARITHMETIC = "add sub mul truediv floordiv mod pow"

_FUNCTIONS: dict[Any, int] = {
    **{getattr(math, name): 1 for name in _UNARY.split()},
    **dict.fromkeys((abs, operator.neg, operator.pos), 1),
    **{getattr(operator, i + name): 2 for name in _ARITHMETIC.split() for i in ("", "i")},
    **dict.fromkeys((math.atan2, math.hypot, math.copysign, math.pow, math.fmod), 2),
    **{f: f.nin for f in ufunc_db.get_ufuncs() if "e" * f.nin + "->e" in f.types},
}
_PREDICATES = {f: f.nin for f in ufunc_db.get_ufuncs() if "e" * f.nin + "->?" in f.types}

_SIGN = 0x8000
_INFINITY = {_HALF: 0x7C00, bfloat16: 0x7F80}


def _next_after(
    context: TargetContext, builder: KernelBuilder, short: types.Type, *operands: ir.Value
) -> ir.Value:
    x, y = (builder.bitcast(operand, I16) for operand in operands)
    sizes = [builder.and_(bits, I16(_SIGN - 1)) for bits in (x, y)]
    here, there = (
        builder.select(builder.icmp_signed("<", bits, I16(0)), builder.neg(size), size)
        for bits, size in zip((x, y), sizes, strict=True)
    )
    inward = builder.xor(builder.icmp_signed("<", here, there), builder.icmp_signed(">", x, I16(0)))
    result = builder.add(x, builder.select(inward, I16(-1), I16(1)))
    least = builder.or_(builder.and_(y, I16(_SIGN)), I16(1))
    result = builder.select(builder.icmp_signed("==", here, I16(0)), least, result)
    result = builder.select(builder.icmp_signed("==", here, there), y, result)
    for bits, size in zip((x, y), sizes, strict=True):
        result = builder.select(builder.icmp_signed(">", size, I16(_INFINITY[short])), bits, result)
    return builder.bitcast(result, operands[0].type)


def _spacing(
    context: TargetContext, builder: KernelBuilder, short: types.Type, x: ir.Value
) -> ir.Value:
    bits, infinity = builder.bitcast(x, I16), I16(_INFINITY[short])
    # NumPy steps upward, and ml_dtypes away from zero.
    sign = I16(0) if short == _HALF else builder.and_(bits, I16(_SIGN))
    toward = builder.bitcast(builder.or_(infinity, sign), x.type)
    ends = _next_after(context, builder, short, x, toward), x
    gap = builder.fsub(*(context.cast(builder, end, short, _SINGLE) for end in ends))
    is_infinite = builder.icmp_signed("==", builder.and_(bits, I16(_SIGN - 1)), infinity)
    gap = builder.select(is_infinite, gap.type(math.nan), gap)
    return context.cast(builder, gap, _SINGLE, short)


#: These depend on the type's own last digit, so float32 cannot compute them.
_ON_BITS: dict[np.ufunc, Callable[..., ir.Value]] = {
    np.nextafter: _next_after,
    np.spacing: _spacing,
}


def _declare(function: Any, arity: int) -> None:
    class Template(AbstractTemplate):
        key = function
        metadata = {"target": vulkan_target.name}  # noqa: RUF012

        def generic(self, args: Any, kws: Any) -> Any:
            short = next((ty for ty in (bfloat16, _HALF) if ty in args), None)
            if len(args) != arity or kws or short is None:
                return None
            if function in _FUNCTIONS and {short, *ABSORBED}.issuperset(args):
                return short(*[short] * arity)
            # Numba would type a ufunc for float16, and then not lower it.
            numbers = all(isinstance(arg, types.Number | types.Boolean) for arg in args)
            if not (numbers and isinstance(function, np.ufunc)):
                return None
            widened = tuple(_SINGLE if arg in (bfloat16, _HALF) else arg for arg in args)
            return self.context.resolve_function_type(function, widened, {})

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        short = signature.return_type
        if function in _ON_BITS:
            return _ON_BITS[function](context, builder, short, *args)
        # float32 has over twice the digits, so rounding twice gives the same as rounding once.
        single = context.get_function(function, _SINGLE(*[_SINGLE] * arity))
        result = single(builder, [context.cast(builder, x, short, _SINGLE) for x in args])
        return context.cast(builder, result, _SINGLE, short)

    typing_registry.register_global(function, types.Function(Template))
    for short in (_HALF, bfloat16) if function in _FUNCTIONS else ():
        lowering_registry.lower(function, *[short] * arity)(lower)


for _function, _arity in (_FUNCTIONS | _PREDICATES).items():
    _declare(_function, _arity)


@lowering_registry.lower_constant(_HALF)
def _constant(context: TargetContext, builder: KernelBuilder, ty: Any, value: Any) -> ir.Value:
    return ir.HalfType()(float(value))
