"""Time the first call of a `cache=True` kernel in a process that compiles it, and in the next."""

import os
import subprocess
import sys
import tempfile

import numpy as np

import numba_vulkan as nv
from stopwatch import duration, once, print_table

PAIRS = 3
#: Ours and the drivers' own, all empty at first.
CACHES = ("NUMBA_VULKAN_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")


@nv.jit(cache=True)
def saxpy(scale, x, y):
    i = nv.global_id(0)
    if i < len(x):
        y[i] += scale * x[i]


def first_call():
    x, y = np.ones((2, 1024), np.float32)
    opening = once(nv.get_device, lambda: None)
    call = once(lambda: saxpy.forall(x.size)(np.float32(2), x, y), nv.synchronize)
    np.testing.assert_array_equal(y, 3)
    print(opening, call)


def two_processes():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | dict.fromkeys(CACHES, folder)
        # A driver is probed once, which is no part of either figure.
        probe = "import numba_vulkan; numba_vulkan.get_device().features"
        subprocess.run([sys.executable, "-c", probe], env=environment, check=True)
        command = [sys.executable, __file__, "--child"]
        outputs = [subprocess.check_output(command, env=environment) for _ in range(2)]
    return [[float(word) for word in output.split()] for output in outputs]


def main():
    (opening, cold), (_, cached) = np.median([two_processes() for _ in range(PAIRS)], axis=0)
    times = map(duration, (opening, cold, cached))
    print_table(
        ["opening the device", "cold", "cached", "ratio"], [(*times, f"{cached / cold:.2f}")]
    )


if __name__ == "__main__":
    first_call() if "--child" in sys.argv else main()
