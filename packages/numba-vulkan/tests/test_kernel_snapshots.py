"""The SPIR-V of a few kernels, committed as text so that a change to the compiler shows in a diff.

Run this file with ``UPDATE_SNAPSHOTS=1`` to rewrite them.
"""

import os
import shutil
import subprocess
from pathlib import Path

import llvmlite.binding
import pytest
from numba import float32, int32, uint8

import numba_vulkan as nv
from numba_vulkan.narrowing import Mode

FOLDER = Path(__file__).with_name("snapshots")
LLVM = f"; LLVM {llvmlite.binding.llvm_version_info[0]}\n"


def saxpy(a, x, y):
    i = nv.global_id(0)
    if i < len(x):
        y[i] += a * x[i]


def reverse_in_groups(x):
    tile = nv.shared.array(64, float32)
    tile[nv.local_id(0)] = x[nv.global_id(0)]
    nv.barrier()
    x[nv.global_id(0)] = tile[63 - nv.local_id(0)]


def collatz(steps):
    i = nv.global_id(0)
    n = i + 1
    while n != 1:
        if steps[i] == 1000:
            raise ValueError("no end in sight")
        n = 3 * n + 1 if n % 2 else n // 2
        steps[i] += 1


def count_bytes(text, counts):
    nv.atomic.add(counts, text[nv.global_id(0)], 1)


def disassemble(spirv):
    # Friendly names differ between releases of the tool; numbers do not.
    command = ["spirv-dis", "--raw-id", "--no-header", "--no-indent", "-"]
    return subprocess.run(command, input=spirv, capture_output=True, check=True).stdout.decode()


@pytest.mark.skipif(shutil.which("spirv-dis") is None, reason="needs spirv-dis")
@pytest.mark.parametrize(
    ("function", "argtypes", "mode"),
    [
        (saxpy, (float32, float32[::1], float32[::1]), Mode()),
        (reverse_in_groups, (float32[::1],), Mode()),
        (collatz, (int32[::1],), Mode(ints=True)),
        (count_bytes, (uint8[::1], int32[::1]), Mode(ints=True, floats=True)),
    ],
    ids=["saxpy", "reverse_in_groups", "collatz", "count_bytes"],
)
def test_disassembly(function, argtypes, mode):
    text = LLVM + disassemble(nv.jit(function).compile(argtypes, mode=mode).spirv)
    path = FOLDER / f"{function.__name__}.spvasm"
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.write_text(text)
    if not path.read_text().startswith(LLVM):
        pytest.skip("the snapshots were made with another release of LLVM")
    assert text == path.read_text(), "If the change is meant, run again with UPDATE_SNAPSHOTS=1."
