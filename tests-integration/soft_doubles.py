"""Compares float64 in software with the CPU's, bit for bit.

    python tests-integration/soft_doubles.py [COUNT [OPERATION ...]]

Each operation gets COUNT operands (ten million by default), with 64-bit integers and without.
"""

import itertools
import random
import sys

import numba
import numpy as np
from numba.extending import intrinsic

from math_cases import any_bits, edge_values
from math_device import SOFT, compute, differences, evaluate
from numba_vulkan.device.probing import hard_quotients, hard_roots

_BATCH = 2_000_000


def doubles(rng, count):
    """Numbers whose exponents crowd the limits, and whose fractions have runs of 0 or 1."""
    centre = rng.choice([0, 26, 511, 897, 970, 1023, 1023, 1023, 1076, 1150, 1535, 2047], count)
    field = np.clip(centre + rng.integers(-30, 30, count) // rng.choice([1, 15], count), 0, 2047)
    noise, start, end = rng.integers(0, 2**52, count), *rng.integers(0, 53, (2, count))
    run = (1 << start) - 1 ^ (1 << end) - 1
    shapes = [noise, noise, run, ~run, noise | run, noise & ~run, noise >> start << start, 0 * run]
    fraction = np.choose(rng.integers(0, len(shapes), count), shapes) & 2**52 - 1
    found = (rng.integers(0, 2, count) << 63 | field << 52 | fraction).view(np.float64)
    return np.where(rng.random(count) < 0.1, any_bits(rng, count, np.float64), found)


def _nudged(rng, x):
    return (
        x.view(np.int64) + (rng.integers(-3, 4, x.size) << rng.choice([0, 0, 20], x.size))
    ).view(np.float64)


def _operands(rng, count, arity, related=None, hard=()):
    """Every combination of the edge values, the `hard` rows, and then random ones.

    In a third of those, the last operand lies next to `related` of the others.
    """
    columns = [doubles(rng, count) for _ in range(arity)]
    if related:
        near = _nudged(rng, related(*columns[:-1]))
        columns[-1] = np.where(rng.random(count) < 1 / 3, near, columns[-1])
    fixed = np.array([*itertools.product(edge_values(np.float64), repeat=arity), *hard], float)
    return [np.concatenate(pair) for pair in zip(fixed.T, columns, strict=True)]


@intrinsic
def _fma(typing_context, x, y, z):
    return x(x, y, z), lambda context, builder, signature, args: builder.fma(*args)


def _instruction(text, oracle, result=np.float64):
    def case(rng, count, variant):
        x, y = _operands(rng, count, 2, lambda x: x * rng.choice([-1, 1], x.size))
        return compute(f"{text} double %x0, %x1", x, y, result=result, variant=variant), oracle(
            x, y
        )

    return case


def _function(name, oracle, arity, related=None, hard=list):
    def case(rng, count, variant):
        operands = _operands(rng, count, arity, related, hard())
        return evaluate(name, *operands, variant=variant), oracle(*operands)

    return case


def _from_double(instruction, target, dtype):
    def case(rng, count, variant):
        (x,) = _operands(rng, count, 1)
        if np.dtype(dtype).kind != "f":
            limits = np.iinfo(dtype)
            scaled = np.ldexp(np.frexp(x)[0], rng.integers(-2, limits.bits + 1, x.size))
            x = np.where((x >= limits.min) & (x < limits.max), x, scaled)
            x = np.where(
                (x >= limits.min) & (x < limits.max), x, np.nan_to_num(abs(x) / 2, posinf=0)
            )
        text = f"{instruction} double %x0 to {target}"
        return compute(text, x, result=dtype, variant=variant), x.astype(dtype)

    return case


def _to_double(instruction, source, dtype):
    def case(rng, count, variant):
        bits = doubles(rng, count).view(np.uint64)
        if dtype is np.float32:
            x = np.concatenate([edge_values(dtype), (bits >> 32).astype(np.uint32).view(dtype)])
        else:
            x = (bits >> rng.choice(np.uint64([0, 0, 1, 9, 10, 11, 40]), count)).astype(dtype)
        text = f"{instruction} {source} %x0 to double"
        return compute(text, x, result=np.float64, variant=variant), x.astype(np.float64)

    return case


def _fused(x, y, z):
    return numba.vectorize(["f8(f8, f8, f8)"])(lambda x, y, z: _fma(x, y, z))(x, y, z)


def _quotients():
    return itertools.islice(hard_quotients(53, random.Random(0)), 2000)


#: Each gives what the device found and what the CPU did.
CASES = {
    "add": _instruction("fadd", np.add),
    "subtract": _instruction("fsub", np.subtract),
    "multiply": _instruction("fmul", np.multiply),
    "divide": _function("div", np.divide, 2, np.negative, _quotients),
    "sqrt": _function(
        "sqrt", np.sqrt, 1, None, lambda: zip(itertools.islice(hard_roots(53), 2000))
    ),
    "fma": _function("fma", _fused, 3, lambda x, y: -x * y),
    **{name: _function(name, getattr(np, name), 1) for name in ("floor", "ceil", "trunc", "rint")},
    "less": _instruction("fcmp olt", np.less, bool),
    "not less": _instruction("fcmp uge", lambda x, y: ~(x < y), bool),
    "equal": _instruction("fcmp oeq", np.equal, bool),
    "unordered": _instruction("fcmp uno", lambda x, y: np.isnan(x) | np.isnan(y), bool),
    "to float32": _from_double("fptrunc", "float", np.float32),
    "to float16": _from_double("fptrunc", "half", np.float16),
    "to int32": _from_double("fptosi", "i32", np.int32),
    "to int64": _from_double("fptosi", "i64", np.int64),
    "to uint64": _from_double("fptoui", "i64", np.uint64),
    "from float32": _to_double("fpext", "float", np.float32),
    "from int32": _to_double("sitofp", "i32", np.int32),
    "from uint32": _to_double("uitofp", "i32", np.uint32),
    "from int64": _to_double("sitofp", "i64", np.int64),
    "from uint64": _to_double("uitofp", "i64", np.uint64),
}


def wrong_results(name, count, variant):
    """How many results differ from the CPU's. One NaN is as good as another."""
    rng, wrong = np.random.default_rng(0), 0
    with np.errstate(all="ignore"):
        for done in range(0, count, _BATCH):
            wrong += len(differences(*CASES[name](rng, min(_BATCH, count - done), variant)))
    return wrong


def main(count=10**7, *names):
    failed = False
    for name in names or CASES:
        wrong = {variant: wrong_results(name, int(count), variant) for variant in SOFT}
        print(f"{name:14} wrong of {int(count):,}: {wrong}", flush=True)
        failed |= any(wrong.values())
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
