"""The ways around other drivers' faults give the same results on this one."""

import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest

import numba_vulkan as nv
import nv_compiler
from llvm_kernels import run

LANES = """
declare i32 @nv.subgroup.inclusive.smax.i32(i32)
declare i64 @nv.subgroup.reduce.add.i64(i64)
define void @kernel(ptr %a, ptr %b) {
  %i = call i32 @nv.local_id.x()
  %p = getelementptr i32, ptr %a, i32 %i
  %x = load i32, ptr %p
  %largest = call i32 @nv.subgroup.inclusive.smax.i32(i32 %x)
  store i32 %largest, ptr %p
  %wide = sext i32 %x to i64
  %sum = call i64 @nv.subgroup.reduce.add.i64(i64 %wide)
  %q = getelementptr i64, ptr %b, i32 %i
  store i64 %sum, ptr %q
  ret void
}
"""
NUMBERS = """
define void @kernel(ptr %a, ptr %out) {
  %i = call i32 @nv.local_id.x()
  %p = getelementptr i32, ptr %a, i32 %i
  %x = load i32, ptr %p
  %float = uitofp i32 %x to float
  %q = getelementptr float, ptr %out, i32 %i
  store float %float, ptr %q
  %seventh = udiv i32 %x, 7
  %old = atomicrmw xchg ptr %p, i32 %seventh seq_cst
  fence seq_cst
  ret void
}
"""
TANGENT = """
declare float @tanf(float)
define void @kernel(ptr %a) {
  %x = load float, ptr %a
  %y = call float @tanf(float %x)
  store float %y, ptr %a
  ret void
}
"""


@pytest.mark.parametrize("fault", ["through_metal", "scatters_lanes"])
def test_subgroup_operations(fault):
    a, b = np.random.default_rng(0).integers(-99, 99, 128, np.int32), np.zeros(128, np.int64)
    rows = a.reshape(-1, nv.get_device().features.subgroup_size).copy()
    run(LANES, a, b, local=128, changes={fault: True})
    assert a.tolist() == np.maximum.accumulate(rows, 1).ravel().tolist()
    assert b.tolist() == rows.sum(1).repeat(rows.shape[1]).tolist()


@pytest.mark.parametrize("fault", ["through_metal", "misrounds_unsigned"])
def test_conversions_and_atomics(fault):
    values = (3 * 2**30 + 129 + 512 * np.arange(64)).astype(np.uint32)
    run(NUMBERS, a := values.copy(), out := np.zeros(64, np.float32), changes={fault: True})
    assert out.tolist() == values.astype(np.float32).tolist()
    assert a.tolist() == (values // 7).tolist()


def test_what_a_driver_cannot_do_is_refused():
    a, b = np.zeros(64, np.int32), np.zeros(64, np.int64)
    with pytest.raises(nv_compiler.CompileError, match="no memory fences"):
        run(NUMBERS, a, b, changes={"lacks_fences": True})
    with pytest.raises(nv_compiler.CompileError, match="whole subgroups"):
        run(LANES, a, b, local=3, changes={"scatters_lanes": True})


@pytest.mark.skipif(not shutil.which("spirv-dis"), reason="needs spirv-dis")
def test_for_metal_the_result_of_each_call_is_stored_at_once():
    """Or SPIRV-Cross moves the call, and the loads in its arguments, past a barrier."""
    features = nv_compiler.Features(through_metal=True)
    shader = nv_compiler.compile_llvm(TANGENT, "kernel", features)
    lines = subprocess.check_output(["spirv-dis", "-"], input=shader.spirv).decode().splitlines()
    calls = [(a.split(), b.split()) for a, b in itertools.pairwise(lines) if "FunctionCall" in a]
    assert calls
    assert all((after[0], after[-1]) == ("OpStore", call[0]) for call, after in calls)


@pytest.mark.parametrize("fault", ["slow_spills", "breaks_spills"])
@pytest.mark.parametrize(("terms", "in_memory"), [(2, False), (100, True)])
def test_only_a_long_kernel_keeps_its_variables_in_memory(fault, terms, in_memory):
    steps = "\n".join(f"%x{k + 1} = fmul double %x{k}, %x0" for k in range(terms))
    source = f"""
    define void @kernel(ptr %a) {{
      %x0 = load double, ptr %a
      {steps}
      store double %x{terms}, ptr %a
      ret void
    }}"""
    options = nv_compiler.Options(soft_floats=True)
    plain, wary = (
        nv_compiler.compile_llvm(source, "kernel", nv_compiler.Features(**faults), options).spirv
        for faults in ({"is_cpu": True}, {"is_cpu": True, fault: True})
    )
    assert (plain != wary) == in_memory


@pytest.mark.skipif(not shutil.which("spirv-dis"), reason="needs spirv-dis")
def test_an_endless_loop_is_given_an_exit():
    source = """
    define void @kernel(ptr %a) {
      br label %again
    again:
      %old = atomicrmw add ptr %a, i32 1 monotonic
      br label %again
    }"""
    shader = nv_compiler.compile_llvm(source, "kernel")
    text = subprocess.check_output(["spirv-dis", "-"], input=shader.spirv).decode()
    (end,) = re.findall(r"OpLoopMerge (%\d+)", text)
    assert re.search(rf"OpBranchConditional %\d+ {end} ", text)
