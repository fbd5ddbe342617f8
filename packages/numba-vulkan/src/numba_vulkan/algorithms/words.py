"""Elements as unsigned words, so that one kernel moves or orders every dtype of a size."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import types

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.declaring import intrinsic
from numba_vulkan.frontend.intrinsics.grid import global_id

if TYPE_CHECKING:
    from llvmlite import ir
    from numba.core.typing import Signature

    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext

WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
#: Threads in a group, for kernels whose threads do not cooperate. Every device allows as many.
GROUP = 128

#: How a word's bits give its place in the order; see `ordered`.
Coding = tuple[np.unsignedinteger, ...]


def groups_for(count: int, each: int = GROUP) -> int:
    return -(-count // each)


def flat(array: DeviceArray, stream: Stream, dtype: np.dtype | None = None) -> DeviceArray:
    """The elements in C order on one axis, seen as `dtype`: a view if possible, or else a copy."""
    dtype = array.dtype if dtype is None else dtype
    if array.strides == (dtype.itemsize,) and array.dtype == dtype:
        return array
    if not array.is_c_contiguous():
        array = array.copy("C", stream)
    return array._view((array.nbytes // dtype.itemsize,), (dtype.itemsize,), dtype)


def absent(like: DeviceArray, dtype: np.dtype | None = None) -> DeviceArray:
    """An empty array for an argument that is not needed. None would cost another compilation."""
    dtype = like.dtype if dtype is None else dtype
    return like._view((0,), (dtype.itemsize,), dtype)


@intrinsic
def bit_count(typing: TypingContext, word: Any) -> Any:
    """The number of bits that are set, among the lowest 32."""

    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.ctpop(args[0])

    return types.int32(types.uint32), codegen


@functools.cache
def coding_of(dtype: np.dtype, descending: bool = False) -> Coding:
    if dtype.kind not in "biuf":
        raise TypeError(f"only booleans, integers and floats are ordered by bits, not {dtype}")
    top = 1 << (8 * dtype.itemsize - 1)
    ones, floats = 2 * top - 1, dtype.kind == "f"
    sign = top if floats else 0
    largest = int(np.array(np.inf, dtype).view(WORDS[dtype.itemsize])) if floats else ones
    flip = (top if dtype.kind in "if" else 0) ^ (ones if descending else 0)
    # Kernels hold a word in at least 32 bits.
    return tuple(map(WORDS[max(dtype.itemsize, 4)].type, (sign, largest, flip, ones)))


@kernel(narrow=False)
def ordered(word: Any, coding: Any) -> Any:
    """An unsigned key that ascends with the value. Both zeros share one, and NaN has the last."""
    sign, largest, flip, ones = coding
    register = type(ones)
    size = register(word & ~sign)
    key = register(((-size if register(word & sign) else size) ^ flip) & ones)
    return ones if size > largest else key


@kernel(narrow=False)
def _scramble(out: Any, mask: Any) -> None:
    i = global_id(0)
    if i < out.size:
        bits = np.uint32((i + 1) * 0x9E3779B1)
        bits = np.uint32((bits ^ (bits >> 15)) * np.uint32(0x85EBCA6B))
        out[i] = (bits ^ (bits >> 13)) & mask


def noise(size: int, dtype: np.dtype, stream: Stream, mask: int = 2**32 - 1) -> DeviceArray:
    """Input to time an algorithm on: random bits, with `mask` applied to each 32 of them."""
    words = empty((groups_for(size * dtype.itemsize, 4),), WORDS[4], stream.device)
    _scramble[groups_for(words.size), GROUP, stream](words, np.uint32(mask))
    return words._view((size,), (dtype.itemsize,), dtype)
