"""Sharing one cold branch between math functions changes no result."""

import dataclasses

import numpy as np

import nv_compiler
from math_cases import any_bits, edge_values
from math_device import assert_identical, device, features
from numba_vulkan.device.probing import run_shader

# The loop's only block is its own successor, its results feed its phis and the code after it, and
# a store in the middle needs a value that is sure.
KERNEL = """
declare i32 @nv.local_id.x()
declare i32 @nv.group_id.x()
declare float @sinf(float)
declare float @expf(float)
declare float @logf(float)
declare float @sqrtf(float)

define void @kernel(ptr %xs, ptr %ys, ptr %rounds) {
entry:
  %group = call i32 @nv.group_id.x()
  %lane = call i32 @nv.local_id.x()
  %first = mul i32 %group, 64
  %i = add i32 %first, %lane
  %at_x = getelementptr float, ptr %xs, i32 %i
  %at_y = getelementptr float, ptr %ys, i32 %i
  %start = load float, ptr %at_x
  %count = load i32, ptr %rounds
  br label %loop
loop:
  %x = phi float [%start, %entry], [%next, %loop]
  %left = phi i32 [%count, %entry], [%fewer, %loop]
  %root = call float @sqrtf(float %x)
  %y = load float, ptr %at_y
  %ratio = fdiv float %y, %root
  store float %ratio, ptr %at_y
  %sine = call float @sinf(float %ratio)
  %power = call float @expf(float %sine)
  %logarithm = call float @logf(float %x)
  %again = call float @sinf(float %power)
  %next = fadd float %again, %logarithm
  %fewer = sub i32 %left, 1
  %more = icmp ne i32 %fewer, 0
  br i1 %more, label %loop, label %end
end:
  store float %power, ptr %at_x
  ret void
}
"""


def test_results_are_those_of_separate_branches(monkeypatch):
    rng, edges = np.random.default_rng(0), edge_values(np.float32)
    parts = [edges, any_bits(rng, 500, np.float32), rng.uniform(0, 9, 1024).astype(np.float32)]
    x = np.concatenate(parts)[:1024]
    arrays = [x, rng.permutation(x), np.array([2], np.int32)]
    as_gpu = dataclasses.replace(features("inexact"), is_cpu=False)

    shared = nv_compiler.compile_llvm(KERNEL, "kernel", as_gpu)
    monkeypatch.setattr(nv_compiler.mathlib.speculation, "_MOST_ROUTINES", 1)
    separate = nv_compiler.compile_llvm(KERNEL, "kernel", as_gpu)

    assert shared.spirv != separate.spirv
    found, expected = (run_shader(device(), shader, 1024, arrays) for shader in (shared, separate))
    assert np.isfinite(expected[0]).sum() > 400
    for ours, theirs in zip(found, expected, strict=True):
        assert_identical(ours, theirs)
