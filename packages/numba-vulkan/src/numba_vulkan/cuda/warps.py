"""Warp functions. The compiler makes warps of 32 lanes out of whatever subgroups a device has."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types

from numba_vulkan.cuda.declaring import accepting
from numba_vulkan.frontend.intrinsics.declaring import call
from numba_vulkan.frontend.intrinsics.grid import read

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


warpsize = 32

I32, I64 = ir.IntType(32), ir.IntType(64)
MASK = types.uint32
VALUES = (types.int32, types.uint32, types.int64, types.uint64, types.float32, types.float64)

vote = accepting(types.boolean(MASK, types.boolean))
shuffle = accepting(*(value(MASK, value, types.int32) for value in VALUES))


def _lane(builder: KernelBuilder) -> Any:
    rank = I32(0)
    for axis in (2, 1, 0):
        rank = builder.mul(rank, read(builder, "local_size", axis))
        rank = builder.add(rank, read(builder, "local_id", axis))
    return _wrap(builder, rank)


def _wrap(builder: KernelBuilder, lane: Any) -> Any:
    return builder.and_(lane, I32(warpsize - 1))


def _bits(builder: KernelBuilder, value: Any) -> Any:
    return builder.bitcast(value, I64 if value.type in (I64, ir.DoubleType()) else I32)


def _ballot(builder: KernelBuilder, mask: Any, predicate: Any) -> Any:
    return call(builder, "nv.warp.ballot", I32, [mask, predicate])


def _none(builder: KernelBuilder, mask: Any, predicate: Any) -> Any:
    return builder.icmp_unsigned("==", _ballot(builder, mask, predicate), I32(0))


def _fetch(builder: KernelBuilder, mask: Any, value: Any, lane: Any) -> Any:
    """`value` as `lane` has it, moved a word at a time."""
    bits = _bits(builder, value)
    result = bits.type(0)
    for shift in map(bits.type, range(0, bits.type.width, 32)):
        word = builder.trunc(builder.lshr(bits, shift), I32)
        word = call(builder, "nv.warp.shuffle", I32, [mask, word, lane])
        result = builder.or_(result, builder.shl(builder.zext(word, bits.type), shift))
    return builder.bitcast(result, value.type)


def _fetch_within(builder: KernelBuilder, mask: Any, value: Any, lane: Any) -> Any:
    """The same, or the thread's own `value` where `lane` lies outside the warp."""
    inside = builder.icmp_unsigned("<", lane, I32(warpsize))
    return _fetch(builder, mask, value, builder.select(inside, lane, _lane(builder)))


class LaneId:
    """The thread's lane, from 0 to 31. In a kernel it reads as a number."""

    _numba_type_ = types.int32

    def lower_value(self, context: TargetContext, builder: KernelBuilder) -> Any:
        return _lane(builder)

    def __repr__(self) -> str:
        return "cuda.laneid"


laneid = LaneId()


@accepting(MASK())
def lanemask_lt(builder: KernelBuilder) -> Any:
    """The mask of the lanes below this one."""
    return builder.sub(builder.shl(I32(1), _lane(builder)), I32(1))


@accepting(MASK())
def activemask(builder: KernelBuilder) -> Any:
    """The mask of the lanes that run this call together."""
    return call(builder, "nv.warp.active", I32, [])


@accepting(types.void(MASK))
def syncwarp(builder: KernelBuilder, mask: Any = 0xFFFFFFFF) -> None:
    """Wait for the lanes in `mask`, and order their memory accesses."""
    call(builder, "nv.warp.sync", ir.VoidType(), [mask])


@accepting(MASK(MASK, types.boolean))
def ballot_sync(builder: KernelBuilder, mask: Any, predicate: Any) -> Any:
    """The mask of the lanes in `mask` that passed true."""
    return _ballot(builder, mask, predicate)


@vote
def all_sync(builder: KernelBuilder, mask: Any, predicate: Any) -> Any:
    """Whether every lane in `mask` passed true."""
    return _none(builder, mask, builder.not_(predicate))


@vote
def any_sync(builder: KernelBuilder, mask: Any, predicate: Any) -> Any:
    """Whether a lane in `mask` passed true."""
    return builder.not_(_none(builder, mask, predicate))


@vote
def eq_sync(builder: KernelBuilder, mask: Any, predicate: Any) -> Any:
    """Whether the lanes in `mask` agree on `predicate`."""
    all_false = _none(builder, mask, predicate)
    return builder.or_(all_false, _none(builder, mask, builder.not_(predicate)))


@shuffle
def shfl_sync(builder: KernelBuilder, mask: Any, value: Any, src_lane: Any) -> Any:
    """`value` from the lane `src_lane`, modulo 32."""
    return _fetch(builder, mask, value, _wrap(builder, src_lane))


@shuffle
def shfl_up_sync(builder: KernelBuilder, mask: Any, value: Any, delta: Any) -> Any:
    """`value` from `delta` lanes below. The lowest lanes keep their own."""
    return _fetch_within(builder, mask, value, builder.sub(_lane(builder), _wrap(builder, delta)))


@shuffle
def shfl_down_sync(builder: KernelBuilder, mask: Any, value: Any, delta: Any) -> Any:
    """`value` from `delta` lanes above. The highest lanes keep their own."""
    return _fetch_within(builder, mask, value, builder.add(_lane(builder), _wrap(builder, delta)))


@shuffle
def shfl_xor_sync(builder: KernelBuilder, mask: Any, value: Any, lane_mask: Any) -> Any:
    """`value` from the lane ``laneid ^ lane_mask``."""
    return _fetch(builder, mask, value, builder.xor(_lane(builder), _wrap(builder, lane_mask)))


@accepting(*(MASK(MASK, value) for value in VALUES))
def match_any_sync(builder: KernelBuilder, mask: Any, value: Any) -> Any:
    """The mask of the lanes in `mask` whose `value` has the same bits as this one's."""
    bits = _bits(builder, value)
    alike = cgutils.alloca_once_value(builder, _ballot(builder, mask, cgutils.true_bit))
    with cgutils.for_range(builder, bits.type(bits.type.width)) as loop:
        bit = builder.trunc(builder.lshr(bits, loop.index), cgutils.bool_t)
        ones = _ballot(builder, mask, bit)
        agreeing = builder.select(bit, ones, builder.not_(ones))
        builder.store(builder.and_(builder.load(alike), agreeing), alike)
    return builder.load(alike)


@accepting(*(types.Tuple((MASK, types.boolean))(MASK, value) for value in VALUES))
def match_all_sync(builder: KernelBuilder, mask: Any, value: Any) -> Any:
    """The lanes and True if `value` has the same bits in all of `mask`, or else 0 and False."""
    bits = _bits(builder, value)
    lanes = _ballot(builder, mask, cgutils.true_bit)
    first = _fetch(builder, mask, bits, builder.cttz(lanes, cgutils.true_bit))
    same = _none(builder, mask, builder.icmp_unsigned("!=", bits, first))
    return cgutils.pack_struct(builder, [builder.select(same, lanes, I32(0)), same])
