"""Triton reads a kernel's names from its module, so these cannot live inside a test."""

import triton
import triton.language as tl


@triton.jit
def add_one(a, BLOCK: tl.constexpr):
    at = a + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at) + 1)


@triton.jit
def add_two(a, BLOCK: tl.constexpr):
    at = a + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at) + 2)


@triton.jit
def twice(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))
