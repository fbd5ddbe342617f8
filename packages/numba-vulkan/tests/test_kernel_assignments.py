"""``:=`` and chained assignments. Python is the oracle, since Numba on the CPU fails at most."""

import textwrap

import numpy as np
import pytest

from kernel_checks import run

BODIES = [
    "if (v := a[1]) != 3: o[0] = v",
    "o[0] = (v := a[1]) + (v := a[2]); o[1] = v",
    "o[0] = (v := a[0]) or 7; o[1] = (w := a[1]) and (w := a[2]) + 1; o[2] = v + w",
    "o[0] = (v := a[1]) if a[2] else (v := a[3]); o[1] = 0 < (w := a[2]) < 9; o[2] = v + w",
    "o[(v := a[1])] = 4; o[0] = max((w := a[2]), w * 2, (w := a[1])) + v",
    "v = a[1]; o[0] = v + (v := a[3]) + v; o[1:3] = (w := a[1]), (w := a[2])",
    "i = 0\nwhile (v := a[i]) < 4: i += 1; o[0] += v",
    "for i in range(2): o[i] = (v := a[i + 1]) * (v := v + 1) * (w := (z := v + 2)) + w + z",
    "for i in range(2): v = v, w = a[2], a[3]; o[i] = v + w",
    "for i in range(2): v = o[v] = w = a[i + 1]; o[3] += w",
    "for i in range(2): v = (v, o[0]) = o[1:3] = a[i + 1], a[3]",
    "for i in range(2): v = (w, v) = z = a[i + 1], a[3]; o[i] = z[0] + w + v",
    "f = lambda k: (v := a[k]) * v\no[0] = f(2) + (rest := a[1:])[1] + rest[0]",
    "match a[2]:\n    case 1: o[0] = 1\n    case v if v > 1: o[0] = v",
]


@pytest.mark.parametrize("body", BODIES)
def test_a_value_can_be_used_again_after_it_is_named(body):
    exec(f"def kernel(a, o):\n{textwrap.indent(body, '    ')}", scope := {})
    a, (found, expected) = np.array([0, 1, 2, 5]), np.zeros((2, 4), int)
    scope["kernel"](a, expected)
    run(scope["kernel"], a, found)
    np.testing.assert_array_equal(found, expected)
