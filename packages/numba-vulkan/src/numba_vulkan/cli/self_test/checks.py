"""The list of the self-test's checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from numpy.typing import ArrayLike


class Comparison(NamedTuple):
    what: str
    found: ArrayLike
    expected: ArrayLike
    #: The relative error that is allowed. With none, the sign of a zero counts too.
    tolerance: float = 0


Check = Callable[[], Iterator[Comparison]]
CHECKS: dict[str, Check] = {}
#: Every kernel runs on this many groups of this many threads, which any device allows.
GROUPS, GROUP = 32, 128
THREADS = GROUPS * GROUP


def check(function: Check) -> Check:
    CHECKS[function.__name__.replace("_", " ")] = function
    return function
