"""Conversions to and from bfloat16.

`numba_vulkan.frontend.lowering.halves` has its arithmetic.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models, register_default
from numba.extending import overload

from numba_vulkan.base.bfloat import BFloat16, rounded, widened
from numba_vulkan.frontend.target.descriptor import lowering_registry, vulkan_target

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext

I16 = ir.IntType(16)


@register_default(BFloat16)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, fe_type: BFloat16) -> None:
        super().__init__(manager, fe_type, I16)


@lowering_registry.lower_cast(BFloat16, types.Number)
@lowering_registry.lower_cast(BFloat16, types.Boolean)
def _widen(
    context: TargetContext, builder: KernelBuilder, old: BFloat16, new: Any, value: ir.Value
) -> ir.Value:
    return context.cast(builder, widened(builder, value), types.float32, new)


@lowering_registry.lower_cast(types.Float, BFloat16)
@lowering_registry.lower_cast(types.Integer, BFloat16)
@lowering_registry.lower_cast(types.Boolean, BFloat16)
def _round(
    context: TargetContext, builder: KernelBuilder, old: Any, new: BFloat16, value: ir.Value
) -> ir.Value:
    """By way of float32 whatever the type, as ml_dtypes does."""
    return rounded(builder, context.cast(builder, value, old, types.float32))


@lowering_registry.lower_constant(BFloat16)
def _constant(context: TargetContext, builder: KernelBuilder, ty: BFloat16, value: Any) -> ir.Value:
    return I16(int(ty.cast_python_value(value).view(np.uint16)))


def _declare_comparison(function: Any) -> None:
    """Typing widens a comparison's operands, but Numba's `min` and `max` ask for this directly."""

    @lowering_registry.lower(function, BFloat16, BFloat16)
    def compare(context: TargetContext, builder: KernelBuilder, signature: Any, args: Any) -> Any:
        wide = [context.cast(builder, x, signature.args[0], types.float32) for x in args]
        on_singles = context.get_function(function, types.boolean(types.float32, types.float32))
        return on_singles(builder, wide)


_declare_comparison(operator.lt)
_declare_comparison(operator.gt)


def _declare_conversion(function: Any) -> None:
    @overload(function, target=vulkan_target.name, strict=False)
    def by_way_of_float32(x: Any) -> Any:
        return (lambda x: function(np.float32(x))) if isinstance(x, BFloat16) else None


for _function in (bool, int, float, round, operator.truth, operator.not_):
    _declare_conversion(_function)
