"""Planted bugs. Each kernel's last argument turns its bug on, and without it nothing is found."""

import contextlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import numba_vulkan as nv
import numba_vulkan.numpy as xp
from numba_vulkan import cuda, cupy
from numba_vulkan.algorithms import half_products
from numba_vulkan.algorithms.stacks import stack_of
from numba_vulkan.runtime import open_device
from nv_compiler.passes.checking import instrumenting

pytestmark = pytest.mark.filterwarnings("ignore:Host array", "ignore:.*takes a warp to run in step")

FULL = 0xFFFFFFFF
PADDED = np.dtype([("tag", "u1"), ("x", "f8")], align=True)


@contextlib.contextmanager
def opened(**masked):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_VULKAN_CHECK", "1")
        device = open_device(**masked)
    yield device
    device.close()


@pytest.fixture(scope="module")
def _checking():
    with opened() as device:
        yield device


@pytest.fixture(autouse=True)
def checking(_checking, monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CHECK", "1")
    with _checking:
        yield _checking


def said(error):
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def finding(kind, launch, *args):
    with pytest.raises(kind) as caught:
        launch(*args)
    return said(caught.value)


def assert_in_order(text, *pieces):
    assert re.search(".*".join(map(re.escape, pieces)), text, re.S), text


# Each of these takes 64 floats to read, 64 to write, and the number of a bug or 0.


@cuda.jit(device=True)
def right_of(row, i):
    return row[i + 1]


@cuda.jit
def indices(x, out, bug):
    t = cuda.threadIdx.x
    grid = x.reshape(4, 16)
    tile = cuda.shared.array(64, np.float32)
    own = cuda.local.array(3, np.float32)
    tile[t] = right_of(x, t - 1 + (bug == 1))
    own[t % 2 + 2 * (bug == 2)] = grid[t // 16, t % 16 + (bug == 3)]
    row = grid[t // 16 + (bug == 4)]
    out[t] = tile[t - 65 * (bug == 5)] + row[0]
    cuda.atomic.add(out, t + (bug == 6), 1)


@cuda.jit
def reversal(x, out, bug):
    t = cuda.threadIdx.x
    tile = cuda.shared.array((8, 8), np.float32)
    for step in range(2):
        tile[t // 8, t % 8] = x[t] + step
        if bug != 1:
            cuda.syncthreads()
        out[t] = tile[7 - t // 8, 7 - t % 8]
        if bug != 2:
            cuda.syncthreads()


@cuda.jit
def flagging(x, out, bug):
    t = cuda.threadIdx.x
    flag = cuda.shared.array(1, np.int32)
    flag[0] = t if bug == 1 else 7
    out[t] = flag[0]  # Each thread has written the same value itself.


@cuda.jit
def histogram(x, out, bug):
    t = cuda.threadIdx.x
    bins = cuda.shared.array(4, np.int32)
    if t < 4 - (bug == 1):
        bins[t] = 0
    if bug != 2:
        cuda.syncthreads()
    if bug == 3:
        bins[t % 4] += 1
    else:
        cuda.atomic.add(bins, t % 4, 1)
    if bug != 4:
        cuda.syncthreads()
    else:
        cuda.threadfence_block()
    out[t] = bins[t % 4]


@cuda.jit
def greatest(x, out, bug):
    t = cuda.threadIdx.x
    best = cuda.shared.array(1, np.float32)
    if t == 0:
        best[0] = 0
    cuda.syncthreads()
    if x[t] > best[0]:
        cuda.atomic.max(best, 0, x[t])
    if bug != 1:
        cuda.syncthreads()
    out[t] = best[0]


@cuda.jit
def lanes(x, out, bug):
    t = cuda.threadIdx.x
    cells = cuda.shared.array(64, np.float32)
    cells[t] = x[t]
    if bug != 1:
        cuda.syncwarp(0xFFFF << (t & 16) if bug == 2 else FULL)
    value = cells[t ^ (32 if bug == 3 else 16)]
    # The shuffle has every lane's value, so the cells are free again.
    cells[t] = value + cuda.shfl_xor_sync(FULL, value, 1)
    out[t] = cells[t ^ (bug == 4)]


@cuda.jit
def carved(x, out, bug):
    t = cuda.threadIdx.x
    memory = cuda.shared.array(0, np.float32)
    octets = cuda.shared.array(0, np.uint8)[256 - (bug == 1) :]
    memory[t] = x[t]
    octets[t] = t
    cuda.syncthreads()
    out[t] = memory[63 - t] + octets[63 - t + (bug == 2)]


@cuda.jit
def locals_(x, out, bug):
    t = cuda.threadIdx.x
    for step in range(2):
        sums = cuda.local.array(4, np.float32)
        for k in range(4 - (bug == 1)):
            if step == 0 or bug != 2:
                sums[k] = x[t]
        out[t] = sums[t % 4]


@cuda.jit(device=True)
def last_of(count):
    octets = cuda.local.array(41, np.uint8)
    octets[:count] = count
    return octets[40]


@cuda.jit
def local_bytes(x, out, bug):
    for step in range(2):
        out[cuda.threadIdx.x] = last_of(41 - step * bug)


@cuda.jit
def forgiven(x, out, bug):
    t = cuda.threadIdx.x
    if t >= 60:
        return
    if bug == 1 and t < 8:
        cuda.syncthreads()
    else:
        out[t] = 1
        cuda.syncthreads()
    if bug == 2 and t > 4:
        raise ValueError("too late", t)


@nv.jit
def hashing(x, out, bug):
    t = nv.local_id(0)
    h = ((t + 2**30) * 2654435761 ^ t << 31) & 0xFFFFFFFF
    h = h * 9 % 2**31
    out[t] = (h * 31 & x.size // 8 - 1) + (t + 2**16) * (2**16 if bug == 1 else 1)


@nv.jit
def subgroups(x, out, bug):
    t = nv.local_id(0)
    cells = nv.shared.array(64, np.float32)
    cells[t] = x[t]
    if bug != 1:
        nv.subgroup.barrier()
    out[t] = cells[t ^ 1]


@cuda.jit
def locked(x, out, bug):
    t = cuda.threadIdx.x
    lock = cuda.shared.array(1, np.int32)
    total = cuda.shared.array(1, np.float32)
    if t == 0:
        lock[0], total[0] = 0, 0
    cuda.syncthreads()
    if t % 16 == 0 and bug == 1:
        total[0] += x[t]
    elif t % 16 == 0:
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        total[0] += x[t]
        cuda.threadfence_block()
        cuda.atomic.exch(lock, 0, 0)
    cuda.syncthreads()
    out[t] = total[0]


X = np.arange(64, dtype=np.float32)
T = np.arange(64)
RIGHT = {
    indices: X + T // 16 * 16 + 1,
    reversal: X[::-1] + 1,
    flagging: 7,
    histogram: 16,
    greatest: 63,
    lanes: X[T ^ 16] + X[T ^ 17],
    carved: 2 * X[::-1],
    locals_: X,
    local_bytes: 41,
    forgiven: T < 60,
    hashing: (((T + 2**30) * 2654435761 ^ T << 31) * 9 * 31 & 7) + T + 2**16,
    subgroups: X[T ^ 1],
    locked: 96,
}
RACE, UNWRITTEN = "race on", "which nothing has written"
BUGS = [
    (indices, 1, IndexError,
     ["index 64", "row has the shape (64,)", "(63, 0, 0)", "return row[i + 1]", "right_of(x"]),
    (indices, 2, IndexError, ["index 3", "own has the shape (3,)", "thread (1, 0, 0)"]),
    (indices, 3, IndexError, ["index 16", "axis 1", "grid has the shape (4, 16)", "(15, 0, 0)"]),
    (indices, 4, IndexError, ["index 4", "axis 0", "grid has the shape (4, 16)", "(48, 0, 0)"]),
    (indices, 5, IndexError, ["index -65", "tile has the shape (64,)"]),
    (indices, 6, IndexError, ["index 64", "out has the shape (64,)", "atomic.add"]),
    (reversal, 1, nv.CheckError,
     [RACE, "tile[0, 0]", "Thread (0, 0, 0) writes", "x[t] + step", "Thread (63, 0, 0) reads",
      "out[t] =", "syncthreads"]),
    (reversal, 2, nv.CheckError,
     [RACE, "tile[0, 0]", "writes", "x[t] + step", "reads", "out[t] ="]),
    (flagging, 1, nv.CheckError,
     [RACE, "flag[0]", "(0, 0, 0) writes", "(63, 0, 0) writes", "values differ"]),
    (histogram, 1, nv.CheckError, ["thread (3, 0, 0)", "atomically updates bins[3]", UNWRITTEN]),
    (histogram, 2, nv.CheckError,
     [RACE, "bins[0]", "bins[t] = 0", "(60, 0, 0) atomically updates"]),
    (histogram, 3, nv.CheckError, [RACE, "bins[0]", "+= 1", "+= 1"]),
    (histogram, 4, nv.CheckError, [RACE, "bins[0]", "atomically updates"]),
    (greatest, 1, nv.CheckError, [RACE, "best[0]", "(0, 0, 0) reads", "out[t] =", "atomic.max"]),
    (lanes, 1, nv.CheckError,
     [RACE, "cells[0]", "(0, 0, 0) writes", "(16, 0, 0) reads", "run in step"]),
    (lanes, 2, nv.CheckError, [RACE, "cells[0]", "(0, 0, 0) writes", "(16, 0, 0) reads"]),
    (lanes, 3, nv.CheckError, [RACE, "cells[0]", "(0, 0, 0) writes", "(32, 0, 0) reads"]),
    (lanes, 4, nv.CheckError, [RACE, "cells[0]", "shfl_xor_sync", "(1, 0, 0) reads"]),
    (carved, 1, nv.CheckError, [RACE, "memory[63]", "octets[t] = t", "memory[t] = x[t]"]),
    (carved, 2, nv.CheckError, ["thread (0, 0, 0)", UNWRITTEN, "octets[63 - t"]),
    (locals_, 1, nv.CheckError, ["thread (3, 0, 0)", "reads sums[3]", UNWRITTEN, "out[t] ="]),
    (locals_, 2, nv.CheckError, ["thread (0, 0, 0)", "reads sums[0]", UNWRITTEN]),
    (local_bytes, 1, nv.CheckError, ["reads octets[40]", UNWRITTEN, "last_of(41"]),
    (forgiven, 1, nv.CheckError, ["different barriers", "waits here", "waits here"]),
    (forgiven, 2, ValueError, ["too late", "5", "thread (5, 0, 0)"]),
    (hashing, 1, nv.CheckError, ["4,294,967,296 overflows", "thread (0, 0, 0)", "out[t] ="]),
    (subgroups, 1, nv.CheckError, [RACE, "cells[0]", "(0, 0, 0) writes", "(1, 0, 0) reads"]),
    (locked, 1, nv.CheckError, [RACE, "total[0]", "(0, 0, 0)", "(48, 0, 0)"]),
]  # fmt: skip


def run(kernel, bug):
    out = np.zeros(64, np.float32)
    kernel[1, 64, 0, 512](X, out, bug)
    return out


def names(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize("kernel", RIGHT, ids=names)
def test_a_right_kernel_gets_no_finding(kernel):
    np.testing.assert_array_equal(run(kernel, 0), RIGHT[kernel])


@pytest.mark.parametrize(("kernel", "bug", "kind", "pieces"), BUGS, ids=names)
def test_a_planted_bug_is_found_alike_each_time(kernel, bug, kind, pieces):
    (text,) = {finding(kind, run, kernel, bug) for _ in range(5)}
    assert_in_order(text, *pieces)


def test_a_small_device_finds_the_same():
    cases = [(flagging, 1), (carved, 1)]
    expected = [finding(nv.CheckError, run, *case) for case in cases]
    small = {"int64": False, "float64": False, "int64_atomics": False, "max_shared_bytes": 256}
    with opened(**small) as device, device:
        assert [finding(nv.CheckError, run, *case) for case in cases] == expected
        for kernel, _ in cases:
            np.testing.assert_array_equal(run(kernel, 0), RIGHT[kernel])


# New memory


@cuda.jit
def accumulate(x, total):
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(total, 0, x.flat[i])


@cuda.jit
def set_some(x, count):
    i = cuda.grid(1)
    if i < count:
        x.flat[i] = 1


def total_of(x):
    total = cuda.to_device(np.zeros(1, np.float32))
    accumulate[-(-x.size // 32), 32](x, total)
    return total[0]


def test_a_new_array_does_not_count_as_zeros():
    x = cuda.to_device(np.ones((2, 8), np.uint8))
    text = finding(nv.CheckError, accumulate[1, 32], x, cuda.device_array(1, np.float32))
    assert_in_order(text, "atomically updates total[0]", UNWRITTEN, "atomic.add", "zeros")


def replayed(x):
    with nv.record() as steps:
        set_some[3, 32](x, 67)
    assert UNWRITTEN in finding(nv.CheckError, total_of, x)
    steps.replay()


def copied(x):
    source = cuda.device_array_like(x)
    set_some[3, 32](source, 67)
    x.copy_to_device(source)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: set_some[3, 32](x, 67),
        lambda x: x.ravel()[:67].copy_to_device(np.ones(67, np.uint8)),
        lambda x: x.ravel().__setitem__(slice(67), 1),
        lambda x: np.add(cuda.to_device(np.zeros(67, np.uint8)), 1, out=x.ravel()[:67]),
        replayed,
        copied,
    ],
)
def test_writes_are_followed_byte_by_byte(write):
    x = cuda.device_array((10, 8), np.uint8)
    write(x)
    text = finding(nv.CheckError, total_of, x)
    assert_in_order(text, "thread (3, 0, 0) of group (2, 0, 0)", "reads x[8, 3]", UNWRITTEN)
    assert total_of(x[:8]) == 64
    x[:, ::2].copy_to_host()  # Fetching more than was written is no finding.


@cuda.jit
def move_records(source, target, skipped):
    t = cuda.threadIdx.x
    staged = cuda.shared.array(4, PADDED)
    if t != skipped:
        source[t].tag, source[t].x = t, 0.5
    staged[t] = source[t]
    cuda.syncthreads()
    target[t] = staged[3 - t]


def test_one_part_of_a_complex_number_can_be_used_alone():
    @cuda.jit
    def through_reals(z, out):
        z.real[0] = 3
        out[0] = z[0].real

    through_reals[1, 1](cuda.device_array(1, np.complex64), out := np.zeros(1))
    assert out[0] == 3


def test_padding_need_not_be_written():
    source, target = (cuda.device_array(4, PADDED) for _ in range(2))
    assert "reads source[2]" in finding(nv.CheckError, move_records[1, 4], source, target, 2)
    move_records[1, 4](source, target, -1)
    assert target.copy_to_host().tolist() == [(t, 0.5) for t in (3, 2, 1, 0)]


@nv.jit
def square(a, out):
    factor = nv.matrix.window(a, 0, 0, (8, 8))
    nv.matrix.store(
        out, 0, 0, nv.matrix.multiply_add(factor, factor, nv.matrix.zeros((8, 8), np.int32))
    )


def test_the_factors_of_a_product_are_read():
    a, out = nv.device_array((8, 8), np.int8), np.zeros((8, 8), np.int32)
    a[:7] = 1
    assert "reads a[7, 0]" in finding(nv.CheckError, square[1, 32], a, out)
    a[7] = 1
    square[1, 32](a, out)
    assert (out == 8).all()


@nv.jit
def plus_of_row(value, row, numbers):
    return value + numbers[row]


@nv.jit
def shift_rows(a, numbers, out):
    tile = nv.matrix.load(a.view(np.float32), 1, 2, (32, 64))
    nv.matrix.store(out, 0, 0, nv.matrix.map(plus_of_row, tile, nv.matrix.rows(tile), numbers))


def test_a_tile_has_one_check_for_all_its_elements(monkeypatch):
    counts, plan = [], instrumenting.LedgerPlan

    def counting(function, *rest):
        counts.append(sum(instr.op == "watch" for instr in function))
        return plan(function, *rest)

    monkeypatch.setattr(instrumenting, "LedgerPlan", counting)
    monkeypatch.setenv("NUMBA_VULKAN_CACHE", "0")
    values = np.arange(30 * 60, dtype=np.float32).reshape(30, 60)
    a, out = nv.device_array(values.shape, np.int32), np.zeros((32, 64), np.float32)
    numbers = np.arange(32, dtype=np.float32)
    a[:29] = values[:29].view(np.int32)
    assert "reads a[29, 2]" in finding(nv.CheckError, shift_rows[1, 32], a, numbers, out)
    a[29] = values[29].view(np.int32)
    assert "numbers" in finding(IndexError, shift_rows[1, 32], a, numbers[:31], out)
    shift_rows[1, 32](a, numbers, out)
    np.testing.assert_array_equal(out, np.pad(values[1:, 2:], ((0, 3), (0, 6))) + numbers[:, None])
    assert 3 <= max(counts) <= 5


def test_the_librarys_kernels_are_checked():
    x = xp.empty(300, np.float32)
    x[:299] = 1
    text = finding(nv.CheckError, lambda: float(x.sum()))
    assert_in_order(text, UNWRITTEN, "allocated here", "x = xp.empty(300")
    x[xp.arange(300) == 299] = 1
    assert float((x + 1).sum()) == 600


def test_a_product_of_halves_writes_all_the_padding_that_it_reads(checking):
    stream, shape = checking.default_stream, (1, 17, 45)
    across = nv.to_device(np.ones((1, 45, 17), np.float16)).swapaxes(1, 2)
    operand, _ = half_products._operand(stack_of(across, shape, stream), shape, 64, stream)
    assert xp.asarray(operand.words).view(np.float16).sum() == 17 * 45


def test_a_stream_keeps_its_identity():
    assert cupy.cuda.Stream.null == cupy.cuda.get_current_stream() != cupy.cuda.Stream()


def test_the_first_group_is_named_however_the_grid_is_cut(monkeypatch):
    for name in ("_BYTES_ON_CPU", "_BYTES_ON_GPU"):
        monkeypatch.setattr(f"numba_vulkan.checking.checker.{name}", 4000)
    x = cuda.device_array((40, 8), np.uint8)
    set_some[10, 32](x, 200)
    assert "thread (8, 0, 0) of group (6, 0, 0)" in finding(nv.CheckError, total_of, x)
    assert total_of(x[:25]) == 200


# The launch


def test_what_the_drop_in_lets_by_at_a_launch():
    assert "no blocks" in finding(nv.CheckError, lambda: set_some[0, 32])
    declared = cuda.jit("void(int64[:], int64)")(set_some.py_func)
    text = finding(nv.CheckError, declared[1, 1], np.zeros(1, np.int32), 1)
    assert "declared as an array of int64" in text


def test_the_tuner_does_not_pass_over_a_finding():
    @nv.autotune
    def tuned(out):
        for bug in (0, 1):
            yield bug, lambda bug=bug: reversal[1, 64, 0, 512](X, out, bug)

    assert RACE in finding(nv.CheckError, tuned, np.zeros(64, np.float32))


def test_a_program_is_checked_unedited(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "from numba import cuda\n"
        "@cuda.jit('void(int32[:])')\n"
        "def count(total):\n"
        "    total[0] += 1\n"
        "count[1, 1](cuda.device_array(1, 'int32'))\n"
    )
    environment = {name: x for name, x in os.environ.items() if name != "NUMBA_VULKAN_CHECK"}
    command = [sys.executable, "-m", "numba_vulkan", "run", "--check", program]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode == 1
    assert_in_order(ended.stderr, "CheckError", "reads total[0]", "program.py:4: total[0] += 1")


def test_a_program_can_go_on_after_findings(monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CHECK", "warn")
    with pytest.warns(RuntimeWarning, match=RACE) as caught:
        for _ in range(2):
            run(reversal, 1)
    assert len(caught) == 1


def test_going_on_never_hides_a_thread_that_stopped(monkeypatch):
    @cuda.jit
    def shift(x, out):
        out[cuda.grid(1)] = x[cuda.grid(1) + 1]

    monkeypatch.setenv("NUMBA_VULKAN_CHECK", "warn")
    x, out = cuda.device_array(64), cuda.device_array(64)
    assert "group (1, 0, 0)" in finding(IndexError, shift[2, 32], x, out)


def test_a_device_that_does_not_check_has_nothing_of_it(monkeypatch):
    monkeypatch.delenv("NUMBA_VULKAN_CHECK")
    device = open_device()
    with device:
        run(flagging, 1)
    (kernel,) = (k for spec, k in flagging.kernels.items() if spec.features == device.features)
    assert kernel.shader.ledger is None and "nv.watch" not in kernel.llvm_ir
    assert device.default_stream.raw is device.raw.default_stream
    device.close()
