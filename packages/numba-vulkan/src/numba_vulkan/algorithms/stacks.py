"""A stack of matrices, as the kernels of products, solvers and transforms take it.

Strides are plain arguments, so one compiled kernel serves every layout, and a block of a matrix
costs the host one small tuple.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.core import types
from numba.extending import overload

from numba_vulkan.algorithms.elementwise import assign
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray, empty, unchecked
from numba_vulkan.arrays.kinds import INDEX_LIMIT
from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.streams import Stream
from numba_vulkan.launch.dispatcher import VulkanDispatcher, jit


class Stack(NamedTuple):
    """Where the elements lie in `data`. Its user knows how many there are."""

    data: DeviceArray
    start: int
    #: The steps to the next matrix, row and column, in elements.
    matrix: int
    row: int
    column: int

    def at(self, row: int, column: int) -> Stack:
        """The matrices that have this element as their first."""
        data, start, matrix, down, across = self
        return Stack(data, start + row * down + column * across, matrix, down, across)

    def transposed(self) -> Stack:
        return Stack(self.data, self.start, self.matrix, self.column, self.row)


@jit
def place(stack: Stack, matrix: int, row: int, column: int) -> np.uintp:
    """An element's index in the data. Unsigned, so that no code counts it from the end."""
    return np.uintp(stack.start + matrix * stack.matrix + row * stack.row + column * stack.column)


def multiply_add(x: complex, y: complex, total: complex) -> complex:
    return total + x * y


@overload(multiply_add, target="vulkan", strict=False)
def _multiply_add(x: types.Type, y: types.Type, total: types.Type) -> Callable[..., complex]:
    def in_four_steps(x: complex, y: complex, total: complex) -> complex:
        return complex(
            total.real + x.real * y.real - x.imag * y.imag,
            total.imag + x.real * y.imag + x.imag * y.real,
        )

    def plainly(x: complex, y: complex, total: complex) -> complex:
        return total + x * y

    return in_four_steps if isinstance(x, types.Complex) else plainly


def stack_of(array: DeviceArray, shape: tuple[int, int, int], stream: Stream) -> Stack:
    """``array.reshape(shape)``, which is a copy if the strides allow no view."""
    size = array.dtype.itemsize
    found = _steps(_Strided(array.shape, array.strides, size), shape)
    if found is None or array.address % size:
        return Stack(aligned_line(array, stream), 0, shape[1] * shape[2], shape[2], 1)
    length, start, matrix, row, column = found
    data = stretch(array._storage, array.address - start * size, length, array.dtype)
    return Stack(data, start, matrix, row, column)


class _Strided(NamedTuple):
    shape: layout.Shape
    strides: layout.Shape
    itemsize: int


@functools.lru_cache(maxsize=1024)
def _steps(array: _Strided, shape: tuple[int, int, int]) -> layout.Shape | None:
    """How many elements the array reaches over, which of them is its first, and its steps."""
    strides = layout.reshaped_strides(array, shape)
    if strides is None or math.gcd(array.itemsize, *strides) != array.itemsize:
        return None
    low, high = layout.reach(array)
    return tuple(nbytes // array.itemsize for nbytes in (high - low, -low, *strides))


def stretch(storage: Storage, address: int, length: int, dtype: np.dtype) -> DeviceArray:
    """Contiguous elements, with their kind, which a launch would take long to work out."""
    data = unchecked(storage, address, (length,), (dtype.itemsize,), dtype)
    kinds, key = storage.device._kinds, (dtype, address % 16, length < INDEX_LIMIT)
    vars(data)["_kind"] = kinds.get(key) or kinds.setdefault(key, data._kind)
    return data


def new_stack(shape: tuple[int, int, int], like: DeviceArray) -> Stack:
    """Undefined matrices in C order, with the dtype and device of `like`."""
    count, rows, columns = shape
    length, dtype = count * rows * columns, like.dtype
    storage = Storage.allocate(like.device, length * dtype.itemsize)
    return Stack(stretch(storage, storage.address, length, dtype), 0, rows * columns, columns, 1)


def unstacked(stack: Stack, shape: layout.Shape) -> DeviceArray:
    """A view of the matrices, with any number of axes before the last two."""
    size = stack.data.itemsize
    leading = layout.packed_strides(shape[:-2], stack.matrix * size)
    strides = (*leading, stack.row * size, stack.column * size)
    return stack.data._view(shape, strides, offset=stack.start * size)


def aligned_line(array: DeviceArray, stream: Stream) -> DeviceArray:
    """The elements in C order on one axis, aligned to their size: a view, or else a copy."""
    if not array.is_c_contiguous() or array.address % array.itemsize:
        packed = empty(array.shape, array.dtype, array.device)
        assign(packed, array, stream)
        array = packed
    return stretch(array._storage, array.address, array.size, array.dtype)


def narrowing(*operands: Stack | DeviceArray) -> bool | str:
    """The option `narrow` of a kernel that takes these stacks and flat arrays."""
    for operand in operands:
        data = operand.data if isinstance(operand, Stack) else operand
        # Indices run up to a tile beyond an array's end before they are tested.
        if data.shape[0] >= INDEX_LIMIT // 2 or data.dtype.char in "lLqQ":
            return False
    return "ints"


def bind(
    kernel: VulkanDispatcher, groups: int, threads: int, stream: Stream
) -> Callable[..., None]:
    """The launch. Leaving threads unmerged spares a compilation for each size of grid."""
    return kernel[groups, threads, stream].with_options(merge=1)
