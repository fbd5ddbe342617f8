"""Arithmetic on vectors, matrices and tiles, element by element."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, bound_function

from numba_vulkan.frontend.target.bundles import Bundle, Tile, element_signature, for_each, unpack
from numba_vulkan.frontend.target.descriptor import lowering_registry, typing_registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext

#: The operators that have a form such as ``+=``, and each such form.
IN_PLACE = {
    getattr(operator, "i" + name.strip("_")): getattr(operator, name)
    for name in "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()  # noqa: SIM905
}
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_UNARY = (operator.neg, operator.pos, operator.invert, abs)


def _weakened(operands: Sequence[types.Type]) -> tuple[types.Type, ...]:
    """A number takes a tile's own type where it can, so that ``sums * 0.5`` stays float32."""
    tile = next((x for x in operands if isinstance(x, Tile)), None)
    if tile is None or not isinstance(tile.dtype, types.Number):
        return tuple(operands)
    weak = types.Integer if isinstance(tile.dtype, types.Integer) else types.Integer | types.Float
    return tuple(tile.dtype if isinstance(x, weak) else x for x in operands)


def _declare(function: Any, on_elements: Any, arity: int) -> None:
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Signature | None:
            bundle = next((arg for arg in args if isinstance(arg, Bundle)), None)
            known = (isinstance(arg, Bundle | types.Number | types.Boolean) for arg in args)
            if bundle is None or len(args) != arity or not all(known):
                return None
            args, scalar = _weakened(args), self.context.resolve_value_type(on_elements)
            dtype = element_signature(self.context, scalar, args).return_type
            kinds = {getattr(arg, "dtype", arg) for arg in args}
            if isinstance(bundle, Tile) and len(kinds) == 1 and isinstance(dtype, types.Integer):
                dtype = bundle.dtype  # Numba would widen it to 64 bits.
            return bundle.of(dtype)(*args)

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        scalar = context.typing_context.resolve_value_type(on_elements)
        each = element_signature(context.typing_context, scalar, signature.args)
        operands = list(zip(signature.args, args, strict=True))
        return for_each(context, builder, scalar, each, operands, signature.return_type)

    typing_registry.register_global(function, types.Function(Template))
    others = (Bundle, types.Number, types.Boolean)
    pairs = {pair for other in others for pair in ((Bundle, other), (other, Bundle))}
    for kinds in pairs if arity == 2 else [(Bundle,)]:
        lowering_registry.lower(function, *kinds)(lower)


for _function in (*IN_PLACE, *IN_PLACE.values(), *_COMPARISONS):
    _declare(_function, IN_PLACE.get(_function, _function), 2)
for _function in _UNARY:
    _declare(_function, _function, 1)


@lowering_registry.lower_cast(Bundle, Bundle)
def _cast(
    context: TargetContext, builder: KernelBuilder, old: Bundle, new: Bundle, value: ir.Value
) -> ir.Value:
    parts = unpack(builder, old, value)
    return cgutils.pack_array(
        builder, [context.cast(builder, x, old.dtype, new.dtype) for x in parts]
    )


@typing_registry.register_attr
class _Attributes(AttributeTemplate):
    key = Bundle

    def resolve_shape(self, bundle: Bundle) -> types.Type:
        return types.UniTuple(types.intp, len(bundle.shape))

    def resolve_dtype(self, bundle: Bundle) -> types.Type:
        return types.DType(bundle.dtype)

    @bound_function("bundle.astype")
    def resolve_astype(self, bundle: Bundle, args: Any, kws: Any) -> Signature | None:
        known = len(args) == 1 and not kws and isinstance(args[0], types.DTypeSpec)
        return bundle.of(args[0].dtype)(*args) if known else None


@lowering_registry.lower_getattr(Bundle, "shape")
def _shape(context: TargetContext, builder: KernelBuilder, bundle: Bundle, value: Any) -> ir.Value:
    return cgutils.pack_array(builder, [cgutils.intp_t(extent) for extent in bundle.shape])


@lowering_registry.lower_getattr(Bundle, "dtype")
def _dtype(context: TargetContext, builder: KernelBuilder, bundle: Bundle, value: Any) -> ir.Value:
    return context.get_dummy_value()


@lowering_registry.lower("bundle.astype", Bundle, types.DTypeSpec)
def _astype(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return context.cast(builder, args[0], signature.args[0], signature.return_type)
