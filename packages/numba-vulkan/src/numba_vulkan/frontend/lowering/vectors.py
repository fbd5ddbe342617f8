"""The parts of small vectors and matrices, and how they are written to arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate

from numba_vulkan.frontend.lowering.assignment import assign_small
from numba_vulkan.frontend.lowering.bundles import IN_PLACE
from numba_vulkan.frontend.lowering.views import View
from numba_vulkan.frontend.target.bundles import Bundle, Small, unpack
from numba_vulkan.frontend.target.descriptor import (
    lowering_registry,
    typing_registry,
    vulkan_target,
)

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext

_COMPONENTS = ("x", "y", "z", "w")


@typing_registry.register_attr
class _Attributes(AttributeTemplate):
    key = Small

    def generic_resolve(self, small: Small, name: str) -> types.Type | None:
        if name == "T":
            return Small(small.dtype, small.shape[::-1])
        return (
            small.dtype
            if small.shape == (small.count,) and name in _COMPONENTS[: small.count]
            else None
        )


@lowering_registry.lower_getattr(Small, "T")
def _transposed(
    context: TargetContext, builder: KernelBuilder, small: Small, value: Any
) -> ir.Value:
    order = np.arange(small.count).reshape(small.shape).T.ravel().tolist()
    return cgutils.pack_array(builder, [builder.extract_value(value, index) for index in order])


for _index, _name in enumerate(_COMPONENTS):
    lowering_registry.lower_getattr(Small, _name)(
        lambda context, builder, small, value, index=_index: builder.extract_value(value, index)
    )


def as_tuple(builder: KernelBuilder, small: Small, value: ir.Value) -> ir.Value:
    """The tuple of a vector's numbers, or of a matrix's rows."""
    if len(small.shape) == 1:
        return value
    numbers, width = unpack(builder, small, value), small.shape[1]
    rows = (numbers[at : at + width] for at in range(0, small.count, width))
    return cgutils.pack_array(builder, [cgutils.pack_array(builder, row) for row in rows])


@typing_registry.register_global(operator.getitem)
class _Indexing(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Signature | None:
        small, index = args
        if not isinstance(small, Small):
            return None
        if isinstance(index, types.Integer):
            return small.item(small, types.intp)
        is_pair = isinstance(index, types.BaseTuple) and len(index) == len(small.shape) == 2
        if is_pair and all(isinstance(each, types.Integer) for each in index):
            return small.dtype(small, types.UniTuple(types.intp, 2))
        return None


@lowering_registry.lower(operator.getitem, Small, types.Any)
def _item(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    (held, indexty), (value, given) = signature.args, args
    for index in [given] if indexty == types.intp else cgutils.unpack_tuple(builder, given):
        size, items = index.type(held.shape[0]), as_tuple(builder, held, value)
        at = builder.select(cgutils.is_neg_int(builder, index), builder.add(index, size), index)
        message = f"index {{}} is out of bounds for a {held}"
        inside = builder.icmp_unsigned("<", at, size)
        context.call_conv.require(builder, inside, IndexError, message, index)
        value = builder.extract_value(items, 0)
        for number in range(1, held.shape[0]):
            is_it = builder.icmp_unsigned("==", at, index.type(number))
            value = builder.select(is_it, builder.extract_value(items, number), value)
        held = held.item
    return value


@lowering_registry.lower("getiter", Small)
def _iterate(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    small, iterator = signature.args[0], signature.return_type
    over_tuple = context.get_function("getiter", iterator(iterator.container))
    return over_tuple(builder, [as_tuple(builder, small, args[0])])


@typing_registry.register_global(len)
class _Length(AbstractTemplate):
    def generic(self, args: Any, kws: Any) -> Signature | None:
        return types.intp(*args) if len(args) == 1 and isinstance(args[0], Small) else None


@lowering_registry.lower(len, Small)
def _length(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return cgutils.intp_t(signature.args[0].shape[0])


def _check_target(typing: TypingContext, target: Any, small: Small) -> None:
    if getattr(target, "ndim", 0) < len(small.shape):
        raise errors.TypingError(f"a {small} does not fit in a {target}. Write it to a slice.")
    if not target.mutable:
        raise errors.TypingError(f"cannot write a {small} to a read-only array.")
    if typing.can_convert(small.dtype, target.dtype) is None:
        raise errors.TypingError(f"cannot write a {small} to an array of {target.dtype}.")


@typing_registry.register_global(operator.setitem)
class _Assignment(AbstractTemplate):
    """`numba_vulkan.frontend.lowering.assignment` lowers it."""

    def generic(self, args: Any, kws: Any) -> Signature | None:
        array, index, small = args
        if isinstance(array, Small):
            raise errors.TypingError(
                f"a {array} is a value, and its parts cannot be assigned. Build a new one."
            )
        if not (isinstance(array, types.Array) and isinstance(small, Small)):
            return None
        reading = self.context.resolve_function_type(operator.getitem, (array, index), {})
        indices = index if isinstance(index, types.BaseTuple) else [index]
        if reading is None or any(isinstance(each, types.Array) for each in indices):
            return None
        _check_target(self.context, reading.return_type, small)
        return types.none(*reading.args, small)


def _declare_update(function: Any) -> None:
    class Template(AbstractTemplate):
        key = function
        # It goes before Numba's own, which fails on a type that it does not know.
        metadata = {"target": vulkan_target.name}  # noqa: RUF012

        def generic(self, args: Any, kws: Any) -> Signature | None:
            if not (isinstance(args[0], types.Array) and isinstance(args[1], Bundle)):
                return None
            if not isinstance(args[1], Small):
                raise errors.TypingError("a tile reaches an array only through matrix.store.")
            _check_target(self.context, *args)
            return args[0](*args)

    @lowering_registry.lower(function, types.Array, Small)
    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        target = View.of(context, builder, signature.args[0], args[0])
        assign_small(context, builder, target, signature.args[1], args[1], IN_PLACE[function])
        return args[0]

    typing_registry.register_global(function, types.Function(Template))


for _function in IN_PLACE:
    _declare_update(_function)
