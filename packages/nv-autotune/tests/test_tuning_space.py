import itertools
import sys

import numpy as np
import pytest

from nv_autotune import Space

CONSTRAINTS = [
    lambda a, b: a * b <= 20,
    lambda d, a: d % 2 == a % 2,
    lambda c: c != 3,
    lambda e, *, c: c + e > 4 and e != 7,
    lambda b, d, e, limit=14: b + d + e < limit,
    lambda **config: sum(config.values()) % 3,
    lambda: True,
]


def called(constraint, config):
    code = constraint.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    takes_all = "config" in code.co_varnames
    return constraint(**{k: v for k, v in config.items() if takes_all or k in names})


@pytest.mark.parametrize("seed", range(25))
def test_it_holds_what_filtering_the_product_gives(seed):
    rng = np.random.default_rng(seed)
    values = {name: rng.permutation(9)[: rng.integers(1, 7)].tolist() for name in "abcde"}
    chosen = [CONSTRAINTS[i] for i in rng.permutation(len(CONSTRAINTS))[: rng.integers(5)]]
    product = [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]
    expected = [config for config in product if all(called(c, config) for c in chosen)]
    space = Space(values, constraints=chosen)
    assert (list(space), len(space)) == (expected, len(expected))
    assert [c in space for c in product[::17]] == [c in expected for c in product[::17]]


def test_constraints_prune_while_it_is_built():
    calls = []

    def ordered(x, y):
        calls.append(1)
        return x < y

    names = "abcdefgh"
    chain = [
        eval(f"lambda {x}, {y}: ordered({x}, {y})", {"ordered": ordered})
        for x, y in itertools.pairwise(names)
    ]
    assert len(Space(dict.fromkeys(names, range(10)), chain)) == 45
    assert len(calls) <= 7 * 100


@pytest.mark.parametrize(
    "constraint",
    [
        lambda a, b: a * a * b > 0,
        lambda a, b: (a - 9) // b % 4 == b,
        lambda a, b: (a > 0) + (b > 0) == 2,
        lambda a, b: -6 <= a * b < 7,
        lambda a, b: a == 0 or (b % a == 1 and not b > 2),
        lambda a, b: (a or b) + (0 < a < b) > 1,
        lambda a, b: a - 2 if b > 0 else True,
        lambda a, b: (a if isinstance(a, int) else 0) < b,
    ],
)
@pytest.mark.parametrize("large", [5, 2**32, 2**64])
def test_arithmetic_is_pythons(constraint, large):
    values = {"a": [-7, 0, 2, large], "b": [-2, 1, 3]}
    expected = [(a, b) for a, b in itertools.product(*values.values()) if constraint(a, b)]
    assert [(c["a"], c["b"]) for c in Space(values, [constraint])] == expected


def expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "0", "3", "True"])
    binary = [f"{{}} {o} {{}}" for o in ("+", "-", "*", "//", "%", "<", "==", "and", "or")]
    form = rng.choice([*binary, "not {}", "{} <= {} != {}", "{} if {} else {}"])
    return f"({form.format(*(expression(rng, rng.integers(depth)) for _ in range(3)))})"


def test_random_logic_is_pythons():
    rng, values = np.random.default_rng(0), {"a": [-5, 0, 2], "b": [-1, 4], "c": [False, True]}
    for _ in range(300):
        text = expression(rng, 4)
        constraint = eval(f"lambda a, b, c: {text}")
        try:
            expected = [row for row in itertools.product(*values.values()) if constraint(*row)]
        except ZeroDivisionError:
            with pytest.raises(ZeroDivisionError):
                Space(values, [constraint])
        else:
            assert [tuple(c.values()) for c in Space(values, [constraint])] == expected, text


def test_a_chained_comparison_is_not_asked_combination_by_combination():
    calls = []

    def constraint(a, b):
        return 10 <= a * b < 12

    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code) if event == "call" else None)
    try:
        size = len(Space(dict.fromkeys("ab", range(100)), [constraint]))
    finally:
        sys.setprofile(None)
    assert (size, calls.count(constraint.__code__)) == (6, 2)


def test_a_space_beyond_memory():
    space = Space({f"p{i}": range(10) for i in range(25)}, [lambda p0, p24: p0 > p24])
    assert space.size == 45 * 10**23
    assert list(next(iter(space)).values()) == [1] + [0] * 24


def test_one_constraint_guards_another():
    values = {"a": range(4), "b": range(3), "c": range(2)}
    space = Space(values, [lambda a, b, c: b > 0 and c, lambda a, b: a % b == 0])
    assert len(space) == 6
    with pytest.raises(ZeroDivisionError):
        Space(values, [lambda a, b: a % b == 0])


def test_values_arrive_as_they_were_given():
    values = {
        "shape": [(8, 8), (4, 16), (8, 8)],
        "op": [min, None],
        "n": [2**70],
        "flags": [["-O2"]],
    }
    space = Space(values, [lambda shape, op, n: shape[0] * n > 2**72 or op is min])
    assert [(c["shape"], c["op"]) for c in space] == [((8, 8), min), ((8, 8), None), ((4, 16), min)]


@pytest.mark.parametrize(
    ("values", "constraints", "message"),
    [
        ({"a": []}, [], "'a' has no values"),
        ({"a": 4}, [], r"must be a list, such as \[4\]"),
        ({"a": "rows"}, [], "must be a list"),
        ({"a": [1]}, [lambda b: b], "takes 'b', but the parameters are a"),
        ({"a": [1]}, ["a > 0"], "a constraint is a function"),
    ],
)
def test_mistakes(values, constraints, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Space(values, constraints)
