"""Memory that is less aligned than Numba's loads and stores say.

Numba takes an array or a record within a packed record for aligned, and likewise a view as a wider
type. A GPU would drop the low bits of the address, and use the wrong bytes.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils, types

from numba_vulkan.frontend.target.builder import call

if TYPE_CHECKING:
    from numba_vulkan.frontend.lowering.views import View
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext

I64 = ir.IntType(64)


def _needed(context: TargetContext, element: types.Type) -> int | None:
    """The alignment at which each number in an element is aligned too, if there is one."""
    if isinstance(element, types.NestedArray):
        return _needed(context, element.dtype)
    if not isinstance(element, types.Record):
        return context.get_abi_alignment(context.get_data_type(element))
    most = 1
    for field in element.fields.values():
        step = _needed(context, field.type)
        if step is None or field.offset % step or element.size % step:
            return None
        most = max(most, step)
    return most


def declare(
    context: TargetContext, builder: KernelBuilder, element: types.Type, data: ir.Value, known: int
) -> None:
    """Tell the compiler if elements at multiples of `known` have numbers that are not aligned.

    With a `known` of 0, the elements themselves are taken to be aligned.
    """
    step = _needed(context, element)
    if step is None or known % step:
        call(builder, "nv.unaligned", ir.VoidType(), [builder.bitcast(data, cgutils.voidptr_t)])


def check_view(context: TargetContext, builder: KernelBuilder, old: types.Type, view: View) -> None:
    """Raise if a view of `old` elements is less aligned than its own type says."""
    had, step = _needed(context, old), _needed(context, view.type.dtype)
    if step is None or not view.type.aligned:
        declare(context, builder, view.type.dtype, view.data, 1)
    elif had is not None and step > had:
        require_multiples(context, builder, view, [builder.ptrtoint(view.data, I64), *view.strides])


def require_multiples(
    context: TargetContext, builder: KernelBuilder, view: View, offsets: list[ir.Value]
) -> None:
    """Raise unless the offsets, in bytes, keep the elements of `view` aligned."""
    step = _needed(context, view.type.dtype) or 1
    bits = functools.reduce(builder.or_, offsets, I64(0))
    context.call_conv.require(
        builder,
        cgutils.is_null(builder, builder.and_(bits, I64(step - 1 if view.type.aligned else 0))),
        ValueError,
        f"each element of this view must start at a multiple of {step} bytes. "
        "Pad the data, or make the view on the host.",
    )
