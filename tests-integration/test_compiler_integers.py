"""Every integer operation at every kind of width, against Python's integers."""

import random

import numpy as np
import pytest

from llvm_kernels import FAST, FULL, SMALL, run
from random_idioms import wrong_expressions

HALVES = {"breaks_int64": True}
HIDDEN = {**FAST, "breaks_idioms": True}


def signed(x, bits):
    return x - (x >> bits - 1 << bits)


def truncated(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def clamp(x, low, high):
    return max(low, min(x, high))


def cases(n):
    """LLVM text that computes %r from %x, %y, the divisor %d and the shift %s; and its meaning."""
    t, top, half = f"i{n}", (1 << n) - 1, 1 << n - 1

    def s(x):
        return signed(x, n)

    def call(name, *args, result=t):
        typed = ", ".join(arg if " " in arg else f"{t} {arg}" for arg in args)
        return f"call {result} @llvm.{name}.{t}({typed})"

    def flag(text):
        return f"%c = {text}; %r = zext i1 %c to {t}"

    def overflows(name):
        pair = f"{{{t}, i1}}"
        return f"%p = {call(name + '.with.overflow', '%x', '%y', result=pair)}; " + flag(
            f"extractvalue {pair} %p, 1"
        )

    plain = {
        f"add {t} %x, %y": lambda x, y, d, k: x + y,
        f"sub {t} %x, %y": lambda x, y, d, k: x - y,
        f"mul {t} %x, %y": lambda x, y, d, k: x * y,
        f"xor {t} %x, %y": lambda x, y, d, k: x ^ y,
        f"udiv {t} %x, %d": lambda x, y, d, k: x // d,
        f"urem {t} %y, %d": lambda x, y, d, k: y % d,
        f"sdiv {t} %x, %d": lambda x, y, d, k: truncated(s(x), s(d)),
        f"srem {t} %y, %d": lambda x, y, d, k: s(y) - s(d) * truncated(s(y), s(d)),
        f"shl {t} %x, %s": lambda x, y, d, k: x << k,
        f"lshr {t} %x, %s": lambda x, y, d, k: x >> k,
        f"ashr {t} %x, %s": lambda x, y, d, k: s(x) >> k,
        f"ashr {t} %x, {n - 2}": lambda x, y, d, k: s(x) >> n - 2,
        call("smin", "%x", "%y"): lambda x, y, d, k: min(s(x), s(y)),
        call("umax", "%x", "%y"): lambda x, y, d, k: max(x, y),
        call("abs", "%x", "i1 false"): lambda x, y, d, k: abs(s(x)),
        call("ctpop", "%x"): lambda x, y, d, k: x.bit_count(),
        call("ctlz", "%x", "i1 false"): lambda x, y, d, k: n - x.bit_length(),
        call("cttz", "%x", "i1 false"): lambda x, y, d, k: (x & -x).bit_length() - 1 if x else n,
        call("bitreverse", "%x"): lambda x, y, d, k: int(f"{x:0{n}b}"[::-1], 2),
        call("fshl", "%x", "%y", "%s"): lambda x, y, d, k: (x << n | y) << k >> n,
        call("fshr", "%x", "%y", "%s"): lambda x, y, d, k: (x << n | y) >> k,
        call("fshl", "%x", "%y", "3"): lambda x, y, d, k: (x << n | y) << 3 >> n,
        call("sadd.sat", "%x", "%y"): lambda x, y, d, k: clamp(s(x) + s(y), -half, half - 1),
        call("ssub.sat", "%x", "%y"): lambda x, y, d, k: clamp(s(x) - s(y), -half, half - 1),
        call("uadd.sat", "%x", "%y"): lambda x, y, d, k: min(x + y, top),
        call("usub.sat", "%x", "%y"): lambda x, y, d, k: max(x - y, 0),
    }
    return {
        **{f"%r = {text}": meaning for text, meaning in plain.items()},
        flag(f"icmp slt {t} %x, %y"): lambda x, y, d, k: s(x) < s(y),
        flag(f"icmp uge {t} %x, %y"): lambda x, y, d, k: x >= y,
        flag(f"icmp eq {t} %x, %y"): lambda x, y, d, k: x == y,
        overflows("smul"): lambda x, y, d, k: not -half <= s(x) * s(y) < half,
        overflows("umul"): lambda x, y, d, k: x * y > top,
        overflows("sadd"): lambda x, y, d, k: not -half <= s(x) + s(y) < half,
        f"%c = trunc {t} %x to i5; %r = sext i5 %c to {t}": lambda x, y, d, k: signed(x & 31, 5),
    }


def as_words(rows):
    return np.array([[(x % 2**64, x >> 64) for x in row] for row in rows], np.uint64)


@pytest.mark.parametrize(
    ("bits", "changes"),
    [
        *((bits, changes) for bits in (8, 16, 32, 33, 64, 65) for changes in (FULL, SMALL)),
        (64, HALVES),
        (64, HIDDEN),
        (65, HIDDEN),
    ],
)
def test_operations(bits, changes):
    table, t, top = cases(bits), f"i{bits}", (1 << bits) - 1
    rng = random.Random(bits)
    edges = [0, 1, top, top >> 1, (top >> 1) + 1, top >> bits // 2]

    def pick():
        return rng.choice([rng.choice(edges), rng.getrandbits(rng.randint(1, bits))])

    # A divisor of 0, or of -1 under the lowest value, is undefined.
    rows = [(pick(), pick(), clamp(pick(), 1, top - 1), rng.randrange(bits)) for _ in range(256)]
    lines = ["define void @kernel(ptr %in, ptr %out) {", "%i = call i32 @thread()"]
    for column, name in enumerate("xyds"):
        lines.append(f"%at{name} = getelementptr [4 x [2 x i64]], ptr %in, i32 %i, i32 {column}")
        lines.append(f"%{name} = load {t}, ptr %at{name}, align 8")
    for k, text in enumerate(table):
        for name in ("%r", "%c", "%p"):
            text = text.replace(name, f"{name}{k}")
        lines += text.split("; ")
        lines.append(f"%w{k} = zext {t} %r{k} to i128")
        lines.append(f"%o{k} = getelementptr [{len(table)} x [2 x i64]], ptr %out, i32 %i, i32 {k}")
        lines.append(f"store i128 %w{k}, ptr %o{k}, align 8")
    out = np.zeros((len(rows), len(table), 2), np.uint64)
    shader = run(
        "\n".join([*lines, "ret void", "}"]), as_words(rows), out, groups=4, changes=changes
    )

    expected = as_words([[meaning(*row) & top for meaning in table.values()] for row in rows])
    wrong = {
        text: rows[i]
        for k, text in enumerate(table)
        for i in np.flatnonzero((out != expected)[:, k].any(1))
    }
    assert not wrong
    if changes is SMALL:
        assert shader.capabilities.isdisjoint({"Int64", "Int16", "Int8", "StorageBuffer8BitAccess"})


@pytest.mark.parametrize("changes", [FULL, SMALL, HALVES], ids=["full", "small", "halves"])
def test_conversions_between_64_bits_and_floats(changes):
    source = """
    define void @kernel(ptr %ints, ptr %floats, ptr %back) {
      %i = call i32 @thread()
      %p = getelementptr i64, ptr %ints, i32 %i
      %q = getelementptr float, ptr %floats, i32 %i
      %r = getelementptr i64, ptr %back, i32 %i
      %x = load i64, ptr %p
      %y = load float, ptr %q
      %f = sitofp i64 %x to float
      %n = call i64 @llvm.fptosi.sat.i64.f32(float %y)
      store float %f, ptr %q
      store i64 %n, ptr %r
      ret void
    }"""
    rng = np.random.default_rng(0)
    ints = rng.integers(-(2**63), 2**63, 256) >> rng.integers(0, 63, 256)
    floats = (ints * 0.75).astype(np.float32)
    floats[:3] = np.nan, 1e30, -np.inf
    expected = [0, 2**63 - 1, -(2**63), *map(int, floats[3:])]
    back = np.zeros_like(ints)
    run(source, ints, floats, back, groups=4, changes=changes)
    assert back.tolist() == expected
    np.testing.assert_array_equal(floats, ints.astype(np.float32))


@pytest.mark.parametrize("changes", [FAST, HIDDEN, SMALL], ids=["fast", "hidden", "small"])
@pytest.mark.parametrize("seed", range(4))
def test_random_idioms(seed, changes):
    assert wrong_expressions(seed, changes) == []
