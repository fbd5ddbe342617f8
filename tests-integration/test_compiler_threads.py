"""Ids under every shape of workgroup, and warps of 32 lanes on any device."""

import numpy as np
import pytest

from llvm_kernels import FAST, FULL, SMALL, KernelFault, run

IDS = """
define void @kernel(ptr %out, i32 %width) {{
  %x = call i32 @thread()
  %ly = call i32 @nv.local_id.y()
  %gy = call i32 @nv.group_id.y()
  %groups = call i32 @nv.num_groups.x()
  {wait}
  %base = mul i32 %gy, 4
  %y = add i32 %base, %ly
  %row = mul i32 %y, %width
  %i = add i32 %row, %x
  %p = getelementptr i32, ptr %out, i32 %i
  %old = load i32, ptr %p
  %new = add i32 %old, %groups
  store i32 %new, ptr %p
  ret void
}}"""


@pytest.mark.parametrize("merge", [None, 2, 4])
@pytest.mark.parametrize("wait", ["", "call void @nv.barrier()"], ids=["free", "barrier"])
def test_each_thread_runs_once_with_its_own_ids(merge, wait):
    out = np.zeros((13, 6 * 23), np.int32)
    shader = run(
        IDS.format(wait=wait), out, 6 * 23, groups=(23, 3), local=(6, 4), changes=FAST, merge=merge
    )
    assert merge is None or shader.merged == merge
    assert (out[:12] == 23).all() and not out[12].any()


def warp_kernel(body):
    return f"""
    define void @kernel(ptr %out) {{
    entry:
      %i = call i32 @thread()
      %lane = and i32 %i, 31
      %p = getelementptr i32, ptr %out, i32 %i
      {body}
      store i32 %result, ptr %p
      ret void
    }}"""


ANY_WIDTH = pytest.mark.parametrize(
    "changes", [FULL, {**SMALL, "subgroup_operations": frozenset()}], ids=["full", "small"]
)


@ANY_WIDTH
def test_one_warp_sums_while_the_others_wait_at_a_barrier(changes):
    body = """
      %second = icmp uge i32 %i, 32
      br i1 %second, label %loop, label %done
    loop:
      %step = phi i32 [16, %entry], [%half, %loop]
      %sum = phi i32 [%i, %entry], [%more, %loop]
      %source = xor i32 %lane, %step
      %other = call i32 @nv.warp.shuffle(i32 -1, i32 %sum, i32 %source)
      %more = add i32 %sum, %other
      %half = lshr i32 %step, 1
      %again = icmp ne i32 %half, 0
      br i1 %again, label %loop, label %done
    done:
      %result = phi i32 [0, %entry], [%more, %loop]
      call void @nv.barrier()"""
    out = np.zeros(96, np.int32)
    run(warp_kernel(body), out, local=96, changes=changes)
    assert out.tolist() == [0] * 32 + [sum(range(32, 64))] * 32 + [sum(range(64, 96))] * 32


@ANY_WIDTH
def test_a_ballot_leaves_out_lanes_that_ended_or_do_not_exist(changes):
    body = """
      %gone = icmp eq i32 %lane, 2
      br i1 %gone, label %leave, label %vote
    leave:
      ret void
    vote:
      %bit = and i32 %i, 1
      %even = icmp eq i32 %bit, 0
      %result = call i32 @nv.warp.ballot(i32 -1, i1 %even)"""
    out = np.zeros(40, np.uint32)
    run(warp_kernel(body), out, local=40, changes=changes)
    assert out.tolist() == [0 if i % 32 == 2 else 0x55555551 if i < 32 else 0x51 for i in range(40)]


@ANY_WIDTH
def test_lanes_meet_from_both_arms_of_a_branch(changes):
    body = """
      %source = xor i32 %lane, 16
      %low = icmp ult i32 %lane, 16
      br i1 %low, label %yes, label %no
    yes:
      %a = call i32 @nv.warp.shuffle(i32 -1, i32 1, i32 %source)
      atomicrmw add ptr %p, i32 1 monotonic
      br label %done
    no:
      atomicrmw sub ptr %p, i32 1 monotonic
      %b = call i32 @nv.warp.shuffle(i32 -1, i32 2, i32 %source)
      br label %done
    done:
      %result = phi i32 [%a, %yes], [%b, %no]"""
    out = np.zeros(32, np.int32)
    run(warp_kernel(body), out, local=32, changes=changes)
    assert out.tolist() == [2] * 16 + [1] * 16


def test_lanes_that_wait_for_each_other_in_vain_are_reported():
    body = """
      %mask = xor i32 %lane, -1
      %wide = or i32 %mask, 3
      %result = call i32 @nv.warp.ballot(i32 %wide, i1 true)"""
    with pytest.raises(KernelFault) as caught:
        run(
            warp_kernel(body),
            np.zeros(32, np.int32),
            local=32,
            changes={"subgroup_operations": frozenset()},
        )
    assert caught.value.fault.kind == "deadlock"


@pytest.mark.parametrize("changes", [FULL, SMALL], ids=["full", "small"])
def test_a_scan_of_64_bits_skips_inactive_lanes(changes):
    source = """
    declare i64 @nv.subgroup.inclusive.add.i64(i64)
    define void @kernel(ptr %data) {
      %i = call i32 @thread()
      %p = getelementptr i64, ptr %data, i32 %i
      %x = load i64, ptr %p
      %skip = icmp slt i64 %x, 0
      br i1 %skip, label %done, label %scan
    scan:
      %sum = call i64 @nv.subgroup.inclusive.add.i64(i64 %x)
      store i64 %sum, ptr %p
      br label %done
    done:
      ret void
    }"""
    values = np.random.default_rng(0).integers(-(2**39), 2**40, 128)
    data = values.copy()
    width = run(source, data, local=128, changes=changes).subgroup_size
    sums = np.maximum(values, 0).reshape(-1, width).cumsum(1).ravel()
    np.testing.assert_array_equal(data, np.where(values < 0, values, sums))
