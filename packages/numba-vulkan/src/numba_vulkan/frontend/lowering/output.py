"""The device's half of ``print``: it appends a line to the buffer that `printing` reads."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature
from numba.np.numpy_support import as_dtype

from numba_vulkan.base import printing
from numba_vulkan.base.bfloat import BFloat16, widened
from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.frontend.lowering.vectors import as_tuple
from numba_vulkan.frontend.target.bundles import Small
from numba_vulkan.frontend.target.descriptor import cuda_target
from numba_vulkan.frontend.target.descriptor import lowering_registry as registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


I32, I64 = ir.IntType(32), ir.IntType(64)

#: A piece of a line: its template, and the type and value for each field in that.
Piece = tuple[str, list[tuple[types.Type, ir.Value]]]


def _verbatim(text: object) -> Piece:
    return str(text).replace("{", "{{").replace("}", "}}"), []


@functools.singledispatch
def printed(
    ty: types.Type, context: TargetContext, builder: KernelBuilder, value: ir.Value
) -> Piece:
    """How a value of type `ty` is printed. Further types can be registered."""
    if isinstance(ty, types.StringLiteral):
        return _verbatim(ty.literal_value)
    if isinstance(ty, types.NoneType):
        return _verbatim(None)
    if isinstance(ty, types.Float) and context.options.target == cuda_target.name:
        return "{:f}", [(ty, value)]  # CUDA prints through printf.
    if isinstance(ty, types.Number | types.Boolean | types.NPDatetime | types.NPTimedelta):
        return "{}", [(types.unliteral(ty), value)]
    raise UnsupportedError(
        f"a kernel cannot print a value of type {ty}.",
        "Print constant strings, numbers and tuples, as separate arguments.",
    )


def _joined(
    separator: str, context: TargetContext, builder: KernelBuilder, argtypes: Any, values: Any
) -> Piece:
    pieces = [printed(ty, context, builder, x) for ty, x in zip(argtypes, values, strict=True)]
    return separator.join(text for text, _ in pieces), [f for _, fields in pieces for f in fields]


@printed.register(types.BaseTuple)
def _tuple(
    ty: types.BaseTuple, context: TargetContext, builder: KernelBuilder, value: ir.Value
) -> Piece:
    text, fields = _joined(
        ", ", context, builder, ty, cgutils.unpack_tuple(builder, value, len(ty))
    )
    return f"({text},)" if len(ty) == 1 else f"({text})", fields


@printed.register(BFloat16)
def _bfloat16(
    ty: BFloat16, context: TargetContext, builder: KernelBuilder, value: ir.Value
) -> Piece:
    return "{:g}", [(types.float32, widened(builder, value))]


@printed.register(Small)
def _small(ty: Small, context: TargetContext, builder: KernelBuilder, value: ir.Value) -> Piece:
    items = cgutils.unpack_tuple(builder, as_tuple(builder, ty, value), ty.shape[0])
    text, fields = _joined(", ", context, builder, [ty.item] * len(items), items)
    return f"[{text}]", fields


@registry.lower(print, types.VarArg(types.Any))
def _print(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    template, fields = _joined(" ", context, builder, signature.args, args)
    line = printing.LineFormat(template, tuple(as_dtype(ty).str for ty, _ in fields))
    context.active_code_library.lines.append(line)

    buffer = builder.module.globals.get(printing.SYMBOL)
    if buffer is None:
        memory = ir.ArrayType(I32, printing.BUFFER_BYTES // 4)
        buffer = ir.GlobalVariable(builder.module, memory, printing.SYMBOL)
        buffer.align = printing.SLOT_BYTES
    used, lost = (builder.gep(buffer, [I32(0), I32(word)]) for word in (0, 1))
    last_start = I32(printing.CAPACITY - line.slots)
    # Once the buffer is full its count stands still, so that it never wraps round.
    full = builder.icmp_unsigned(
        ">", builder.load_atomic(used, "monotonic", 4), I32(printing.CAPACITY)
    )
    start = builder.atomic_rmw(
        "add", used, builder.select(full, I32(0), I32(line.slots)), "monotonic"
    )
    with builder.if_else(builder.icmp_unsigned("<=", start, last_start)) as (room, no_room):
        with room:
            slots = builder.gep(builder.bitcast(buffer, I64.as_pointer()), [start])
            builder.store(I64(line.key), builder.gep(slots, [I32(1)]))
            position = 2
            for (ty, value), dtype in zip(fields, line.dtypes, strict=True):
                slot = builder.gep(slots, [I32(position)])
                cell = builder.bitcast(slot, context.get_data_type(ty).as_pointer())
                context.pack_value(builder, ty, value, cell)
                position += printing.slots_of(dtype)
        with no_room:
            builder.atomic_rmw("add", lost, I32(1), "monotonic")
    return context.get_dummy_value()
