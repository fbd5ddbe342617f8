"""Random graphs of blocks, reducible or not, against an interpreter of the same graph."""

import random

import numpy as np
import pytest

from llvm_kernels import FAST, FULL, KernelFault, run
from numba_vulkan.device import devices as runtime

THREADS, FUEL = 64, 40


def random_graph(rng, size, barriers):
    """For each block: a factor, the bit that it tests, two successors, and whether it waits."""

    def target(at):
        return rng.randint(at + 1, size) if rng.random() < 0.7 else rng.randrange(size)

    waits = [barriers and rng.random() < 0.25 for _ in range(size)]
    return [
        (rng.getrandbits(16) | 1, 1 << rng.randrange(8, 20), target(at), target(at), waits[at])
        for at in range(size)
    ]


def as_llvm(graph):
    lines = [
        f"@board = internal addrspace(3) global [{THREADS} x i32] undef",
        "define void @kernel(ptr %out) {",
        "%h = alloca i32\n%fuel = alloca i32\n%i = call i32 @thread()",
        "%t = call i32 @nv.local_id.x()\n%left = xor i32 %t, 37",
        "%mine = getelementptr i32, ptr addrspace(3) @board, i32 %t",
        "%other = getelementptr i32, ptr addrspace(3) @board, i32 %left",
        f"store i32 %i, ptr %h\nstore i32 {FUEL}, ptr %fuel",
    ]
    if any(block[-1] for block in graph):
        lines.append("store i32 0, ptr addrspace(3) %mine\ncall void @nv.barrier()")
    lines.append("br label %b0")
    for n, (factor, bit, yes, no, waits) in enumerate(graph):
        lines.append(f"b{n}:\n%a{n} = load i32, ptr %h\n%m{n} = mul i32 %a{n}, {factor}")
        if waits:
            lines.append(f"store i32 %m{n}, ptr addrspace(3) %mine\ncall void @nv.barrier()")
            lines.append(f"%o{n} = load i32, ptr addrspace(3) %other\ncall void @nv.barrier()")
        lines += [
            f"%s{n} = add i32 %m{n}, {f'%o{n}' if waits else n + 1}\nstore i32 %s{n}, ptr %h",
            f"%k{n} = and i32 %s{n}, {bit}\n%c{n} = icmp ne i32 %k{n}, 0",
            f"br i1 %c{n}, label %y{n}, label %n{n}",
        ]
        for label, to in ((f"y{n}", yes), (f"n{n}", no)):
            lines.append(f"{label}:")
            if to > n:
                lines.append(f"br label %b{to}")
                continue
            lines += [
                f"%f{label} = load i32, ptr %fuel\n%g{label} = sub i32 %f{label}, 1",
                f"store i32 %g{label}, ptr %fuel\n%z{label} = icmp eq i32 %g{label}, 0",
                f"br i1 %z{label}, label %b{len(graph)}, label %b{to}",
            ]
    lines.append(f"b{len(graph)}:\n%r = load i32, ptr %h\n%p = getelementptr i32, ptr %out, i32 %i")
    return "\n".join([*lines, "store i32 %r, ptr %p\nret void\n}"])


def interpret(graph, first):
    board, results = [0] * THREADS, [None] * THREADS

    def thread(t):
        h, fuel, at = first + t, FUEL, 0
        while at < len(graph) and fuel:
            factor, bit, yes, no, waits = graph[at]
            h, addend = h * factor % 2**32, at + 1
            if waits:
                board[t] = h
                yield True
                addend = board[t ^ 37]
                yield True
            h = (h + addend) % 2**32
            to = yes if h & bit else no
            fuel, at = fuel - (to <= at), to
        results[t] = h

    running = [thread(t) for t in range(THREADS)]
    while running:
        running = [steps for steps in running if next(steps, False)]
    return results


def check(graph, **how):
    out = np.zeros(3 * THREADS, np.uint32)
    shader = run(as_llvm(graph), out, groups=3, local=THREADS, **how)
    assert out.tolist() == [x for group in range(3) for x in interpret(graph, group * THREADS)]
    return shader


@pytest.mark.parametrize("seed", range(24))
def test_any_graph(seed):
    check(
        random_graph(random.Random(seed), 3 + seed % 12, barriers=False),
        changes=FAST if seed % 2 else FULL,
    )


@pytest.mark.parametrize("seed", range(10))
def test_merged_threads_may_part_anywhere(seed):
    shader = check(
        random_graph(random.Random(seed), 3 + seed % 4, barriers=False), merge=2 + seed % 2 * 2
    )
    assert shader.merged > 1


@pytest.mark.parametrize("seed", range(12))
def test_threads_may_wait_at_different_barriers_or_end(seed):
    graph = random_graph(random.Random(seed), 4 + seed % 6, barriers=True)
    graph[1] = (*graph[1][:-1], True)
    check(graph, changes=FAST if seed % 2 else FULL)


def test_branches_nested_deeper_than_statements_may_be():
    size = 300
    lines = ["define void @kernel(ptr %out) {", "%i = call i32 @thread()"]
    lines += ["%p = getelementptr i32, ptr %out, i32 %i", "br label %down0"]
    for n in range(size):
        lines.append(f"down{n}:\n%c{n} = icmp ugt i32 %i, {n}")
        lines.append(f"atomicrmw add ptr %p, i32 {n} monotonic")
        lines.append(f"br i1 %c{n}, label %down{n + 1}, label %up{n}")
        lines.append(f"up{n}:\natomicrmw add ptr %p, i32 {1000 + n} monotonic")
        lines.append(f"br label %up{n - 1}" if n else "ret void")
    lines.append(f"down{size}:\nbr label %up{size - 1}\n}}")
    out = np.zeros(320, np.int32)
    run("\n".join(lines), out, groups=5)
    assert out.tolist() == [sum(1000 + 2 * n for n in range(min(i + 1, size))) for i in range(320)]


COUNT = """
define void @kernel(ptr %out, i32 %n) {
entry:
  br label %loop
loop:
  %k = phi i32 [0, %entry], [%next, %loop]
  %sum = phi float [0.0, %entry], [%more, %loop]
  %more = fadd float %sum, 1.0
  %next = add i32 %k, 1
  %again = icmp ult i32 %next, %n
  br i1 %again, label %loop, label %done
done:
  store float %more, ptr %out
  ret void
}"""


def test_a_long_loop_is_right_or_reported():
    out = np.zeros(1, np.float32)
    run(COUNT, out, 60_000, local=1)
    assert out[0] == 60_000
    if runtime.get_device().features.caps_loops:
        with pytest.raises(KernelFault) as caught:
            run(COUNT, out, 3_000_000, local=1)
        assert caught.value.fault.kind == "loop_cap"
    else:
        run(COUNT, out, 3_000_000, local=1)
        assert out[0] == 3_000_000


def test_a_thread_that_raises_reports_and_strands_no_barrier():
    source = """
    declare void @nv.raise.odd(i64, i64)
    define void @kernel(ptr %out) {
      %i = call i32 @thread()
      %bad = icmp eq i32 %i, 70
      br i1 %bad, label %fail, label %go
    fail:
      call void @nv.raise.odd(i64 -5, i64 1099511627776)
      unreachable
    go:
      %count = call i32 @nv.barrier.count(i1 true)
      %p = getelementptr i32, ptr %out, i32 %i
      store i32 %count, ptr %p
      ret void
    }"""
    out = np.zeros(128, np.int32)
    with pytest.raises(KernelFault) as caught:
        run(source, out, groups=2)
    error = caught.value
    assert (error.fault.key, error.group, error.thread) == ("odd", [1, 0, 0], [6, 0, 0])
    assert error.values[:2] == [-5, 2**40]
    assert out.tolist() == [64] * 64 + [63] * 6 + [0] + [63] * 57


@pytest.mark.parametrize("n", [0, 64, 100, 192])
def test_only_the_group_at_the_edge_loses_threads_before_its_barriers(n):
    source = """
    define void @kernel(ptr %out, i32 %n) {
    entry:
      %i = call i32 @thread()
      %inside = icmp ult i32 %i, %n
      br i1 %inside, label %loop, label %done
    loop:
      %k = phi i64 [0, %entry], [%next, %loop]
      %p = getelementptr i32, ptr %out, i32 %i
      %count = call i32 @nv.barrier.count(i1 true)
      %old = load i32, ptr %p
      %new = add i32 %old, %count
      store i32 %new, ptr %p
      %next = add i64 %k, 3
      %again = icmp ne i64 %next, 150
      br i1 %again, label %loop, label %done
    done:
      ret void
    }"""
    out, i = np.zeros(192, np.int32), np.arange(192)
    run(source, out, n, groups=3, changes=FAST)
    np.testing.assert_array_equal(out, np.where(i < n, 50 * np.minimum(n - i // 64 * 64, 64), 0))
