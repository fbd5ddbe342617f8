"""Time the first call of kernels that grow tenfold, beside Numba's own for the CPU."""

import argparse
import os

import numba
import numpy as np

import numba_vulkan as nv
from stopwatch import duration, once, print_table
from versus_cuda import NO_CACHES

STEPS = {
    "arithmetic": "v = v * x[(i + {n}) & 63] + x[{n} & 63]",
    "branches": "if x[(i + {n}) & 63] > v: out[i] += v; v = x[{n} & 63]",
    "loops": "for k in range(i & 3): v += x[(k + {n}) & 63]",
}


def function(step, count):
    lines = ["v = x[i]", *(step.format(n=n) for n in range(count)), "out[i] += v"]
    scope = {}
    exec("def work(i, x, out):\n    " + "\n    ".join(lines), scope)
    return scope["work"]


def first_calls(step, count):
    """The seconds on the device and on the CPU, whose results must agree."""
    on_device, on_cpu = nv.jit(function(step, count)), numba.njit(function(step, count))

    @nv.jit
    def kernel(x, out):
        on_device(nv.global_id(0), x, out)

    x = np.random.default_rng(0).random(64, np.float32)
    ours, theirs = np.zeros((2, 64), np.float32)
    times = (
        once(lambda: kernel.forall(64)(x, ours), nv.synchronize),
        once(lambda: [on_cpu(i, x, theirs) for i in range(64)], nv.synchronize),
    )
    np.testing.assert_array_equal(ours, theirs)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20, help="in the smaller kernel")
    count = parser.parse_args().steps
    os.environ.update(NO_CACHES)

    first_calls(STEPS["arithmetic"], 1)  # Starts both compilers.
    rows = []
    for name, step in STEPS.items():
        (small, cpu_small), (large, cpu_large) = (first_calls(step, n) for n in (count, 10 * count))
        growths = f"{large / small:.1f}", f"{cpu_large / cpu_small:.1f}"
        rows.append((name, duration(small), duration(large), *growths))
    print(f"On {nv.get_device().name}\n")
    print_table(["kernel", f"{count} steps", f"{10 * count} steps", "growth", "`njit`'s"], rows)


if __name__ == "__main__":
    main()
