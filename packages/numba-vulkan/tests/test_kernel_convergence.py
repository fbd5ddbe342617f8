"""Which lanes take part in a subgroup or warp call, where they leave loops at different times."""

import numpy as np
import pytest
from numba import types

import numba_vulkan as nv
from numba_vulkan import cuda

pytestmark = pytest.mark.usefixtures("with_both_sets_of_passes")

LANES = 4
STEPS = np.arange(1, LANES + 1)


@nv.jit
def company():
    return nv.subgroup.reduce_add(1)


def before_the_only_break(steps, out):
    t, count = nv.local_id(0), 0
    while True:
        count += 1
        if steps[t] == count:
            out[t] = nv.subgroup.reduce_add(1)
            break


def in_a_last_branch_that_breaks(steps, out):
    t, count = nv.local_id(0), 1
    while True:
        if steps[t] != count:
            count += 1
        else:
            out[t] = nv.subgroup.reduce_add(1)
            break


def in_a_callee_before_an_inner_break(steps, out):
    t = nv.local_id(0)
    for _ in range(steps[1]):
        for count in range(steps[-1] + 1):
            if steps[t] == count:
                if count > 9:
                    out[t] = steps[t] = 0
                out[t] += company()
                break
        out[t] += 10 * company()


def after_a_loop_that_may_raise(steps, out):
    t, count = nv.local_id(0), 0
    while True:
        if steps[count] > t:
            break
        out[t] += steps[steps[count] - 1]
        count += 1
    out[t] = nv.subgroup.reduce_add(1) + count - t


def after_a_loop_that_begins_another(steps, out):
    t, count = nv.local_id(0), 0
    step = steps[t]
    while True:
        while True:
            count += 1
            if count % step == 0:
                break
        if nv.subgroup.any(count >= 3 * LANES):
            break
    out[t] = count


def in_a_loop_after_a_branch_with_the_same_end(steps, out):
    t = nv.local_id(0)
    if t < 2:
        out[t] += nv.subgroup.reduce_add(1)
    for _ in range(t % 2 + 1):
        out[t] += nv.subgroup.reduce_add(10)


def at_the_top_of_a_loop_that_some_continue(steps, out):
    t, count = nv.local_id(0), 0
    while True:
        out[t] += nv.subgroup.reduce_add(1)
        count += 1
        if count == 3:
            break
        if steps[t] == count:
            continue
        steps[t] += LANES


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (before_the_only_break, 1),
        (in_a_last_branch_that_breaks, 1),
        (in_a_callee_before_an_inner_break, 2 * (1 + 10 * LANES)),
        (after_a_loop_that_may_raise, LANES),
        (after_a_loop_that_begins_another, 3 * STEPS),
        (in_a_loop_after_a_branch_with_the_same_end, [42, 62, 40, 60]),
        (at_the_top_of_a_loop_that_some_continue, 3 * LANES),
    ],
)
def test_the_source_decides_which_lanes_meet(kernel, expected):
    if nv.get_device().features.subgroup_size < LANES:
        pytest.skip("the device's subgroups are too narrow")
    out = np.zeros(LANES, np.int32)
    nv.jit(kernel)[1, LANES](STEPS.copy(), out)
    np.testing.assert_array_equal(out, expected)


def test_a_warp_meets_after_a_loop_that_begins_another():
    @cuda.jit
    def kernel(out):
        count, step = 0, cuda.laneid + 1
        while True:
            while True:
                count += 1
                if count % step == 0:
                    break
            if cuda.any_sync(-1, count >= 3 * 32):
                break
        out[cuda.laneid] = count

    out = cuda.device_array(32, np.int32)
    kernel[1, 32](out)
    np.testing.assert_array_equal(out.copy_to_host(), 3 * np.arange(1, 33))


def test_a_short_loop_of_shuffles_is_still_unrolled():
    @cuda.jit
    def kernel(x):
        value, offset = x[cuda.laneid], 16
        while offset > 0:
            value += cuda.shfl_down_sync(-1, value, offset)
            offset //= 2
        x[cuda.laneid] = value

    assert kernel.compile((types.float32[::1],)).llvm_ir.count("call i32 @nv.warp.shuffle") == 5
