"""Telling a value that only the running statement holds, as ``f(x)`` is in ``x += f(x)``.

Such a value need not be computed on its own before ``x`` changes. The test is a count of
references, which is measured here on the running interpreter. Where that cannot tell the two cases
apart, nothing counts as temporary, which costs one more kernel.
"""

from __future__ import annotations

import sys


class _Probe:
    def __init__(self) -> None:
        self.seen: list[tuple[int, int]] = []

    def __iadd__(self, value: object) -> _Probe:
        sign = signs(sys.getrefcount(value))
        self.seen.append(sign)
        return self

    def __setitem__(self, key: object, value: object) -> None:
        sign = signs(sys.getrefcount(value))
        self.seen.append(sign)


def signs(references: int) -> tuple[int, int]:
    """The count, and the statement's instruction, since compiled code may own a last reference."""
    try:
        frame = sys._getframe(2)
    except ValueError:
        return references, -1
    return references, frame.f_code.co_code[frame.f_lasti]


def _measured() -> frozenset[tuple[int, int]]:
    temporary, named, value = _Probe(), _Probe(), object()
    temporary += object()
    temporary[0] = object()
    temporary[0:1] = object()
    named += value
    named[0] = value
    named[0:1] = value
    return frozenset(temporary.seen) - frozenset(named.seen)


#: What ``signs(sys.getrefcount(value))`` gives in an operator's method, for a temporary value.
TEMPORARY = _measured()
