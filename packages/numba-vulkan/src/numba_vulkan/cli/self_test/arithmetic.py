"""Checks of what each thread computes alone."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from numba_vulkan import global_id, jit, local
from numba_vulkan.cli.self_test.checks import GROUP, GROUPS, THREADS, Comparison, check

_exact = jit(narrow=False, soft_float64=True)


def _bits(dtype: type[np.generic], seed: int) -> ndarray:
    """Every pattern of bits is as likely as any other."""
    data = np.random.default_rng(seed).bytes(THREADS * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).copy()


@_exact
def _integer_results(a: ndarray, b: ndarray, out: ndarray) -> None:
    i = global_id(0)
    x, y = a[i], b[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = x + y, x * y, x // y, x % y
    out[4, i], out[5, i], out[6, i] = max(x, y), x >> (y & 7), -x


@check
def integers() -> Iterator[Comparison]:
    for dtype in (np.int8, np.uint16, np.int32, np.int64):
        a, b = _bits(dtype, 1), _bits(dtype, 2) >> (np.arange(THREADS) % 7).astype(dtype) | 1
        a[:2], b[:2] = (np.iinfo(dtype).min, np.iinfo(dtype).max), 3
        _integer_results[GROUPS, GROUP](a, b, out := np.zeros((7, THREADS), dtype))
        expected = [a + b, a * b, a // b, a % b, np.maximum(a, b), a >> (b & 7), -a]
        yield Comparison(dtype.__name__, out, expected)


@_exact
def _float_results(a: ndarray, b: ndarray, n: ndarray, out: ndarray) -> None:
    i = global_id(0)
    x, y = a[i], b[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = x + y, x * y, x / y, math.sqrt(x)
    out[4, i], out[5, i], out[6, i] = x * y + x, np.rint(x), n[i]


@check
def rounding() -> Iterator[Comparison]:
    rng, n = np.random.default_rng(3), _bits(np.uint32, 4)
    for dtype in (np.float32, np.float64):
        a, b = np.ldexp(rng.normal(size=(2, THREADS)), rng.integers(-40, 40, THREADS)).astype(dtype)
        a[:6], b[:6] = [0, -0.0, np.inf, np.nan, -1, 2.5], [-1, 0, np.inf, 1, 0, -0.0]
        _float_results[GROUPS, GROUP](a, b, n, out := np.zeros((7, THREADS), dtype))
        expected = [a + b, a * b, a / b, np.sqrt(a), a * b + a, np.rint(a), n.astype(dtype)]
        yield Comparison(dtype.__name__, out, expected)


@_exact
def _math_results(a: ndarray, out: ndarray) -> None:
    i = global_id(0)
    x = a[i]
    out[0, i], out[1, i], out[2, i], out[3, i] = math.sin(x), math.exp(x), math.log(x), x**x


@check
def math_functions() -> Iterator[Comparison]:
    for dtype in (np.float32, np.float64):
        a = np.linspace(0.01, 20, THREADS).astype(dtype)
        _math_results[GROUPS, GROUP](a, out := np.zeros((4, THREADS), dtype))
        x = a.astype(np.float64)
        expected = [np.sin(x), np.exp(x), np.log(x), x**x]
        yield Comparison(dtype.__name__, out, expected, 8 * float(np.finfo(dtype).eps))


def _wander(links: ndarray, start: int) -> int:
    """Loops of uneven length with several ways out, whose last loads are used after them."""
    total, at = 0, start
    for turn in range(start % 5 + 1):
        while links[at] % 4:
            at = links[at] // 2
            if at % 11 == turn:
                break
            if at % 13 == 0:
                return -total
        else:
            at = (at * 7 + turn) % len(links)
            continue
        total += links[at]
    return total + at


_wander_on_device = jit(_wander)


@jit
def _wanderings(links: ndarray, out: ndarray) -> None:
    out[global_id(0)] = _wander_on_device(links, global_id(0))


@check
def control_flow() -> Iterator[Comparison]:
    links = np.random.default_rng(5).integers(np.arange(THREADS) + 1, dtype=np.int32)
    _wanderings[GROUPS, GROUP](links, out := np.zeros(THREADS, np.int32))
    yield Comparison("walk", out, [_wander(links, i) for i in range(THREADS)])


@_exact
def _exchange(a: ndarray, b: ndarray, picks: ndarray) -> None:
    i = global_id(0)
    a[i], b[i] = b[i], a[i]
    own = local.array(8, np.int32)
    for k in range(8):
        own[k] = k * i
    picks[i] = own[picks[i] & 7]


@check
def loads_and_stores() -> Iterator[Comparison]:
    for dtype in (np.uint8, np.int64):
        a, b, picks = _bits(dtype, 6), _bits(dtype, 7), _bits(np.int32, 8)
        swapped, picked = [b.copy(), a.copy()], (picks & 7) * np.arange(THREADS)
        _exchange[GROUPS, GROUP](a, b, picks)
        yield Comparison(f"swapped {dtype.__name__}", [a, b], swapped)
        yield Comparison("local array", picks, picked)
