"""``array[slices] = value``, without the temporary copy that Numba makes where the two overlap."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.np import arrayobj

from numba_vulkan.frontend.lowering.views import View, itemsize
from numba_vulkan.frontend.target.bundles import Small, unpack

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


I64 = ir.IntType(64)
_MISMATCH = "cannot broadcast an axis of {} elements to one of {}"


def assign(
    context: TargetContext,
    builder: KernelBuilder,
    target: View,
    valuety: types.Type,
    value: ir.Value,
) -> None:
    """Fill `target` from a scalar, a tuple or an array, which is broadcast as in NumPy."""
    if isinstance(valuety, types.Array):
        source = broadcast(context, builder, View.of(context, builder, valuety, value), target)
        _copy_array(context, builder, target, source)
    elif isinstance(valuety, Small):
        assign_small(context, builder, target, valuety, value)
    elif isinstance(valuety, types.BaseTuple):
        count, extent = I64(len(valuety)), target.shape[-1]
        same = builder.icmp_signed("==", count, extent)
        context.call_conv.require(builder, same, ValueError, _MISMATCH, count, extent)
        with cgutils.loop_nest(builder, target.shape[:-1], I64) as outer:
            for i, itemty in enumerate(valuety):
                item = builder.extract_value(value, i)
                _store(context, builder, target, [*outer, I64(i)], itemty, item)
    else:
        with cgutils.loop_nest(builder, target.shape, I64) as indices:
            _store(context, builder, target, indices, valuety, value)


def assign_small(
    context: TargetContext,
    builder: KernelBuilder,
    target: View,
    small: Small,
    value: ir.Value,
    combine: Any = None,
) -> None:
    """Fill `target` from a small vector or matrix, or with an operator's result for the two."""
    target.require_last(context, builder, small.shape)
    with cgutils.loop_nest(builder, target.shape[: -len(small.shape)], I64) as outer:
        places = [[*outer, *inner] for inner in target.indices(small.shape)]
        if combine is not None:
            old = cgutils.pack_array(builder, [target.load(context, builder, at) for at in places])
            typing, operands = context.typing_context, (small.of(target.type.dtype), small)
            function = typing.resolve_value_type(combine)
            signature = typing.resolve_function_type(function, operands, {})
            value = context.get_function(function, signature)(builder, [old, value])
            small = signature.return_type
        for indices, item in zip(places, unpack(builder, small, value), strict=True):
            _store(context, builder, target, indices, small.dtype, item)


def _store(
    context: TargetContext,
    builder: KernelBuilder,
    target: View,
    indices: Any,
    valuety: types.Type,
    value: ir.Value,
) -> None:
    value = context.cast(builder, value, valuety, target.type.dtype)
    arrayobj.store_item(context, builder, target.type, value, target.pointer(builder, indices))


def broadcast(context: TargetContext, builder: KernelBuilder, source: View, target: View) -> View:
    """`source` in the shape of `target`. The kernel raises if it cannot take that shape."""
    rank = max(len(source.shape), len(target.shape))

    def padded(values: list[ir.Value], filler: int) -> list[ir.Value]:
        return [I64(filler)] * (rank - len(values)) + values

    strides = []
    axes = padded(source.shape, 1), padded(source.strides, 0), padded(target.shape, 1)
    for given, stride, wanted in zip(*axes, strict=True):
        same = builder.icmp_signed("==", given, wanted)
        fits = builder.or_(same, builder.icmp_signed("==", given, I64(1)))
        context.call_conv.require(builder, fits, ValueError, _MISMATCH, given, wanted)
        strides.append(builder.select(same, stride, I64(0)))
    return View(source.type, source.data, target.shape, strides[rank - len(target.shape) :])


def _copy_array(context: TargetContext, builder: KernelBuilder, target: View, source: View) -> None:
    def copy(indices: Sequence[ir.Value]) -> None:
        item = source.load(context, builder, indices)
        _store(context, builder, target, indices, source.type.dtype, item)

    backwards = cgutils.alloca_once_value(builder, cgutils.false_bit)
    (start, end), (other_start, other_end) = (_span(context, builder, v) for v in (target, source))
    near = builder.and_(
        builder.icmp_signed("<", start, other_end), builder.icmp_signed("<", other_start, end)
    )
    with builder.if_then(near, likely=False):
        builder.store(_must_go_backwards(context, builder, target, source), backwards)
    with builder.if_else(builder.load(backwards), likely=False) as (descending, ascending):
        with descending, cgutils.loop_nest(builder, target.shape, I64) as indices:
            lasts = (builder.sub(extent, I64(1)) for extent in target.shape)
            copy([builder.sub(last, i) for last, i in zip(lasts, indices, strict=True)])
        with ascending, cgutils.loop_nest(builder, target.shape, I64) as indices:
            copy(indices)


def _span(context: TargetContext, builder: KernelBuilder, view: View) -> tuple[ir.Value, ir.Value]:
    """The addresses of the first byte and of the one after the last."""
    first, (lowest, highest) = builder.ptrtoint(view.data, I64), view.reach(builder)
    last = builder.add(first, highest)
    return builder.add(first, lowest), builder.add(last, I64(itemsize(context, view.type)))


def _must_go_backwards(
    context: TargetContext, builder: KernelBuilder, target: View, source: View
) -> ir.Value:
    """Choose the order in which no element is overwritten before it is read, or raise."""
    size = itemsize(context, target.type)
    # A shifted copy of a view whose addresses rise with its indices is like memmove.
    shifted, reach = cgutils.true_bit.type(size == itemsize(context, source.type)), I64(size)
    for axis in reversed(range(len(target.shape))):
        stride = target.strides[axis]
        same = builder.icmp_signed("==", stride, source.strides[axis])
        shifted = builder.and_(
            shifted, builder.and_(same, builder.icmp_signed(">=", stride, reach))
        )
        reach = builder.add(reach, builder.mul(builder.sub(target.shape[axis], I64(1)), stride))
    to, of = (builder.ptrtoint(view.data, I64) for view in (target, source))
    answer = cgutils.alloca_once_value(builder, builder.icmp_signed(">", to, of))
    with builder.if_then(builder.not_(shifted)):
        forwards_fails, backwards_fails = _hazards(context, builder, target, source)
        context.call_conv.require(
            builder,
            builder.not_(builder.and_(forwards_fails, backwards_fails)),
            ValueError,
            "the two sides of this assignment overlap in a way that needs a temporary copy. "
            "Copy through a local.array.",
        )
        builder.store(forwards_fails, answer)
    return builder.load(answer)


def _hazards(
    context: TargetContext, builder: KernelBuilder, target: View, source: View
) -> list[ir.Value]:
    """Whether some write falls on an element that is read later, and one that is read earlier."""

    def rank(indices: Sequence[ir.Value]) -> ir.Value:
        def step(total: ir.Value, axis: Any) -> ir.Value:
            return builder.add(builder.mul(total, axis[0]), axis[1])

        return functools.reduce(step, zip(target.shape, indices, strict=True), I64(0))

    found = {order: cgutils.alloca_once_value(builder, cgutils.false_bit) for order in "<>"}
    with (
        cgutils.loop_nest(builder, target.shape, I64) as written,
        cgutils.loop_nest(builder, target.shape, I64) as read,
    ):
        gap = builder.sub(
            builder.ptrtoint(source.pointer(builder, read), I64),
            builder.ptrtoint(target.pointer(builder, written), I64),
        )
        meet = builder.and_(
            builder.icmp_signed("<", gap, I64(itemsize(context, target.type))),
            builder.icmp_signed(">", gap, I64(-itemsize(context, source.type))),
        )
        for order, flag in found.items():
            hit = builder.and_(meet, builder.icmp_signed(order, rank(written), rank(read)))
            builder.store(builder.or_(builder.load(flag), hit), flag)
    return [builder.load(flag) for flag in found.values()]
