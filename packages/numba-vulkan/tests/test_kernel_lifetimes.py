"""Local arrays and records that outlive the call, or the pass of a loop, that made them."""

import inspect

import numba
import numpy as np
import pytest
from numba.extending import overload

import numba_vulkan as nv
from kernel_checks import run

POINT = np.dtype([("x", "f8"), ("y", "f8")])
ORIGIN = np.array([(1.0, 2.0)], POINT)[0]


@nv.jit
def plus(p, q):
    total = nv.local.array(2, np.float64)
    total[0], total[1] = p[0] + q[0], p[1] + q[1]
    return total


@nv.jit
def add_into(p, q):
    p += q
    return p


@numba.njit
def wrapped(p):
    return 1, plus(p, p)[::-1]


@nv.jit
def point(x):
    made = nv.local.array(1, POINT)[0]
    made.x, made.y = x, -x
    return made


@nv.jit
def moved(x):
    made = ORIGIN
    made.x += x
    return made


def doubled(p):
    raise NotImplementedError


@overload(doubled, target="vulkan")
def _doubled(p):
    return lambda p: plus(p, p)


def test_results_of_separate_calls_are_apart():
    def kernel(v, i, out):
        a, b, c = plus(v, v), wrapped(v)[1], doubled(plus(v, v))
        p, q, r, s = point(v[0]), point(v[1]), moved(v[0]), moved(v[1])
        out[:] = a[i], b[i], c[i], (p if i else q).y, (r if i else s).x, s.x, r.y

    run(kernel, np.array([1.0, 2.0]), 1, out := np.zeros(7))
    assert out.tolist() == [4, 2, 8, -1, 2, 3, 2]


def test_a_loop_may_make_an_array_that_its_next_pass_does_not_need():
    def kernel(v, steps, out):
        kept, total, last = plus(v, v), plus(v, v), v
        for _ in range(steps):
            kept[:] = plus(kept, v)
            total = add_into(total, plus(v, v))
            last = plus(kept, total)
        out[:] = kept[1], total[1], last[1]

    run(kernel, np.array([1.0, 2.0]), 5, out := np.zeros(3))
    assert out.tolist() == [14, 24, 38]


def as_its_own_argument(v):
    p = v
    for _ in range(len(v)):
        p = plus(p, v)  # here
    v[0] = p[0]


def kept_from_a_pass(v):
    best = v
    for _ in range(len(v)):
        trial = wrapped(v)[1]  # here
        if trial[0] > best[0]:
            best = trial
    v[0] = best[0]


def through_an_overload_and_a_callee(v):
    p = v
    while p[0] < 9:
        p = add_into(doubled(p), v)  # here


def declared_in_the_loop(v):
    old = v
    for _ in range(len(v)):
        new = nv.local.array(2, np.float64)  # here
        new[0], new[1] = old[1], old[0] + old[1]
        old = new


def in_a_record(v):
    previous = point(0.0)
    for x in v:
        current = moved(x)  # here
        v[0], previous = previous.x, current


@nv.jit
def counting():
    own = nv.local.array(1, np.float64)
    own[0] = 0
    while own[0] < 3:
        yield own[0]  # here
        own[0] += 1


def across_a_yield(v):
    for x in counting():
        v[0] += x


@pytest.mark.parametrize(
    "kernel",
    [
        as_its_own_argument,
        kept_from_a_pass,
        through_an_overload_and_a_callee,
        declared_in_the_loop,
        in_a_record,
        across_a_yield,
    ],
)
def test_one_that_is_needed_after_its_memory_is_given_out_again_is_refused(kernel):
    lines, first = inspect.getsourcelines(counting.py_func if kernel is across_a_yield else kernel)
    (line,) = (first + n for n, text in enumerate(lines) if text.endswith("# here\n"))
    with pytest.raises(
        nv.UnsupportedError, match=rf"(?s)local array.*lifetimes.py:{line}:.*Declare"
    ):
        run(kernel, np.ones(2))
