"""Time each fork of examples/matmul.py, and the tuned kernel, against cuBLAS without TF32.

Needs CuPy and an NVIDIA GPU.
"""

import functools
import os
import sys
from pathlib import Path

import numpy as np

import numba_vulkan as nv
from stopwatch import duration, per_call, print_table

SIZE = 4096


def main():
    os.environ.update(CUPY_TF32="0", NVIDIA_TF32_OVERRIDE="0", NUMBA_VULKAN_CACHE="0")
    sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
    import cupy

    import matmul

    host = np.random.default_rng(0).random((3, SIZE, SIZE), np.float32)
    a, b, c = map(cupy.asarray, host)
    cublas = per_call(lambda: cupy.matmul(a, b, out=c), cupy.cuda.Device().synchronize, 10)
    expected = c.get()

    arrays = [nv.to_device(matrix) for matrix in host]
    launches = {
        f"fork {fork.values}": fork[matmul.grid(c.shape, *fork.values)]
        for fork in matmul.product.forks(*arrays)
    }
    times = {"cuBLAS": cublas}
    for name, launch in {**launches, "tuned": matmul.matmul}.items():
        arrays[2].copy_to_device(host[2])
        times[name] = per_call(functools.partial(launch, *arrays), nv.synchronize, 10)
        np.testing.assert_allclose(arrays[2].copy_to_host(), expected, rtol=1e-4)

    print(f"On {nv.get_device().name}\n")
    rows = [
        (name, duration(time), f"{2 * SIZE**3 / time / 1e12:.1f}", f"{cublas / time:.0%}")
        for name, time in times.items()
    ]
    print_table(["product", "time", "TFLOP/s", "of cuBLAS"], rows)


if __name__ == "__main__":
    main()
