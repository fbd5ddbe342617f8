"""Fused attention in float16 on matrix cores: softmax(Q K^T / sqrt(d)) V in one kernel.

The scores never reach global memory. A workgroup takes some queries, and walks over the keys a
block at a time. Each thread keeps the largest score of one query so far, and the sum of its
weights; whenever the largest grows, what has been summed is scaled down to match.

    python examples/attention.py [HEADS [LENGTH]]
"""

import math
import sys
import time

import numpy as np

import numba_vulkan as nv

FEATURES = 64
#: The queries of a workgroup, one for each thread, and the keys in a block.
QUERIES, KEYS = 64, 32
#: Rows in shared memory are 16 bytes longer than they need be, to spread them over its banks.
WIDE, NARROW, ODD = FEATURES + 8, KEYS + 8, KEYS + 1
SCALE = np.float32(math.log2(math.e) / math.sqrt(FEATURES))


@nv.jit
def bring(block, rows, first):
    """The workgroup copies rows to `block`, with the last one for any beyond the end."""
    target, source = block.view(np.uint32), rows.view(np.uint32)
    for turn in range(len(block) * 8 // QUERIES):
        row, run = divmod(nv.local_id(0) + turn * QUERIES, 8)
        at = np.uintp(min(first + row, len(rows) - 1))
        for word in range(4):  # These four become one load and one store.
            target[row, 4 * run + word] = source[at, 4 * run + word]


@nv.jit(fastmath=True)
def scaled(value, row, factors):
    return value * factors[np.uintp(row)]


@nv.jit(fastmath=True)
def attention(q, k, v, out):
    head, first, me = nv.group_id(1), nv.group_id(0) * QUERIES, nv.local_id(0)
    queries = nv.shared.array((QUERIES, WIDE), np.float16)
    keys = nv.shared.array((KEYS, WIDE), np.float16)
    values = nv.shared.array((KEYS, WIDE), np.float16)
    scores = nv.shared.array((QUERIES, ODD), np.float32)
    weights = nv.shared.array((QUERIES, NARROW), np.float16)
    factors = nv.shared.array(QUERIES, np.float32)
    mine = nv.local.array(KEYS, np.float32)
    top = me // 32 * 32  # The first query of this thread's warp.

    bring(queries, q[head], first)
    sums = nv.matrix.zeros((32, FEATURES), np.float32)
    rows = nv.matrix.rows(sums) + top
    largest, total = np.float32(-np.inf), np.float32(0)
    for start in range(0, k.shape[1], KEYS):
        bring(keys, k[head], start)
        bring(values, v[head], start)
        nv.barrier()
        tile = nv.matrix.multiply_add(
            nv.matrix.window(queries, top, 0, (32, FEATURES)),
            nv.matrix.window(keys.T, 0, 0, (FEATURES, KEYS)),
            nv.matrix.zeros((32, KEYS), np.float32),
        )
        nv.matrix.store(scores, top, 0, tile * SCALE)
        nv.barrier()

        for j in range(k.shape[1] - start, KEYS):  # The last block may lack some keys.
            scores[me, np.uintp(j)] = -np.inf
        before = largest
        for j in range(KEYS):
            mine[j] = scores[me, j]
            largest = max(largest, mine[j])
        factors[me] = np.exp2(before - largest)
        total *= factors[me]
        for j in range(KEYS):
            weight = np.exp2(mine[j] - largest)
            weights[me, j] = weight
            total += weight
        nv.barrier()

        sums = nv.matrix.multiply_add(
            nv.matrix.window(weights, top, 0, (32, KEYS)),
            nv.matrix.window(values, 0, 0, (KEYS, FEATURES)),
            nv.matrix.map(scaled, sums, rows, factors),
        )
        nv.barrier()
    factors[me] = np.float32(1) / total
    nv.barrier()
    nv.matrix.store(out[head], first + top, 0, nv.matrix.map(scaled, sums, rows, factors))


def with_numpy(q, k, v):
    q, k, v = (x.astype(np.float32) for x in (q, k, v))
    scores = q @ k.T / math.sqrt(FEATURES)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights @ v / weights.sum(axis=1, keepdims=True)


def milliseconds(run, wait, repeats):
    run()
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    wait()
    return (time.perf_counter() - start) / repeats * 1e3


def with_pytorch(arrays, repeats):
    """PyTorch's time, if it is installed and has a GPU."""
    try:
        import torch
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None
    tensors = [torch.from_numpy(x).cuda()[None] for x in arrays]
    fused = torch.nn.functional.scaled_dot_product_attention
    return milliseconds(lambda: fused(*tensors), torch.cuda.synchronize, repeats)


def main(heads, length, repeats):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal((heads, length, FEATURES)).astype(np.float16) for _ in range(3)]
    q, k, v = map(nv.to_device, arrays)
    out = nv.device_array_like(q)
    launch = attention[(-(-length // QUERIES), heads), QUERIES]
    times = {
        "ours": milliseconds(lambda: launch(q, k, v, out), nv.synchronize, repeats),
        "PyTorch": with_pytorch(arrays, repeats),
    }
    expected = with_numpy(*(x[-1] for x in arrays))
    np.testing.assert_allclose(out.copy_to_host()[-1], expected, rtol=2e-3, atol=5e-4)
    print(f"{heads} heads of {length} x {FEATURES} on {nv.get_device().name}: agrees with NumPy")
    for name, ms in times.items():
        if ms is not None:
            print(
                f"{name:8} {ms:9.3f} ms {4 * heads * length**2 * FEATURES / ms / 1e9:8.2f} TFLOP/s"
            )


if __name__ == "__main__":
    heads, length, repeats = (2, 75, 1) if nv.get_device().features.is_cpu else (32, 4096, 20)
    given = [int(argument) for argument in sys.argv[1:]]
    main(*given, *(heads, length)[len(given) :], repeats)
