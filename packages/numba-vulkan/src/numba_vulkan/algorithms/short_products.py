"""Small products of vectors and matrices, at the least cost to the host.

Loops over a triangle, as in a hand-written solver, give each product another length. Nothing here
is planned or compiled for a shape, so a new one costs no more than one seen before.
"""

from __future__ import annotations

import functools

import numpy as np

from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.matmul import multiply_add
from numba_vulkan.algorithms.stacks import bind, narrowing, stretch
from numba_vulkan.arrays.array import DeviceArray, unchecked
from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import shared
from numba_vulkan.frontend.intrinsics.grid import group_id, local_id
from numba_vulkan.frontend.intrinsics.sync import barrier
from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: One workgroup takes a whole sum, which bounds its length.
MOST_TERMS = 8192
_THREADS = 128


def short_product(a: DeviceArray, b: DeviceArray, stream: Stream) -> DeviceArray | None:
    """``a @ b`` for floats or complex numbers of one dtype, with one or two axes and no empty one.

    It is None if the memory is another library's, or the elements are not aligned.
    """
    dtype, terms, a_storage, b_storage = a.dtype, b.shape[0], a._storage, b._storage
    size = dtype.itemsize
    rows, a_row = (a.shape[0], a.strides[0]) if len(a.shape) == 2 else (1, 0)
    columns, b_column = (b.shape[1], b.strides[1]) if len(b.shape) == 2 else (1, 0)
    a_term, b_term = a.strides[-1], b.strides[0]
    places = a._offset | b._offset | a_row | a_term | b_term | b_column
    if places % size or a_storage.shared is not None or b_storage.shared is not None:
        return None
    left = right = stretch(a_storage, a_storage.address, a_storage.nbytes // size, dtype)
    if b_storage is not a_storage:
        right = stretch(b_storage, b_storage.address, b_storage.nbytes // size, dtype)
    results = rows * columns
    storage = Storage.allocate(stream.device, results * size)

    # Where memory runs from one result to the next, four neighbouring threads follow it.
    across = abs(b_column) < abs(b_term) if columns > 1 else 0 < abs(a_row) < abs(a_term)
    team = min(1 << (terms >> 2).bit_length(), _THREADS >> 2 if across else _THREADS)
    groups = 1 << ((results * team - 1) // _THREADS).bit_length()  # Each count is bound anew.
    bind(_summing(narrowing(left, right)), groups, _THREADS, stream)(
        stretch(storage, storage.address, results, dtype),
        left, a._offset // size, a_row // size, a_term // size,
        right, b._offset // size, b_column // size, b_term // size,
        columns, terms, team, across,
    )  # fmt: skip
    shape = a.shape[:-1] + b.shape[1:]
    strides = (columns * size, size)[2 - len(shape) :]
    return unchecked(storage, storage.address, shape, strides, dtype)


@functools.cache
def _summing(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow, fastmath={"contract"})
    def short_sums(
        c: np.ndarray,
        a: np.ndarray, a_start: int, a_row: int, a_term: int,
        b: np.ndarray, b_start: int, b_column: int, b_term: int,
        columns: int, terms: int, team: int, across: bool,
    ) -> None:  # fmt: skip
        """A team of threads works out each result."""
        sums = shared.array(_THREADS, c.dtype)
        thread, teams = local_id(0), _THREADS // team
        which = thread % teams if across else thread // team
        lane, apart = (thread // teams, teams) if across else (thread % team, 1)
        result = group_id(0) * teams + which
        row, column = divmod(result, columns)
        total = c.dtype.type(0)
        for term in range(lane, terms if result < len(c) else 0, team):
            x = a[np.uintp(a_start + row * a_row + term * a_term)]
            total = multiply_add(x, b[np.uintp(b_start + column * b_column + term * b_term)], total)
        reach = team >> 1
        while reach:
            sums[thread] = total
            barrier()
            if lane < reach:
                total += sums[thread + reach * apart]
            reach >>= 1
            barrier()
        if lane == 0 and result < len(c):
            c[result] = total

    return short_sums
