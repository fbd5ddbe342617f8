"""``sum``, ``min`` and ``max`` of a whole array as one loop nest.

Numba's own go through ``nditer`` and several helpers, which take a second to compile.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, signature
from numba.extending import overload
from numba.np import arrayobj
from numba.np.numpy_support import as_dtype, from_dtype

from numba_vulkan.frontend.lowering.views import View, field
from numba_vulkan.frontend.target.descriptor import (
    lowering_registry,
    typing_registry,
    vulkan_target,
)

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


I64 = ir.IntType(64)
_FOR_VULKAN = {"target": vulkan_target.name}
_FUNCTIONS = {np.sum: "sum", np.min: "min", np.amin: "min", np.max: "max", np.amax: "max"}


def _result_type(name: str, arrayty: Any) -> types.Type | None:
    """None leaves the call to Numba."""
    dtype = getattr(arrayty, "dtype", None)
    if not isinstance(arrayty, types.Array) or not isinstance(dtype, types.Integer | types.Float):
        return None
    if name == "sum" and isinstance(dtype, types.Integer):
        return types.int64 if dtype.signed else types.uint64
    return dtype


def _combine(
    builder: KernelBuilder, name: str, ty: Any, kept: ir.Value, item: ir.Value
) -> ir.Value:
    real = isinstance(ty, types.Float)
    if name == "sum":
        return builder.fadd(kept, item) if real else builder.add(kept, item)
    order = "<" if name == "min" else ">"
    if real:  # A NaN wins, and nothing compares as better than it afterwards.
        is_nan = builder.fcmp_unordered("uno", item, item)
        better = builder.or_(builder.fcmp_ordered(order, item, kept), is_nan)
    else:
        better = (builder.icmp_signed if ty.signed else builder.icmp_unsigned)(order, item, kept)
    return builder.select(better, item, kept)


def _stock_method(typing: TypingContext, arrayty: types.Array, name: str) -> Any:
    others = (t for t in typing._get_attribute_templates(arrayty) if not isinstance(t, _Methods))
    return next(filter(None, (template.resolve(arrayty, name) for template in others)), None)


def _lowering(name: str) -> Any:
    def lower(
        context: TargetContext, builder: KernelBuilder, sig: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        if len(args) > 1:  # With an axis or a dtype, it is Numba's.
            stock = _stock_method(context.typing_context, sig.args[0], name)
            return context.get_function(stock, sig)(builder, args)
        (arrayty,), (array,), ty = sig.args, args, sig.return_type
        view = View.of(context, builder, arrayty, array)

        def load(pointer: ir.Value) -> ir.Value:
            item = arrayobj.load_item(context, builder, arrayty, pointer)
            return context.cast(builder, item, arrayty.dtype, ty)

        if name == "sum":
            start = context.get_constant(ty, 0)
        else:
            filled = cgutils.is_not_null(builder, field(context, builder, arrayty, array, "nitems"))
            message = f"zero-size array to reduction operation {name}imum which has no identity"
            context.call_conv.require(builder, filled, ValueError, message)
            start = load(view.data)
        kept = cgutils.alloca_once_value(builder, start)
        with cgutils.loop_nest(builder, view.shape, I64) as indices:
            item = load(view.pointer(builder, indices))
            builder.store(_combine(builder, name, ty, builder.load(kept), item), kept)
        return builder.load(kept)

    return lower


def _declare_function(function: Any, name: str) -> None:
    class Template(AbstractTemplate):
        key, metadata = function, _FOR_VULKAN

        def generic(self, args: Any, kws: Any) -> Any:
            returns = _result_type(name, args[0]) if len(args) == 1 and not kws else None
            return None if returns is None else returns(*args)

    typing_registry.register_global(function, types.Function(Template))
    lowering_registry.lower(function, types.Array)(_lowering(name))


def _method(name: str, arrayty: types.Array) -> types.BoundFunction:
    class Template(AbstractTemplate):
        key = f"vulkan.array.{name}"

        def generic(self, args: Any, kws: Any) -> Any:
            if args or kws:
                stock = _stock_method(self.context, arrayty, name)
                return stock and stock.get_call_type(self.context, args, kws)
            return signature(_result_type(name, arrayty), recvr=arrayty)

    return types.BoundFunction(Template, arrayty)


@typing_registry.register_attr
class _Methods(AttributeTemplate):
    key, metadata = types.Array, _FOR_VULKAN

    def generic_resolve(self, arrayty: types.Array, name: str) -> Any:
        ours = name in _FUNCTIONS.values() and _result_type(name, arrayty) is not None
        return _method(name, arrayty) if ours else None


@overload(np.dot, target=vulkan_target.name)
@overload(operator.matmul, target=vulkan_target.name)
def _dot(a: Any, b: Any) -> Any:
    """The product of two vectors, for which Numba calls BLAS."""
    if not all(isinstance(x, types.Array) and x.ndim == 1 for x in (a, b)):
        return None
    number = from_dtype(np.result_type(as_dtype(a.dtype), as_dtype(b.dtype)))

    def dot(a: Any, b: Any) -> Any:
        if len(a) != len(b):
            raise ValueError("the vectors of a dot product differ in length", len(a), len(b))
        total = number(0)
        for i in range(len(a)):
            total = number(total + a[i] * b[i])
        return total

    return dot


for _function, _name in _FUNCTIONS.items():
    _declare_function(_function, _name)
for _name in ("sum", "min", "max"):
    lowering_registry.lower(f"vulkan.array.{_name}", types.Array, types.VarArg(types.Any))(
        _lowering(_name)
    )
