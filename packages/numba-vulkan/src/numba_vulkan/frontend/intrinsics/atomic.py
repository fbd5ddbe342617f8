"""Atomic operations on an element of a global or shared array. Each returns the old value.

They order nothing else: a lock or a ticket needs a `fence` too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import errors, types
from numba.core.typing import Signature

from numba_vulkan.frontend.intrinsics.declaring import named_intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


__all__ = [
    "add",
    "and_",
    "cas",
    "compare_and_swap",
    "dec",
    "exch",
    "inc",
    "max",
    "min",
    "nanmax",
    "nanmin",
    "or_",
    "sub",
    "xor",
]

_RELAXED = "monotonic"

#: An operation of LLVM's ``atomicrmw``, or a function that emits what it has none for.
Update = str | Callable[["KernelBuilder", ir.Value, ir.Value], ir.Value]


def _kind(dtype: types.Type) -> str | None:
    if not isinstance(dtype, types.Integer | types.Float) or dtype.bitwidth < 32:
        return None
    return "float" if isinstance(dtype, types.Float) else "signed" if dtype.signed else "unsigned"


def _whole(index: Any) -> Any:
    """numba.cuda converts floats in a tuple of indices, which mixing int64 and uint64 gives."""
    if not isinstance(index, types.BaseTuple):
        return index
    return types.Tuple([types.intp if isinstance(i, types.Float) else i for i in index])


def _check(name: str, kinds: Any, array: Any, index: Any, *values: Any) -> None:
    if not isinstance(array, types.Array):
        raise errors.TypingError(f"{name} takes an array and an index into it, not a {array}.")
    if _kind(array.dtype) not in kinds:
        floats = " and floats" if "float" in kinds else ""
        integers = "integers" if "signed" in kinds else "unsigned integers"
        raise errors.TypingError(
            f"{name} works on {integers}{floats} of 32 and 64 bits, not on {array.dtype}."
        )
    if not (array.mutable and array.aligned):
        raise errors.TypingError(f"{name} needs an array that is writable and aligned.")
    indices = index.types if isinstance(index, types.BaseTuple) else (index,)
    if len(indices) != array.ndim or not all(isinstance(i, types.Integer) for i in indices):
        raise errors.TypingError(
            f"{name} needs {array.ndim} integer indices for this array, not {index}."
        )
    for value in values:
        if not isinstance(value, types.Integer | types.Float | types.Boolean):
            raise errors.TypingError(f"{name} takes a real number as its value, not a {value}.")


def _pointer(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    from numba_vulkan.frontend.lowering.indexing import element_pointer

    return element_pointer(context, builder, *signature.args[:2], *args[:2])


def _declare(name: str, doc: str, **updates: Update) -> Any:
    def definition(typing: TypingContext, ary: Any, idx: Any, val: Any) -> Any:
        idx = _whole(idx)
        _check(f"atomic.{name}", updates, ary, idx, val)
        update = updates[str(_kind(ary.dtype))]

        def codegen(
            context: TargetContext,
            builder: KernelBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            pointer = _pointer(context, builder, signature, args)
            if isinstance(update, str):
                return builder.atomic_rmw(update, pointer, args[2], _RELAXED)
            return update(builder, pointer, args[2])

        return ary.dtype(ary, idx, ary.dtype), codegen

    definition.__name__, definition.__doc__ = name, doc
    return named_intrinsic(f"atomic.{name}")(definition)


def _as_bits(builder: KernelBuilder, pointer: ir.Value, *values: ir.Value) -> list[ir.Value]:
    bits = ir.IntType(64 if str(values[0].type) in ("double", "i64") else 32)
    return [builder.bitcast(pointer, bits.as_pointer())] + [
        builder.bitcast(value, bits) for value in values
    ]


def _swap(builder: KernelBuilder, pointer: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    outcome = builder.cmpxchg(*_as_bits(builder, pointer, old, new), _RELAXED, _RELAXED)
    return builder.bitcast(builder.extract_value(outcome, 0), old.type)


def _exchange_float(builder: KernelBuilder, pointer: ir.Value, value: ir.Value) -> ir.Value:
    old = builder.atomic_rmw("xchg", *_as_bits(builder, pointer, value), _RELAXED)
    return builder.bitcast(old, value.type)


def _replace_if(relation: str, replaces_nan: bool) -> Update:
    """Store the value as long as it stands in `relation` to the element. NaN is never stored."""

    def update(builder: KernelBuilder, pointer: ir.Value, value: ir.Value) -> ir.Value:
        cell, new = _as_bits(builder, pointer, value)
        first, start = builder.load_atomic(cell, _RELAXED, new.type.width // 8), builder.block
        test, attempt, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)

        builder.position_at_end(test)
        seen = builder.phi(new.type)
        old = builder.bitcast(seen, value.type)
        compare = builder.fcmp_unordered if replaces_nan else builder.fcmp_ordered
        wins = builder.and_(compare(relation, value, old), builder.fcmp_ordered("==", value, value))
        builder.cbranch(wins, attempt, done)

        builder.position_at_end(attempt)
        outcome = builder.cmpxchg(cell, seen, new, _RELAXED, _RELAXED)
        seen.add_incoming(first, start)
        seen.add_incoming(builder.extract_value(outcome, 0), attempt)
        builder.cbranch(builder.extract_value(outcome, 1), done, test)
        builder.position_at_end(done)
        return old

    return update


add = _declare("add", "``ary[idx] += val``", signed="add", unsigned="add", float="fadd")
sub = _declare(
    "sub",
    "``ary[idx] -= val``",
    signed="sub",
    unsigned="sub",
    float=lambda builder, cell, x: builder.atomic_rmw("fadd", cell, builder.fneg(x), _RELAXED),
)
and_ = _declare("and_", "``ary[idx] &= val``", signed="and", unsigned="and")
or_ = _declare("or_", "``ary[idx] |= val``", signed="or", unsigned="or")
xor = _declare("xor", "``ary[idx] ^= val``", signed="xor", unsigned="xor")
exch = _declare("exch", "``ary[idx] = val``", signed="xchg", unsigned="xchg", float=_exchange_float)
inc = _declare("inc", "Add 1, or go back to 0 from `val` and above.", unsigned="uinc_wrap")
dec = _declare("dec", "Take 1 away, or go to `val` from 0 and above it.", unsigned="udec_wrap")
min = _declare(
    "min",
    "Keep the lesser of the element and `val`. If either is NaN, the element stays.",
    signed="min",
    unsigned="umin",
    float=_replace_if("<", replaces_nan=False),
)
max = _declare(
    "max",
    "Keep the greater of the element and `val`. If either is NaN, the element stays.",
    signed="max",
    unsigned="umax",
    float=_replace_if(">", replaces_nan=False),
)
nanmin = _declare(
    "nanmin",
    "Like `min`, but an element that is NaN gives way to a number.",
    signed="min",
    unsigned="umin",
    float=_replace_if("<", replaces_nan=True),
)
nanmax = _declare(
    "nanmax",
    "Like `max`, but an element that is NaN gives way to a number.",
    signed="max",
    unsigned="umax",
    float=_replace_if(">", replaces_nan=True),
)
_EVERY_KIND = ("signed", "unsigned", "float")


@named_intrinsic("atomic.cas")
def cas(typing: TypingContext, ary: Any, idx: Any, old: Any, val: Any) -> Any:
    """Store `val` in ``ary[idx]`` if that has the bits of `old`."""
    idx = _whole(idx)
    _check("atomic.cas", _EVERY_KIND, ary, idx, old, val)

    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        return _swap(builder, _pointer(context, builder, signature, args), *args[2:])

    return ary.dtype(ary, idx, ary.dtype, ary.dtype), codegen


@named_intrinsic("atomic.compare_and_swap")
def compare_and_swap(typing: TypingContext, ary: Any, old: Any, val: Any) -> Any:
    """`cas` on the first element of a one-dimensional array."""
    _check("atomic.compare_and_swap", _EVERY_KIND, ary, types.intp, old, val)

    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        first = _pointer(
            context, builder, types.none(ary, types.intp), (args[0], ir.IntType(64)(0))
        )
        return _swap(builder, first, *args[1:])

    return ary.dtype(ary, ary.dtype, ary.dtype), codegen
