"""Accesses that are joined into wide ones do what they did one by one."""

import random

import numpy as np
import pytest

import numba_vulkan as nv
from llvm_kernels import FAST, SMALL, run
from numba_vulkan.runtime import open_device

TYPES = {"i8": 1, "i16": 2, "half": 2, "i32": 4, "float": 4, "i64": 8, "double": 8}
THREADS, ROW = 4, 64


def accesses(rng, types):
    """Runs of loads or of stores, shuffled a little. Each is (stores, pointer, offset, type)."""
    found = []
    for _ in range(10):
        stores, pointer = rng.random() < 0.5, rng.choice("xy")
        at = rng.randrange(0, ROW - 16, rng.choice([16, 16, 8, 4]))
        end = at + rng.choice([16, 16, 8, 4])
        kinds = rng.sample(types, 2)
        while at < end:
            fitting = (
                t for t in rng.sample(kinds, 2) if not at % TYPES[t] and at + TYPES[t] <= end
            )
            found.append((stores, pointer, at, type := next(fitting, "i8" if at % 4 else "i32")))
            at += TYPES[type]
    return [each for _, each in sorted((i + 6 * rng.random(), a) for i, a in enumerate(found))]


def program(steps):
    """Each thread has a row of x and of y. A store writes what was last read."""
    lines = [
        "define void @kernel(ptr %xs, ptr %ys, ptr %out) {",
        "%i = call i32 @thread()",
        f"%row = mul i32 %i, {ROW}",
        *(f"%{p} = getelementptr i8, ptr %{p}s, i32 %row" for p in "xy"),
        "%h0 = zext i32 %i to i64",
    ]
    for n, (stores, pointer, at, type) in enumerate(steps):
        size, bits = TYPES[type], f"i{8 * TYPES[type]}"
        lines.append(f"%p{n} = getelementptr i8, ptr %{pointer}, i32 {at}")
        if stores:
            # Without its second bit from the top, no float is a NaN.
            lines += [
                f"%m{n} = and i64 %h{n}, {2 ** (8 * size - 2) - 1}",
                f"%b{n} = {'bitcast' if size == 8 else 'trunc'} i64 %m{n} to {bits}",
                f"%v{n} = bitcast {bits} %b{n} to {type}",
                f"store {type} %v{n}, ptr %p{n}, align {size}",
                f"%w{n} = add i64 0, {n}",
            ]
        else:
            lines += [
                f"%v{n} = load {type}, ptr %p{n}, align {size}",
                f"%b{n} = bitcast {type} %v{n} to {bits}",
                f"%w{n} = {'bitcast' if size == 8 else 'zext'} {bits} %b{n} to i64",
            ]
        lines += [f"%g{n} = mul i64 %h{n}, 1000003", f"%h{n + 1} = add i64 %g{n}, %w{n}"]
    lines += ["%q = getelementptr i64, ptr %out, i32 %i", f"store i64 %h{len(steps)}, ptr %q"]
    return "\n".join([*lines, "ret void", "}"])


def on_the_host(steps, x, y, thread):
    rows, seen = {"x": x[thread], "y": y[thread]}, thread
    for n, (stores, pointer, at, type) in enumerate(steps):
        place = rows[pointer][at : at + TYPES[type]].view(f"u{TYPES[type]}")
        if stores:
            place[0] = seen % 2 ** (8 * TYPES[type] - 2)
        seen = (seen * 1000003 + (n if stores else int(place[0]))) % 2**64
    return seen


@pytest.mark.parametrize("seed", range(8))
def test_random_runs_of_accesses(seed):
    rng, changes = random.Random(seed), (SMALL | FAST if seed % 4 == 3 else FAST)
    steps, overlap = accesses(rng, list(TYPES)), seed % 2 == 0
    x, y = np.random.default_rng(seed).integers(0, 64, (2, THREADS, ROW), np.uint8)
    x, out = x.copy(), np.zeros(THREADS, np.uint64)
    y = x if overlap else y.copy()
    ours = [x.copy(), y.copy()]
    ours[1] = ours[0] if overlap else ours[1]
    shader = run(
        program(steps), *ours, out, local=THREADS, changes=changes,
        distinct=frozenset() if overlap else frozenset({0, 1, 2}),
        multiples=frozenset({(0, 16), (1, 8 if seed % 3 else 16)}),
    )  # fmt: skip
    assert out.tolist() == [on_the_host(steps, x, y, thread) for thread in range(THREADS)]
    np.testing.assert_array_equal(ours, [x, y])
    assert shader.alignment_matters


def test_a_kernel_is_compiled_again_only_for_an_alignment_that_matters():
    @nv.jit
    def quadruple(x, factor, out):
        i = nv.global_id(0)
        for k in range(4):
            out[i, k] = x[i, k] * factor[0]

    with open_device(is_cpu=False):
        whole, factors = nv.to_device(np.arange(99, dtype=np.float32)), nv.to_device(np.ones(4))
        counts = []
        for start, width, factor in (
            (0, 4, 0),
            (4, 8, 1),
            (1, 4, 0),
            (0, 5, 2),
            (2, 4, 0),
            (8, 4, 3),
        ):
            x, out = (
                whole[start : start + 8 * width].reshape(8, width),
                nv.device_array((8, 4), "f"),
            )
            quadruple[1, 8](x, factors[factor:], out)
            np.testing.assert_array_equal(out.copy_to_host(), x.copy_to_host()[:, :4])
            counts.append(len(quadruple.kernels))
    assert counts == [1, 1, 2, 2, 3, 3]
    assert len({kernel.spirv for kernel in quadruple.kernels.values()}) == 3
