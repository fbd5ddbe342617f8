"""Kernels that run in Python give what the compiled ones give, and stop in a debugger."""

import contextlib
import math
import signal
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from numba.extending import intrinsic, overload

import numba_vulkan as nv
import numba_vulkan.numpy as xp
from numba_vulkan import cuda
from numba_vulkan.cuda import libdevice
from numba_vulkan.runtime import open_device
from nv_autotune.forks import autotune

pytestmark = pytest.mark.filterwarnings("ignore::numba.core.errors.NumbaPerformanceWarning")


def assert_agrees(launch, *args):
    compiled, simulated = ([np.copy(arg) for arg in args] for _ in range(2))
    launch(*compiled)
    with nv.simulate():
        launch(*simulated)
    assert any((new != old).any() for new, old in zip(compiled, args, strict=True))
    for ours, theirs in zip(simulated, compiled, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@numba.njit
def rank():
    return nv.local_id(1) * nv.local_size(0) + nv.local_id(0)


def doubled(x):
    pass


@overload(doubled, target="vulkan")
def _doubled(x):
    return lambda x: 2 * x


@nv.jit("int32(int32)")
def halved(x):
    return x / 2


@pytest.mark.needs("float64")
def test_ids_memories_barriers_atomics_and_callees():
    @nv.jit
    def kernel(x, out, counts, scale=3):
        tile, own = nv.shared.array(8, np.float32), nv.local.array((2, 2), numba.int32)
        i, j = nv.global_id(0), nv.global_id(1)
        own[:] = halved(i) + nv.group_id(1) * nv.num_groups(0) + nv.global_size(1)
        tile[rank()] = x[i, j]
        if rank() == 3:
            return
        for _ in range(2):
            nv.barrier()
            neighbour = tile[7 - rank()]
            nv.barrier()
            tile[rank()] = neighbour + 1
        out[i, j] = doubled(tile[rank()]) * scale + own.sum() + math.sqrt(x[i, j] - 2)
        nv.atomic.add(counts, 0, 1)
        nv.atomic.max(counts, 1, i * j)
        nv.atomic.inc(counts, 2, 4)
        nv.atomic.dec(counts, 3, 6)
        nv.atomic.xor(counts, 4, i + 8 * j)
        nv.atomic.cas(counts, 5, 0, 9)

    x = np.arange(32, dtype=np.float32).reshape(8, 4)
    assert_agrees(kernel[(2, 2), (4, 2)], x, np.zeros((8, 4)), np.zeros(6, np.uint32))


@nv.jit("float32(float32, float32)")
def difference(a, b):
    return a - b


@nv.jit
def through_a_default(function=rank):
    return function()


def test_callees_by_keyword_by_default_and_as_arguments():
    @nv.jit
    def kernel(out, function):
        out[function()] = difference(b=1, a=5) * (1 + through_a_default())

    assert_agrees(lambda out: kernel[1, 2](out, rank), np.zeros(2, np.float32))


@pytest.mark.needs("float64")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_math_takes_integers_as_float64_and_never_raises():
    @nv.jit
    def kernel(pixels, x, out):
        i = nv.global_id(0)
        out[i, 0], out[i, 1] = math.sqrt(pixels[i]), math.log(pixels[i], 2.0)
        out[i, 2], out[i, 3] = math.pow(x[i], 0.5), math.exp2(x[i])
        out[i, 4], out[i, 5] = math.gamma(x[i]), math.lgamma(x[i])

    x = np.float32([-2, -0.0, 2.5, 1e30])
    assert_agrees(kernel[1, 4], np.uint8([200, 0, 3, 255]), x, np.zeros((4, 6)))


def test_lanes_meet_as_they_do_on_the_device():
    @nv.jit
    def kernel(out):
        i, lane = nv.global_id(0), nv.subgroup.lane()
        for turn in range(3):
            out[i, 0] += nv.subgroup.inclusive_add(i)
            if lane % 2:
                out[i, 1] += nv.subgroup.reduce_max(lane + turn)
        for turn in range(2):
            if (lane + turn) % 2:  # The two halves come to this line in different turns.
                out[i, 2] = nv.subgroup.ballot(True)[0]
        out[i, 3] = nv.subgroup.shuffle_down(i, 1) + nv.subgroup.exclusive_xor(i)
        out[i, 4] = nv.subgroup.elect() + 2 * nv.subgroup.any(i == 3) + 4 * nv.subgroup.size()

    assert_agrees(kernel[2, 64], np.zeros((128, 5), np.uint32))


@pytest.mark.needs("float64")
def test_vectors_and_tiles():
    @nv.jit
    def kernel(a, half, out, product):
        v = w = nv.vec3(a[0])
        v += nv.mat3(a) @ w
        if nv.global_id(0) == 0:
            out += np.cross(v, w) / np.linalg.norm(v) + w.y
        factor = nv.matrix.window(half, 0, 0, (16, 16))
        sums = nv.matrix.multiply_add(factor, factor, nv.matrix.load(product, 0, 0, (16, 16)))
        nv.matrix.store(product, 0, 0, sums + nv.matrix.rows(sums).astype(np.float32))

    half = (np.arange(256).reshape(16, 16) % 5).astype(np.float16)
    a = np.arange(9.0).reshape(3, 3)
    assert_agrees(kernel[1, 32], a, half, np.zeros(3), np.ones((10, 12), np.float32))


def test_the_cuda_front():
    @cuda.jit
    def kernel(out):
        i, everyone = cuda.grid(1), 0xFFFFFFFF
        value = i + cuda.blockIdx.x * cuda.blockDim.x
        for offset in (16, 1):
            value += cuda.shfl_down_sync(everyone, value, offset)
        spare = cuda.shared.array(0, np.int32)
        spare[cuda.threadIdx.x] = i
        out[i, 0] = value + cuda.syncthreads_count(i % 3) + spare[len(spare) - 1]
        if cuda.laneid < 4:
            out[i, 1] = cuda.ballot_sync(0xF, i % 2) + cuda.match_any_sync(0xF, i // 2)
        out[i, 2] = cuda.popc(i) + cuda.float32x2(i, 0.5).y + libdevice.frexp(i + 1.0)[1]

    assert_agrees(kernel[2, 64, 0, 256], np.zeros((128, 3)))


def test_groups_wait_for_each_other():
    @cuda.jit
    def kernel(flag, out):
        while cuda.blockIdx.x == 0 and not cuda.atomic.add(flag, 0, 0):
            pass
        flag[0] = 1
        out[0, cuda.grid(1)] = cuda.grid(1)
        cuda.cg.this_grid().sync()
        out[1, cuda.grid(1)] = out[0].sum()

    out = np.zeros((2, 6))
    with nv.simulate():
        kernel[3, 2](np.zeros(1, np.int32), out)
    assert (out[1] == 15).all()


def test_every_kind_of_array():
    captured = nv.to_device(np.zeros(2))

    @nv.jit
    def kernel(pair, reversed_view, deferred, records):
        pair[0][0] = 5
        pair[1][0] = reversed_view[3]
        deferred[1] += 1
        captured[1] = records[0].a = records[0]["b"]

    x, host, lazy = nv.to_device(np.zeros(4)), np.zeros(1), xp.arange(3) * 2
    records = nv.to_device(np.array([(0, 7)], [("a", "i4"), ("b", "f4")]))
    with nv.simulate():
        kernel[1, 1]((x, host), x[::-1], lazy, records)
        assert int(lazy.sum()) == 7
    assert (x[0], host[0], captured[1], records.copy_to_host()["a"][0]) == (5, 5, 7, 7)
    assert not kernel.signatures


def test_forks_take_their_variants_values_and_nothing_is_tuned():
    @nv.jit
    def kernel(x):
        a, b = autotune(1, 2), autotune(1, 2)
        x[0] = 10 * a + b

    x = np.zeros(1)
    with nv.simulate():
        kernel[1, 1](x)
        assert x[0] == 11 and not kernel.choices
        kernel.forks(x)[1][1, 1](x)
    assert x[0] == 12


def test_a_launch_that_was_compiled_is_simulated_only_within_the_block():
    @nv.jit
    def kernel(x):
        x[0] = x[1] * 100_000  # Only the compiled kernel narrows this.

    launch, x = kernel[1, 1], nv.to_device(np.int64([0, 100_000]))
    for simulated in (False, False, True, False):
        with nv.simulate() if simulated else contextlib.nullcontext():
            launch(x)
        assert x[0] == (10**10 if simulated else 10**10 % 2**32)


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_failure_ends_every_thread(interrupt):
    @nv.jit
    def kernel(x):
        nv.barrier()
        if interrupt and nv.local_id(0) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while True:
                pass
        x[nv.local_id(0)] = 1
        nv.barrier()

    x = nv.to_device(np.zeros(2))
    with nv.simulate(), pytest.raises(KeyboardInterrupt if interrupt else IndexError) as caught:
        kernel[2, 4](x)
    assert "by thread (2, 0, 0) of group (0, 0, 0)" in caught.value.__notes__[0]
    assert caught.traceback[-1].name == "kernel"
    assert x.copy_to_host().tolist() == [1, 1]


def test_the_checker_takes_what_was_simulated_as_written(monkeypatch):
    monkeypatch.setenv("NUMBA_VULKAN_CHECK", "1")

    @nv.jit
    def copy(source, target):
        target[0] = source[0]

    with contextlib.closing(open_device()) as device, device:
        fresh, out = nv.device_array(1, np.int32), np.ones(1, np.int32)
        held = fresh.copy_to_host()  # Writing this again changes no byte.
        with nv.simulate():
            copy[1, 1](held, fresh)
        copy[1, 1](fresh, out)
    assert out == held


def test_what_cannot_be_simulated_is_refused():
    opaque = intrinsic(lambda typing: None)

    @cuda.jit
    def deadlocks():
        cuda.syncwarp() if cuda.laneid else cuda.syncthreads()

    with nv.simulate():
        with pytest.raises(nv.UnsupportedError, match="exists only as compiled code"):
            nv.jit(lambda: opaque())[1, 1]()
        with pytest.raises(RuntimeError, match="wait for each other"):
            deadlocks[1, 2]()


PROGRAM = """\
import numpy as np, numba_vulkan as nv
@nv.jit("void(float64[:])")
def kernel(x):
    i = nv.global_id(0)
    nv.barrier()
    if i in (1, 2):
        breakpoint()
        nv.barrier()
        x[i] = i
x = np.zeros(4)
kernel[1, 4](x)
print(x)
"""


def test_a_session_in_pdb(tmp_path, monkeypatch):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.setenv("NUMBA_VULKAN_SIMULATE", "1")
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    typed = "p 'first', i\nc\np 'second', nv.global_id(0)\nx[3] = 7\nuntil 9\np 'still', i\nc\n"
    result = subprocess.run(
        [sys.executable, script], input=typed, capture_output=True, text=True, timeout=100
    )
    for expected in "('first', 1)", "('second', 2)", "('still', 2)", "[0. 1. 2. 7.]":
        assert expected in result.stdout, result.stderr


def test_a_field_may_have_the_name_of_an_attribute_of_numpys():
    inner = np.dtype([("mean", "f4"), ("data", "i4")], align=True)
    outer = np.dtype([("size", "i4"), ("one", inner), ("two", inner, 2)], align=True)

    @nv.jit
    def kernel(out):
        records = nv.local.array(2, outer)
        own = records[1]
        own.size, own.one.mean, own.two[1].data = 3, 0.5, 40
        out[0] = own.size + records.one[1].mean + own["two"][1].data + 100 * records.size

    assert_agrees(kernel[1, 1], np.zeros(1, np.float32))


def test_numpys_functions_give_vectors_and_math_takes_numpys_integers():
    @nv.jit
    def kernel(x, powers):
        v = nv.vec3(x[0], x[1], x[2])
        x[0] = np.cross(v, v * v).y + np.outer(v, v)[1].z
        x[1] = math.ldexp(x[1], powers[0])

    assert_agrees(kernel[1, 1], np.float32([1, 2, 4]), np.int32([3]))


def test_cudas_keywords_and_its_meanings_of_pythons_functions():
    @cuda.jit
    def kernel(x, out):
        t = cuda.grid(1)
        mine = cuda.ldca(array=x, i=t)
        other = cuda.shfl_xor_sync(mask=15, value=mine, lane_mask=1)
        cuda.stcs(out, (0, t), value=max(mine, other))
        out[1, t] = min(math.floor(mine), np.float32(9)) + max(t, 2)

    assert_agrees(kernel[1, 4], np.float32([np.nan, 1.5, np.inf, -2.5]), np.zeros((2, 4), "f4"))
