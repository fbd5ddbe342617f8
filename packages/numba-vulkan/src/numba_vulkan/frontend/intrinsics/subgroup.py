"""Operations among the threads that a device runs in lockstep.

A subgroup has the device's own width, from 1 to 128 lanes. Only the lanes that reach a call
together take part in it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import errors, types
from numba.core.typing import Signature

from numba_vulkan.frontend.intrinsics.declaring import call, named_intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


I1, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)

Emit = Callable[..., ir.Value]


def _declare(name: str, doc: str, definition: Callable[..., Any]) -> Any:
    definition.__name__, definition.__doc__ = name, doc
    return named_intrinsic(f"subgroup.{name}")(definition)


def _codegen(emit: Emit) -> Any:
    return lambda context, builder, signature, args: emit(builder, *args)


def _query(name: str, doc: str, returns: types.Type, result: ir.Type) -> Any:
    codegen = _codegen(lambda builder: call(builder, f"nv.subgroup.{name}", result))
    return _declare(name, doc, lambda typing: (returns(), codegen))


size = _query("size", "The number of lanes in a subgroup.", types.int32, I32)
lane = _query("lane", "This thread's index in its subgroup.", types.int32, I32)
elect = _query("elect", "True in the lowest active lane alone.", types.boolean, I1)


@named_intrinsic("subgroup.barrier")
def barrier(typing: TypingContext) -> Any:
    """Wait for the subgroup's other active lanes, and see what they wrote before."""

    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> None:
        call(builder, "nv.subgroup.barrier", ir.VoidType())

    return types.none(), codegen


def _vote(name: str, doc: str, returns: types.Type, emit: Emit) -> Any:
    return _declare(name, doc, lambda typing, predicate: (returns(types.boolean), _codegen(emit)))


def _ballot(builder: KernelBuilder, predicate: ir.Value) -> ir.Value:
    words = ir.Constant(ir.ArrayType(I32, 4), ir.Undefined)
    for i in range(4):
        word = call(builder, "nv.subgroup.ballot", I32, [predicate, I32(i)])
        words = builder.insert_value(words, word, i)
    return words


any = _vote(
    "any",
    "Whether the predicate holds in any active lane.",
    types.boolean,
    lambda builder, predicate: call(builder, "nv.subgroup.any", I1, [predicate]),
)
all = _vote(
    "all",
    "Whether the predicate holds in every active lane.",
    types.boolean,
    lambda builder, predicate: call(builder, "nv.subgroup.all", I1, [predicate]),
)
ballot = _vote(
    "ballot",
    "Four uint32: bit ``i % 32`` of word ``i // 32`` is lane ``i``'s predicate.",
    types.UniTuple(types.uint32, 4),
    _ballot,
)


def _operand(name: str, value: types.Type, integers_only: bool = False) -> types.Type:
    """The type in which `value` travels: subgroups take 32 and 64 bits."""
    value = types.unliteral(value)
    if isinstance(value, types.Boolean):
        return types.int32
    if isinstance(value, types.Integer):
        return value if value.bitwidth >= 32 else types.int32
    if isinstance(value, types.Float) and not integers_only:
        return value if value.bitwidth >= 32 else types.float32
    wanted = "an integer" if integers_only else "an integer or a float"
    raise errors.TypingError(f"subgroup.{name} takes {wanted}, not a {value}.")


def _read_lane(builder: KernelBuilder, value: ir.Value, source: ir.Value) -> ir.Value:
    # Vulkan leaves a read outside the subgroup undefined.
    inside = builder.icmp_unsigned("<", source, call(builder, "nv.subgroup.size", I32))
    source = builder.select(inside, source, call(builder, "nv.subgroup.lane", I32))
    name = f"nv.subgroup.shuffle.{value.type.intrinsic_name}"
    return call(builder, name, value.type, [value, source])


def _shuffle(name: str, doc: str, relative: str | None = None) -> Any:
    def emit(builder: KernelBuilder, value: ir.Value, source: ir.Value) -> ir.Value:
        if relative is not None:
            source = getattr(builder, relative)(call(builder, "nv.subgroup.lane", I32), source)
        return _read_lane(builder, value, source)

    def definition(typing: TypingContext, value: Any, lane: Any) -> Any:
        carried, returns = _operand(name, value), types.unliteral(value)
        if not isinstance(lane, types.Integer):
            raise errors.TypingError(f"subgroup.{name} takes an integer lane, not a {lane}.")

        def codegen(
            context: TargetContext,
            builder: KernelBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            return context.cast(builder, emit(builder, *args), carried, returns)

        return returns(carried, types.int32), codegen

    return _declare(name, f"{doc} Where there is no such lane, this one's.", definition)


shuffle = _shuffle("shuffle", "The value in the given lane.")
shuffle_up = _shuffle("shuffle_up", "The value that many lanes below this one.", "sub")
shuffle_down = _shuffle("shuffle_down", "The value that many lanes above this one.", "add")
shuffle_xor = _shuffle("shuffle_xor", "The value in this lane's index xor the given mask.", "xor")

#: The compiler's names of each operation, for signed, unsigned and float values.
_OPERATIONS = {
    "add": ("add", "add", "fadd"),
    "mul": ("mul", "mul", "fmul"),
    "min": ("smin", "umin", "fmin"),
    "max": ("smax", "umax", "fmax"),
    "and": ("and", "and"),
    "or": ("or", "or"),
    "xor": ("xor", "xor"),
}
_EXTENTS = {
    "reduce": "every active lane",
    "inclusive": "the active lanes up to this one",
    "exclusive": "the active lanes below this one",
}


def _combine(extent: str, operation: str) -> Any:
    name, spellings = f"{extent}_{operation}", _OPERATIONS[operation]

    def definition(typing: TypingContext, value: Any) -> Any:
        carried = _operand(name, value, integers_only=len(spellings) == 2)
        spelling = spellings[2 if isinstance(carried, types.Float) else not carried.signed]

        def emit(builder: KernelBuilder, x: ir.Value) -> ir.Value:
            symbol = f"nv.subgroup.{extent}.{spelling}.{x.type.intrinsic_name}"
            return call(builder, symbol, x.type, [x])

        return carried(carried), _codegen(emit)

    return _declare(name, f"`value` combined by {operation} over {_EXTENTS[extent]}.", definition)


reduce_add, inclusive_add, exclusive_add = (_combine(extent, "add") for extent in _EXTENTS)
reduce_mul, inclusive_mul, exclusive_mul = (_combine(extent, "mul") for extent in _EXTENTS)
reduce_min, inclusive_min, exclusive_min = (_combine(extent, "min") for extent in _EXTENTS)
reduce_max, inclusive_max, exclusive_max = (_combine(extent, "max") for extent in _EXTENTS)
reduce_and, inclusive_and, exclusive_and = (_combine(extent, "and") for extent in _EXTENTS)
reduce_or, inclusive_or, exclusive_or = (_combine(extent, "or") for extent in _EXTENTS)
reduce_xor, inclusive_xor, exclusive_xor = (_combine(extent, "xor") for extent in _EXTENTS)

__all__ = [
    *("size", "lane", "elect", "barrier", "any", "all", "ballot"),
    *("shuffle", "shuffle_up", "shuffle_down", "shuffle_xor"),
    *(f"{extent}_{operation}" for extent in _EXTENTS for operation in _OPERATIONS),
]
