"""A thread's place in the grid, and the barriers of its block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import errors, types
from numba.core.datamodel import models, register_default
from numba.core.typing import Signature
from numba.core.typing.templates import AttributeTemplate

from numba_vulkan.cuda.declaring import accepting
from numba_vulkan.frontend.intrinsics.declaring import call, intrinsic
from numba_vulkan.frontend.intrinsics.grid import read
from numba_vulkan.frontend.target.descriptor import lowering_registry, typing_registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


AXES = ("x", "y", "z")
I32 = ir.IntType(32)


class Dim3Type(types.Dummy):
    """The type of ``threadIdx`` and its like. It says which one, so the value holds nothing."""

    def __init__(self, name: str, quantity: str) -> None:
        super().__init__(f"Dim3({name})")
        self.quantity = quantity


register_default(Dim3Type)(models.OpaqueModel)


@typing_registry.register_attr
class Dim3Attributes(AttributeTemplate):
    key = Dim3Type

    def generic_resolve(self, dim3: Dim3Type, attribute: str) -> Any:
        return types.int32 if attribute in AXES else None


@lowering_registry.lower_getattr_generic(Dim3Type)
def lower_axis(
    context: TargetContext, builder: KernelBuilder, dim3: Dim3Type, value: Any, attribute: str
) -> Any:
    return read(builder, dim3.quantity, AXES.index(attribute))


class Dim3:
    """Three numbers, ``x``, ``y`` and ``z``, that exist only in a kernel."""

    def __init__(self, name: str, quantity: str) -> None:
        self._name, self._numba_type_ = name, Dim3Type(name, quantity)

    def __getattr__(self, name: str) -> int:
        hint = "can be read only in a kernel" if name in AXES else "does not exist"
        raise AttributeError(f"the attribute {name!r} of a Dim3 {hint}")

    def __repr__(self) -> str:
        return f"cuda.{self._name}"


threadIdx = Dim3("threadIdx", "local_id")
blockIdx = Dim3("blockIdx", "group_id")
blockDim = Dim3("blockDim", "local_size")
gridDim = Dim3("gridDim", "num_groups")


def _along_axes(quantity: str, ndim: Any) -> Any:
    if not isinstance(ndim, types.IntegerLiteral):
        raise errors.RequireLiteralValue(f"the number of axes must be a constant, not {ndim}")
    count = ndim.literal_value
    if count not in (1, 2, 3):
        raise errors.NumbaValueError(f"a grid has 1, 2 or 3 axes, not {count}")
    result = types.int64 if count == 1 else types.UniTuple(types.int64, count)

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> Any:
        values = [read(builder, quantity, axis) for axis in range(count)]
        return values[0] if count == 1 else context.make_tuple(builder, result, values)

    return result(ndim), lower


@intrinsic
def grid(typing_context: TypingContext, ndim: Any) -> Any:
    """The thread's position in the whole grid: a number if `ndim` is 1, or else a tuple."""
    return _along_axes("global_id", ndim)


@intrinsic
def gridsize(typing_context: TypingContext, ndim: Any) -> Any:
    """The grid's extent in threads: a number if `ndim` is 1, or else a tuple."""
    return _along_axes("global_size", ndim)


def _count(builder: KernelBuilder, flag: Any) -> Any:
    return call(builder, "nv.barrier.count", I32, [flag])


@accepting(types.int32(types.boolean))
def syncthreads_count(builder: KernelBuilder, predicate: Any) -> Any:
    """Wait for the block, and return how many of its threads passed true."""
    return _count(builder, predicate)


@accepting(types.int32(types.boolean))
def syncthreads_and(builder: KernelBuilder, predicate: Any) -> Any:
    """Wait for the block, and return 1 if all of its threads passed true, or else 0."""
    failed = _count(builder, builder.not_(predicate))
    return builder.zext(builder.icmp_unsigned("==", failed, I32(0)), I32)


@accepting(types.int32(types.boolean))
def syncthreads_or(builder: KernelBuilder, predicate: Any) -> Any:
    """Wait for the block, and return 1 if any of its threads passed true, or else 0."""
    return builder.zext(builder.icmp_unsigned("!=", _count(builder, predicate), I32(0)), I32)


@accepting(types.void(types.uint32))
def nanosleep(builder: KernelBuilder, ns: Any) -> None:
    """Return at once. CUDA promises a pause of 0 to ``2 * ns``, and Vulkan has none."""
