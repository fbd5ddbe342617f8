"""Arrays as LLVM values: taking them apart, building them, and reshaping them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature
from numba.np import arrayobj

from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.frontend.lowering import alignment
from numba_vulkan.frontend.target.descriptor import lowering_registry as registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


I64 = ir.IntType(64)


def field(
    context: TargetContext, builder: KernelBuilder, arrayty: types.Array, array: ir.Value, name: str
) -> ir.Value:
    return builder.extract_value(
        array, context.data_model_manager[arrayty].get_field_position(name)
    )


def axes(
    context: TargetContext, builder: KernelBuilder, arrayty: types.Array, array: ir.Value, name: str
) -> list[ir.Value]:
    """An array's "shape" or its "strides"."""
    position = context.data_model_manager[arrayty].get_field_position(name)
    return [builder.extract_value(array, [position, axis]) for axis in range(arrayty.ndim)]


def itemsize(context: TargetContext, arrayty: types.Array) -> int:
    return context.get_abi_sizeof(context.get_data_type(arrayty.dtype))


def product(builder: KernelBuilder, factors: Sequence[ir.Value]) -> ir.Value:
    multiply = functools.partial(builder.mul, flags=["nuw", "nsw"])
    return functools.reduce(multiply, factors) if factors else I64(1)


def contiguous_strides(
    context: TargetContext, builder: KernelBuilder, arrayty: types.Array, shape: Sequence[ir.Value]
) -> list[ir.Value]:
    size = I64(itemsize(context, arrayty))
    fortran = arrayty.layout == "F"
    inner = (shape[:axis] if fortran else shape[axis + 1 :] for axis in range(len(shape)))
    return [product(builder, [size, *extents]) for extents in inner]


def make_array(
    context: TargetContext,
    builder: KernelBuilder,
    arrayty: types.Array,
    data: ir.Value,
    shape: Sequence[ir.Value],
    strides: Sequence[ir.Value],
) -> ir.Value:
    model = context.data_model_manager[arrayty]
    array = ir.Constant(model.get_value_type(), None)
    fields = {
        "data": builder.bitcast(data, context.get_data_type(arrayty.dtype).as_pointer()),
        "nitems": product(builder, shape),
        "itemsize": I64(itemsize(context, arrayty)),
    }
    for name, value in fields.items():
        array = builder.insert_value(array, value, model.get_field_position(name))
    for name, values in (("shape", shape), ("strides", strides)):
        for axis, value in enumerate(values):
            array = builder.insert_value(array, value, [model.get_field_position(name), axis])
    return array


@dataclass(frozen=True)
class View:
    """An array taken apart."""

    type: types.Array
    data: ir.Value
    shape: list[ir.Value]
    strides: list[ir.Value]

    @classmethod
    def of(
        cls, context: TargetContext, builder: KernelBuilder, arrayty: types.Array, array: ir.Value
    ) -> View:
        where = (context, builder, arrayty, array)
        return cls(arrayty, field(*where, "data"), axes(*where, "shape"), axes(*where, "strides"))

    def pointer(self, builder: KernelBuilder, indices: Sequence[ir.Value]) -> ir.Value:
        offset = I64(0)
        for index, stride in zip(indices, self.strides, strict=True):
            offset = builder.add(offset, builder.mul(index, stride))
        return cgutils.pointer_add(builder, self.data, offset)

    def load(
        self, context: TargetContext, builder: KernelBuilder, indices: Sequence[ir.Value]
    ) -> ir.Value:
        return arrayobj.load_item(context, builder, self.type, self.pointer(builder, indices))

    @staticmethod
    def indices(shape: tuple[int, ...]) -> list[list[ir.Value]]:
        """Those of each element of a constant shape, in C order."""
        return [list(map(I64, at)) for at in itertools.product(*map(range, shape))]

    def require_last(
        self, context: TargetContext, builder: KernelBuilder, shape: tuple[int, ...]
    ) -> None:
        """The kernel raises unless the last axes have `shape`."""
        for size, extent in zip(shape, self.shape[-len(shape) :], strict=True):
            message = f"an axis of {{}} elements does not fit a vector or matrix of size {size}"
            same = builder.icmp_signed("==", extent, I64(size))
            context.call_conv.require(builder, same, ValueError, message, extent)

    def reach(self, builder: KernelBuilder, integer: ir.IntType = I64) -> tuple[ir.Value, ir.Value]:
        """The lowest and the highest offset of an element from the first, if there are any."""
        lowest = highest = zero = integer(0)
        for extent, stride in zip(self.shape, self.strides, strict=True):
            steps = builder.sub(builder.zext(extent, integer), integer(1))
            offset = builder.mul(steps, builder.sext(stride, integer))
            down = builder.icmp_signed("<", offset, zero)
            lowest = builder.add(lowest, builder.select(down, offset, zero))
            highest = builder.add(highest, builder.select(down, zero, offset))
        return lowest, highest


@registry.lower_getattr(types.Array, "shape")
def _shape(
    context: TargetContext, builder: KernelBuilder, arrayty: types.Array, array: ir.Value
) -> ir.Value:
    return field(context, builder, arrayty, array, "shape")


@registry.lower_getattr(types.Array, "size")
def _size(
    context: TargetContext, builder: KernelBuilder, arrayty: types.Array, array: ir.Value
) -> ir.Value:
    return field(context, builder, arrayty, array, "nitems")


@registry.lower("array.view", types.Array, types.DTypeSpec)
def _view(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    result = context.call_stock(builder, "array.view", signature, args)
    view = View.of(context, builder, signature.return_type, result)
    alignment.check_view(context, builder, signature.args[0].dtype, view)
    return result


def _integers(
    context: TargetContext, builder: KernelBuilder, given: Any, values: Any
) -> list[ir.Value]:
    """Arguments that come one by one, or as a tuple."""
    if isinstance(given[0], types.BaseTuple):
        given, values = given[0].types, cgutils.unpack_tuple(builder, values[0])
    return [context.cast(builder, v, ty, types.intp) for v, ty in zip(values, given, strict=True)]


@registry.lower("array.reshape", types.Array, types.VarArg(types.Any))
def _reshape(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    """Numba's goes through a C helper. Its typing admits only contiguous arrays."""
    arrayty, array = signature.args[0], args[0]
    asked = _integers(context, builder, signature.args[1:], args[1:])
    require = functools.partial(context.call_conv.require, builder)

    free = [builder.icmp_signed("<", extent, I64(0)) for extent in asked]
    count = functools.reduce(builder.add, (builder.zext(flag, I64) for flag in free), I64(0))
    require(builder.icmp_signed("<=", count, I64(1)), ValueError, "multiple negative shape values")
    known, overflows = I64(1), cgutils.false_bit
    for flag, extent in zip(free, asked, strict=True):
        outcome = builder.umul_with_overflow(known, builder.select(flag, I64(1), extent))
        known = builder.extract_value(outcome, 0)
        overflows = builder.or_(overflows, builder.extract_value(outcome, 1))
    size = field(context, builder, arrayty, array, "nitems")
    rest = builder.udiv(size, builder.select(cgutils.is_null(builder, known), I64(1), known))
    total = builder.select(cgutils.is_null(builder, count), known, builder.mul(known, rest))
    fits = builder.and_(builder.icmp_signed("==", total, size), builder.not_(overflows))
    require(fits, ValueError, "total size of new array must be unchanged")

    shape = [builder.select(flag, rest, extent) for flag, extent in zip(free, asked, strict=True)]
    result = signature.return_type
    if arrayty.layout != "C" and max(arrayty.ndim, result.ndim) > 1:
        raise UnsupportedError(
            "reshaping an array in Fortran order would copy it.",
            "Reshape its transpose, or pass it in C order.",
        )
    data = field(context, builder, arrayty, array, "data")
    strides = contiguous_strides(context, builder, result, shape)
    return make_array(context, builder, result, data, shape, strides)


@registry.lower("array.transpose", types.Array, types.Any, types.VarArg(types.Any))
def _transpose(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    """With axes, Numba's makes arrays and a set."""
    view = View.of(context, builder, signature.args[0], args[0])
    ndim, order, seen = len(view.shape), [], I64(0)
    for axis in _integers(context, builder, signature.args[1:], args[1:]):
        from_end = builder.icmp_signed("<", axis, I64(0))
        order.append(builder.select(from_end, builder.add(axis, I64(ndim)), axis))
        inside = builder.icmp_unsigned("<", order[-1], I64(ndim))
        seen = builder.or_(seen, builder.select(inside, builder.shl(I64(1), order[-1]), I64(0)))
    each_once = builder.icmp_unsigned("==", seen, I64(2**ndim - 1 if len(order) == ndim else -1))
    context.call_conv.require(builder, each_once, ValueError, "axes don't match array")

    def pick(values: Sequence[ir.Value], axis: ir.Value) -> ir.Value:
        picked = values[0]
        for i, value in enumerate(values[1:], 1):
            picked = builder.select(builder.icmp_signed("==", axis, I64(i)), value, picked)
        return picked

    shape, strides = (
        [pick(of, axis) for axis in order[:ndim]] for of in (view.shape, view.strides)
    )
    return make_array(context, builder, signature.return_type, view.data, shape, strides)
