"""Kernels that the tests of arrays and launches share, so that each compiles once."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numba_vulkan as nv


@nv.jit
def increment(a):
    i = nv.global_id(0)
    if i < len(a):
        a[i] += 1


@nv.jit
def add(x, out):
    i = nv.global_id(0)
    if i < len(out):
        out[i] += x[i]


@nv.jit
def store(out, value):
    out[0] = value


@nv.jit
def running_sum(earlier, later):
    """Its result shows whether `later` is `earlier` moved along by one."""
    for i in range(len(later)):
        later[i] += earlier[i]


@nv.jit
def store_positive(out, value):
    out[0] = value
    if value < 0:
        raise ValueError("negative")


def run_python(script, **environment):
    """Run a script in a process of its own, with ``np``, ``nv`` and these kernels."""
    prelude = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "import os, numpy as np, numba_vulkan as nv\nfrom launch_kernels import *\n"
    )
    command = [sys.executable, "-c", prelude + textwrap.dedent(script)]
    env = {**os.environ, **environment}
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)
