"""NVIDIA's driver 580 gets a 64-bit remainder by a constant wrong, if it can bound the operand.

LLVM narrows most of these, but not those that appear once our own passes have unrolled a loop. So
the kernel is given as if it had been optimised.
"""

import numpy as np
import pytest

import numba_vulkan as nv
from nv_compiler import Options
from nv_compiler.pipeline import compile_optimised

PASS = """
  %sum{j} = add nuw nsw i64 %member, {offset}
  %number{j} = call i64 @llvm.smin.i64(i64 %sum{j}, i64 {last})
  %rest{j} = urem i64 %number{j}, {divisor}
  %from{j} = getelementptr i32, ptr %table, i64 %rest{j}
  %value{j} = load i32, ptr %from{j}, align 4
  %place{j} = add i64 %thread, {row}
  %to{j} = getelementptr i32, ptr %out, i64 %place{j}
  store i32 %value{j}, ptr %to{j}, align 4"""
KERNEL = """
declare i32 @nv.local_id.x()
declare i64 @llvm.smin.i64(i64, i64)

define void @remainders(ptr %table, ptr %out) {{
entry:
  %id = call i32 @nv.local_id.x()
  %thread = zext i32 %id to i64
  %line = udiv i32 %id, {team}
  %first = mul i32 %line, {team}
  %within = sub i32 %id, %first
  %member = zext i32 %within to i64{passes}
  ret void
}}
"""


@pytest.mark.parametrize(("team", "last", "divisor"), [(9, 28, 29), (25, 49, 10)])
def test_remainders_of_numbers_that_are_known_to_be_small(team, last, divisor):
    device, threads = nv.get_device(), 128
    passes = "".join(
        PASS.format(j=j, offset=j * team, row=j * threads, last=last, divisor=divisor)
        for j in range(4)
    )
    source, options = KERNEL.format(team=team, passes=passes), Options(local_size=(threads, 1, 1))
    shader = compile_optimised(source, "remainders", device.features, options)
    table, out = nv.to_device(np.arange(64, dtype=np.int32)), nv.device_array((4, threads), "i4")
    pipeline = device.raw.pipeline(shader.spirv, argument_bytes=shader.size)
    arguments = shader.pack({0: table.address, 1: out.address})
    device.default_stream.raw.launch(pipeline, shader.workgroups((1, 1, 1)), arguments)

    numbers = np.minimum(np.arange(threads) % team + team * np.arange(4)[:, None], last)
    np.testing.assert_array_equal(out.copy_to_host(), numbers % divisor)
