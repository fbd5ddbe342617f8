"""Reading and writing one element of an array, in few instructions that LLVM can reason about."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature
from numba.np import arrayobj

from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.frontend.lowering import views
from numba_vulkan.frontend.lowering.assignment import assign
from numba_vulkan.frontend.target.descriptor import lowering_registry as registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


I64 = ir.IntType(64)
_NO_OVERFLOW = ["nsw"]


def _index_types(indexty: types.Type) -> tuple[types.Type, ...]:
    return tuple(indexty) if isinstance(indexty, types.BaseTuple) else (indexty,)


def _indices(builder: KernelBuilder, indexty: types.Type, index: ir.Value) -> list[ir.Value]:
    return cgutils.unpack_tuple(builder, index) if isinstance(indexty, types.BaseTuple) else [index]


def _is_element(arrayty: types.Array, indexty: types.Type) -> bool:
    indices = _index_types(indexty)
    return len(indices) == arrayty.ndim and all(isinstance(i, types.Integer) for i in indices)


def position_of(
    context: TargetContext,
    builder: KernelBuilder,
    indexty: types.Integer,
    index: ir.Value,
    shape: Sequence[ir.Value],
    axis: int,
) -> ir.Value:
    """The index as counted from the start, and checked if the function asks for that."""
    extent = shape[axis]
    position = index = context.cast(builder, index, indexty, types.intp)
    if indexty.signed and getattr(indexty, "literal_value", -1) < 0:
        from_end = builder.add(index, extent, flags=_NO_OVERFLOW)
        position = builder.select(builder.icmp_signed("<", index, I64(0)), from_end, index)
    if context.enable_boundscheck:
        message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
        inside = builder.icmp_unsigned("<", position, extent)
        values = [index, extent]
        if context.options.mode.checked:
            extents = ", ".join(["{}"] * len(shape)) + "," * (len(shape) == 1)
            message += f": {builder.indexed} has the shape ({extents})"
            values += shape
        context.call_conv.require(builder, inside, IndexError, message, *values)
    return position


def element_pointer(
    context: TargetContext,
    builder: KernelBuilder,
    arrayty: types.Array,
    indexty: types.Type,
    array: ir.Value,
    index: ir.Value,
) -> ir.Value:
    """The address of ``array[index]``, where `index` has an integer for each axis."""
    indices = _indices(builder, indexty, index)
    shape = views.axes(context, builder, arrayty, array, "shape")
    parts = enumerate(zip(_index_types(indexty), indices, strict=True))
    positions = [position_of(context, builder, *part, shape, axis) for axis, part in parts]
    data = views.field(context, builder, arrayty, array, "data")
    if not positions:
        return data
    if arrayty.layout == "A":
        strides = views.axes(context, builder, arrayty, array, "strides")
        return views.View(arrayty, data, shape, strides).pointer(builder, positions)
    if arrayty.layout == "F":
        positions, shape = positions[::-1], shape[::-1]
    offset = positions[0]
    for position, extent in zip(positions[1:], shape[1:], strict=True):
        row = builder.mul(offset, extent, flags=_NO_OVERFLOW)
        offset = builder.add(row, position, flags=_NO_OVERFLOW)
    return builder.gep(data, [offset])


def _is_row(arrayty: types.Array, indexty: types.Type) -> bool:
    """Whether the index fixes the first axes and leaves the rest whole, as in ``u[k][j]``."""
    indices = _index_types(indexty)
    integers = all(isinstance(i, types.Integer) for i in indices)
    return type(arrayty) is types.Array and 0 < len(indices) < arrayty.ndim and integers


def _row(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    """Numba builds each view in memory, and LLVM takes seconds to undo a few hundred of those."""
    (arrayty, indexty), (array, index) = signature.args, args
    indices = _indices(builder, indexty, index)

    def build() -> ir.Value:
        whole, count = views.View.of(context, builder, arrayty, array), len(indices)
        parts = enumerate(zip(_index_types(indexty), indices, strict=True))
        positions = [position_of(context, builder, *part, whole.shape, n) for n, part in parts]
        first = views.View(arrayty, whole.data, whole.shape[:count], whole.strides[:count])
        rest = whole.shape[count:], whole.strides[count:]
        data = first.pointer(builder, positions)
        return views.make_array(context, builder, signature.return_type, data, *rest)

    return builder.once((signature, array, *indices), build)


def _check_integers(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> None:
    """For an index that picks a view. Numba's own check of it would say less."""
    (arrayty, indexty, *_), (array, index, *_) = signature.args, args
    if not context.options.mode.checked:
        return
    indices = _indices(builder, indexty, index)
    parts = [
        part for part in zip(_index_types(indexty), indices, strict=True) if part[0] != types.none
    ]
    shape, axis = views.axes(context, builder, arrayty, array, "shape"), 0
    for ty, value in parts:
        if isinstance(ty, types.Integer):
            position_of(context, builder, ty, value, shape, axis)
        axis += arrayty.ndim - len(parts) + 1 if ty == types.ellipsis else 1


@registry.lower(operator.getitem, types.Array, types.Integer)
@registry.lower(operator.getitem, types.Array, types.BaseTuple)
def _getitem(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    arrayty, indexty = signature.args
    if _is_row(arrayty, indexty):
        return _row(context, builder, signature, args)
    if not _is_element(arrayty, indexty) or isinstance(signature.return_type, types.Array):
        _check_integers(context, builder, signature, args)
        whole = isinstance(indexty, types.BaseTuple)
        stock = arrayobj.getitem_array_tuple if whole else arrayobj.getitem_arraynd_intp
        return stock(context, builder, signature, args)
    pointer = element_pointer(context, builder, arrayty, indexty, *args)
    if context.options.mode.checked and isinstance(arrayty.dtype, types.Complex):
        # It is one read, though Numba loads each part. The program may want only one of them.
        return builder.load(pointer, align=None if arrayty.aligned else 1)
    return arrayobj.load_item(context, builder, arrayty, pointer)


@registry.lower(operator.setitem, types.Array, types.Any, types.Any)
def _setitem(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> None:
    (arrayty, indexty, valuety), (array, index, value) = signature.args, args
    index_types = _index_types(indexty)
    if _is_element(arrayty, indexty):
        pointer = element_pointer(context, builder, arrayty, indexty, array, index)
        value = context.cast(builder, value, valuety, arrayty.dtype)
        if isinstance(valuety, types.Record):  # Numba's load and store would go byte by byte.
            cgutils.raw_memcpy(builder, pointer, value, I64(1), valuety.size)
        else:
            arrayobj.store_item(context, builder, arrayty, value, pointer)
        return
    _check_integers(context, builder, signature, args)
    if any(isinstance(ty, types.Array) and ty.ndim > 0 for ty in index_types):
        if isinstance(valuety, types.Array):
            raise UnsupportedError(
                "assigning an array through an array of indices may need a temporary copy.",
                "Loop over the indices.",
            )
        arrayobj.setitem_array(context, builder, signature, args)
        return
    indices = _indices(builder, indexty, index)
    data, shape, strides = arrayobj.basic_indexing(
        context,
        builder,
        arrayty,
        context.make_array(arrayty)(context, builder, array),
        *arrayobj.normalize_indices(context, builder, index_types, indices),
        boundscheck=context.enable_boundscheck,
    )
    assign(context, builder, views.View(arrayty, data, shape, strides), valuety, value)
