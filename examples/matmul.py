"""A float32 matrix product for any shape, written once and tuned through forks.

    python examples/matmul.py [SIZE]

A workgroup of 16 x 16 threads walks along the inner dimension, a slab at a time through shared
memory. Each thread sums a block of the result in registers. The best block depends on the device
and the shapes, so the kernel forks on its sides, and its first launch tunes.
"""

import sys
import time

import numpy as np

import numba_vulkan as nv
from nv_autotune.forks import autotune

SIDE = 16
THREADS = SIDE * SIDE
#: How much of the inner dimension a slab holds.
DEPTH = 8
#: A thread's rows and columns come in runs of this many, which a GPU reads in one access.
RUN = 4


@nv.jit
def place(thread, index):
    """Where in the workgroup's block a thread has its row or column number `index`."""
    return (index // RUN * SIDE + thread) * RUN + index % RUN


@nv.jit
def fetch(matrix, top, left, width, thread, share):
    """Read a thread's share of a slab, with zeros beyond the matrix."""
    step = THREADS // width
    row, column = top + thread // width, left + thread % width
    for i in range(len(share)):
        inside = row + i * step < matrix.shape[0] and column < matrix.shape[1]
        share[i] = matrix[row + i * step, column] if inside else np.float32(0)


@nv.jit(fastmath={"contract"})
def product(a, b, c):
    rows = autotune(16, 8, 4)
    columns = autotune(8, 4)

    # Transposed, so that a run of rows is contiguous, and padded against bank conflicts.
    a_slab = nv.shared.array((DEPTH, SIDE * rows + RUN), np.float32)
    b_slab = nv.shared.array((DEPTH, SIDE * columns), np.float32)
    a_share = nv.local.array(rows * DEPTH // SIDE, np.float32)
    b_share = nv.local.array(columns * DEPTH // SIDE, np.float32)
    totals = nv.local.array((rows, columns), np.float32)

    x, y = nv.local_id(0), nv.local_id(1)
    thread = y * SIDE + x
    width = SIDE * columns
    top, left = nv.group_id(1) * SIDE * rows, nv.group_id(0) * width

    for i in range(rows):
        for j in range(columns):
            totals[i, j] = 0
    fetch(a, top, 0, DEPTH, thread, a_share)
    fetch(b, 0, left, width, thread, b_share)

    for start in range(0, a.shape[1], DEPTH):
        for i in range(len(a_share)):
            a_slab[thread % DEPTH, i * (THREADS // DEPTH) + thread // DEPTH] = a_share[i]
        for i in range(len(b_share)):
            b_slab[i * (THREADS // width) + thread // width, thread % width] = b_share[i]
        nv.barrier()
        # The next slabs travel while these are multiplied.
        fetch(a, top, start + DEPTH, DEPTH, thread, a_share)
        fetch(b, start + DEPTH, left, width, thread, b_share)
        for k in range(DEPTH):
            for i in range(rows):
                for j in range(columns):
                    totals[i, j] += a_slab[k, place(y, i)] * b_slab[k, place(x, j)]
        nv.barrier()

    for i in range(rows):
        for j in range(columns):
            row, column = top + place(y, i), left + place(x, j)
            if row < c.shape[0] and column < c.shape[1]:
                c[row, column] = totals[i, j]


def grid(shape, rows, columns):
    """The workgroups that cover a result of this shape, and their size."""
    return (-(-shape[1] // (SIDE * columns)), -(-shape[0] // (SIDE * rows))), (SIDE, SIDE)


def matmul(a, b, c):
    """c = a @ b, for NumPy or device arrays."""
    if (a.shape[0], a.shape[1], b.shape[1]) != (c.shape[0], b.shape[0], c.shape[1]):
        raise ValueError(f"{a.shape} times {b.shape} does not give {c.shape}")
    product[lambda rows, columns: grid(c.shape, rows, columns)](a, b, c)


def main(size=None):
    device = nv.get_device()
    n = size or (200 if nv.list_devices()[device.index].kind == "cpu" else 4096)
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    arrays = nv.to_device(a), nv.to_device(b), nv.device_array((n, n), np.float32)
    matmul(*arrays)
    np.testing.assert_allclose(arrays[2].copy_to_host(), a @ b, rtol=1e-4)

    start = time.perf_counter()
    matmul(*arrays)
    nv.synchronize()
    seconds = time.perf_counter() - start
    (choice,) = product.choices.values()
    print(f"{device.name}: rows, columns = {choice}")
    print(f"{n} x {n} in {seconds * 1e3:.2f} ms, {2 * n**3 / seconds / 1e9:,.1f} GFLOP/s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
