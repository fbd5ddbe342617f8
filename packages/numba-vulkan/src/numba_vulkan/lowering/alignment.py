"""Memory that is less aligned than Numba's loads and stores say.

Numba takes a field of a packed record for aligned once it is reached through an array, and likewise
a view as a wider type. A GPU would drop the low bits of the address, and use the wrong bytes.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from numba_vulkan.target.builder import call

I64 = ir.IntType(64)


def _needed(context: Any, element: types.Type) -> int | None:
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


def follows(context: Any, old: types.Type, new: types.Type) -> bool:
    """Whether memory that suits elements of `old` suits those of `new`."""
    have, want = _needed(context, old), _needed(context, new)
    return have is None or (want is not None and want <= have)


def declare(context: Any, builder: Any, element: types.Type, data: ir.Value, known: int) -> None:
    """Tell the compiler if elements at multiples of `known` have numbers that are not aligned.

    With a `known` of 0, the elements themselves are taken to be aligned.
    """
    step = _needed(context, element)
    if step is None or known % step:
        call(builder, "nv.unaligned", ir.VoidType(), [builder.bitcast(data, cgutils.voidptr_t)])


def require(
    context: Any, builder: Any, element: types.Type, data: ir.Value, strides: Sequence[ir.Value]
) -> None:
    """The same where only the running kernel knows the address: it raises if that is unfit."""
    step = _needed(context, element)
    if step is None:
        declare(context, builder, element, data, 1)
    elif step > 1:
        bits = functools.reduce(builder.or_, strides, builder.ptrtoint(data, I64))
        context.call_conv.require(
            builder,
            cgutils.is_null(builder, builder.and_(bits, I64(step - 1))),
            ValueError,
            f"a view as {element} must start each element at a multiple of {step} bytes. "
            "Pad the data, or make the view on the host.",
        )
