"""Tune a matrix product between two kernels, and check it against NumPy.

The choice is stored, so a second run times nothing.
"""

import sys

import numpy as np

import numba_vulkan as nv

TILE = 8
#: A thread of `blocked` computes this many rows and columns.
BLOCK = 4


@nv.jit
def tiled(a, b, c):
    """One element a thread, through tiles in shared memory."""
    a_tile = nv.shared.array((TILE, TILE), np.float32)
    b_tile = nv.shared.array((TILE, TILE), np.float32)
    x, y = nv.local_id(0), nv.local_id(1)
    column, row = nv.global_id(0), nv.global_id(1)
    total = np.float32(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, start + x]
        b_tile[y, x] = b[start + y, column]
        nv.barrier()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        nv.barrier()
    c[row, column] = total


@nv.jit
def blocked(a, b, c):
    """A block of elements a thread, summed in registers."""
    column, row = nv.global_id(0) * BLOCK, nv.global_id(1) * BLOCK
    totals = nv.local.array((BLOCK, BLOCK), np.float32)
    totals[:] = 0
    for k in range(a.shape[1]):
        for i in range(BLOCK):
            for j in range(BLOCK):
                totals[i, j] += a[row + i, k] * b[k, column + j]
    for i in range(BLOCK):
        for j in range(BLOCK):
            c[row + i, column + j] = totals[i, j]


@nv.autotune(key=lambda a, b, c: (a.shape, b.shape))
def product(a, b, c):
    """c = a @ b, where every side is a multiple of 32. matmul.py takes any shape."""
    m, n = c.shape
    span = TILE * BLOCK
    yield "tiled", lambda: tiled[(n // TILE, m // TILE), (TILE, TILE)](a, b, c)
    yield "blocked", lambda: blocked[(n // span, m // span), (TILE, TILE)](a, b, c)


def main():
    device = nv.get_device()
    n = 256 if nv.list_devices()[device.index].kind == "cpu" else 2048
    print(f"device: {device.name}")
    print(f"job:    a {n} x {n} float32 matrix product")

    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    c = nv.device_array((n, n), np.float32)
    product(nv.to_device(a), nv.to_device(b), c)

    for name, seconds in product.timings.items():
        print(f"timed:  {name:8}{seconds * 1e3:8.3f} ms {2 * n**3 / seconds / 1e9:10.1f} GFLOP/s")
    (choice,) = product.choices.values()
    print(f"choice: {choice}" + ("" if product.timings else " (stored, so nothing was timed)"))

    error = np.abs(c.copy_to_host() / (a @ b) - 1).max()
    if not error < 1e-4:
        sys.exit(f"result: WRONG, {error:.1e} away from NumPy's")
    print(f"result: matches NumPy within {error:.1e}")


if __name__ == "__main__":
    main()
