"""``for`` over a ``range`` as a compare and an add. Numba divides to count the steps first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature

from numba_vulkan.frontend.target.builder import call
from numba_vulkan.frontend.target.descriptor import lowering_registry as registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


def _slot(builder: KernelBuilder, value: ir.Value) -> ir.Value:
    with builder.goto_entry_block():
        slot = builder.alloca(value.type)
    builder.store(value, slot)
    return slot


def _before(
    builder: KernelBuilder, signed: bool, value: ir.Value, end: ir.Value, step: ir.Value
) -> ir.Value:
    if not signed:
        return builder.icmp_unsigned("<", value, end)
    rising = builder.icmp_signed(">", step, step.type(0))
    below, above = (builder.icmp_signed(order, value, end) for order in "<>")
    return builder.select(rising, below, above)


@registry.lower(range, types.Integer)
@registry.lower(range, types.Integer, types.Integer)
@registry.lower(range, types.Integer, types.Integer, types.Integer)
def _range(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    integer = args[0].type
    bounds = [integer(0), *args] if len(args) == 1 else list(args)
    if len(bounds) == 3:
        moves = builder.icmp_signed("!=", bounds[2], integer(0))
        context.call_conv.require(builder, moves, ValueError, "range() arg 3 must not be zero")
    return cgutils.make_anonymous_struct(builder, [*bounds, integer(1)][:3])


@registry.lower("getiter", types.RangeType)
def _getiter(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    """The iterator has Numba's fields. In place of a count, the last says whether any are left."""
    start, stop, step = cgutils.unpack_tuple(builder, args[0], 3)
    any_left = _before(builder, signature.args[0].dtype.signed, start, stop, step)
    fields = [_slot(builder, start), stop, step, _slot(builder, builder.zext(any_left, step.type))]
    return cgutils.make_anonymous_struct(builder, fields)


@registry.lower("iternext", types.RangeIteratorType)
def _iternext(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    signed = signature.args[0].yield_type.signed
    position, stop, step, left = cgutils.unpack_tuple(builder, args[0], 4)
    integer, value = step.type, builder.load(position)
    # A step of 1 cannot jump past `stop`. A longer one could overflow on its way there, so the
    # test looks ahead instead: another value follows if this one is before `stop - step`.
    valid = builder.select(
        builder.icmp_signed("==", step, integer(1)),
        _before(builder, signed, value, stop, integer(1)),
        builder.trunc(builder.load(left), ir.IntType(1)),
    )
    with builder.if_then(valid):
        name = f"llvm.{'s' if signed else 'u'}sub.sat.{integer.intrinsic_name}"
        follows = _before(builder, signed, value, call(builder, name, integer, [stop, step]), step)
        builder.store(builder.zext(follows, integer), left)
        builder.store(builder.add(value, step, flags=["nsw" if signed else "nuw"]), position)
    return cgutils.make_anonymous_struct(builder, [value, valid])
