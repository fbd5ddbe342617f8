import functools

import pytest

from nv_autotune.forks import autotune, autotune_fork, cost_of, elaborate, search


def test_every_path_is_built_in_order():
    def builder(scale):
        tile = autotune(2, 4)
        unroll = autotune_fork(*range(1, tile)) if tile > 2 else 0
        return tile * scale, unroll

    assert elaborate(builder, 10) == [(20, 0), (40, 1), (40, 2), (40, 3)]
    assert elaborate(lambda: "no fork") == ["no fork"]


def test_elaborations_nest():
    assert elaborate(lambda: (autotune("a", "b"), elaborate(autotune, 1, 2))) == [
        ("a", [1, 2]),
        ("b", [1, 2]),
    ]


def test_mistakes_with_forks():
    with pytest.raises(TypeError, match="one type, not float and int"):
        elaborate(autotune_fork, 1, 2.0)
    with pytest.raises(ValueError, match="at least one"):
        elaborate(autotune_fork)
    counts = iter(range(2, 9))
    with pytest.raises(RuntimeError, match="forked in another way"):
        elaborate(lambda: autotune(*range(next(counts))))
    with pytest.raises(RuntimeError, match="only under elaborate"):
        autotune(1, 2)


def test_search():
    assert search(iter("abc"), lambda candidates, count: count - 1) == "c"
    for index, error in ((2, IndexError), (-1, IndexError), ("a", TypeError)):
        with pytest.raises(error):
            search("ab", lambda candidates, count: index)  # noqa: B023
    with pytest.raises(ValueError, match="no candidates"):
        search([], min)


def test_the_cost_of_python_functions_counts_their_callees():
    def long(x):
        return x * x + x * x - x * x

    def build():
        step = autotune(long, lambda x: x * x)
        return lambda x: step(x) + 1

    first, second = built = elaborate(build)
    assert cost_of(first) - cost_of(second) == cost_of(long) - cost_of(lambda x: x * x) > 0
    assert cost_of(functools.partial(first, 1)) == cost_of(first)
    assert (
        search(built, lambda fs, count: min(range(count), key=lambda i: cost_of(fs[i]))) is second
    )
    with pytest.raises(TypeError, match="cannot count"):
        cost_of(len)


def test_the_cost_of_a_numba_function():
    numba = pytest.importorskip("numba")
    short = numba.njit("f8(f8)")(lambda x: x * x)
    long = numba.njit("f8(f8)")(lambda x: (x * x + 3) * x - 7)
    assert cost_of(long) == cost_of(short) + 3


def test_the_cost_of_a_function_whose_closure_is_not_complete():
    def early():
        return late()

    before = cost_of(early)

    def late():
        return 1

    assert cost_of(early) == before + cost_of(late)
