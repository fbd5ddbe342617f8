"""Which elements of a shared array each subgroup can touch, in a workgroup that is one row.

An index or a condition that follows from the thread's id alone is worked out for every thread. Any
other index can be every element, and any other condition can hold.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from itertools import compress

from nv_compiler.analysis.conditions import Comparison, on_the_way
from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.nodes import Block, Const, Instr, Value
from nv_compiler.ir.operations import accessed_type
from nv_compiler.ir.types import Matrix, Type

#: For each subgroup, a number with a bit for each element. -1 has them all.
Footprint = tuple[int, ...]
_MOST_DEPTH = 24
_MOST_ELEMENTS = 1 << 16
#: On numbers without a sign.
_EVALUATE: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    **dict.fromkeys(("zext", "trunc"), int),
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda x, count: x << min(count, 64),
    "lshr": operator.rshift,
    "udiv": lambda x, y: x // (y or 1),
    "urem": lambda x, y: x % (y or 1),
    "umin": min,
    "umax": max,
    "select": lambda condition, x, y: x if condition else y,
}


def _signed(numbers: Sequence[int], type: Type) -> list[int]:
    half = 1 << type.bits - 1
    return [(number ^ half) - half for number in numbers]


class Footprints:
    def __init__(self, flow: Flow, threads: int, width: int) -> None:
        self._flow, self._threads, self._width = flow, threads, width
        self._values: dict[Value, Sequence[int] | None] = {}
        self._tests: dict[Comparison, Sequence[int] | None] = {}
        self._found: dict[tuple[Value | None, frozenset[Comparison]], Footprint] = {}

    def of(self, access: Instr, block: Block) -> Footprint:
        index = None if isinstance(accessed_type(access), Matrix) else access.args[0]
        tests = frozenset(filter(self._test, on_the_way(self._flow, self._flow.order[0], block)))
        if (index, tests) not in self._found:
            self._found[index, tests] = self._touched(index, tests)
        return self._found[index, tests]

    def _touched(self, index: Value | None, tests: frozenset[Comparison]) -> Footprint:
        threads: Sequence[int] = range(self._threads)
        if tests:
            passes = zip(*filter(None, map(self._test, tests)), strict=True)
            threads = list(compress(threads, map(all, passes)))
        places = index and self._by_thread(index)
        touched = [0] * -(-self._threads // self._width)
        for thread in threads:
            known = places and places[thread] < _MOST_ELEMENTS
            touched[thread // self._width] |= 1 << places[thread] if places and known else -1
        return tuple(touched)

    def _test(self, test: Comparison) -> Sequence[int] | None:
        if test not in self._tests:
            self._tests[test] = self._compared(test, _MOST_DEPTH)
        return self._tests[test]

    def _compared(self, test: Comparison, depth: int) -> Sequence[int] | None:
        x, y = self._by_thread(test.x, depth), self._by_thread(test.y, depth)
        if not (x and y):
            return None
        if not test.is_unsigned and test.relation not in ("eq", "ne"):
            x, y = _signed(x, test.x.type), _signed(y, test.x.type)
        return list(map(getattr(operator, test.relation), x, y))

    def _by_thread(self, value: Value, depth: int = _MOST_DEPTH) -> Sequence[int] | None:
        if isinstance(value, Const):
            return [value.bits] * self._threads
        if value not in self._values:
            self._values[value] = None
            if isinstance(value, Instr) and depth and value.type.is_int:
                self._values[value] = self._evaluated(value, depth - 1)
        return self._values[value]

    def _evaluated(self, instr: Instr, depth: int) -> Sequence[int] | None:
        op, mask = instr.op, instr.type.mask
        if op == "builtin":
            return range(self._threads) if instr.attr == ("LocalInvocationId", 0) else None
        if op == "icmp":
            return self._compared(
                Comparison(instr.attr[0] == "u", instr.attr[-2:], *instr.args), depth
            )
        if op not in _EVALUATE and op not in ("sext", "ashr"):
            return None
        operands = [x for arg in instr.args if (x := self._by_thread(arg, depth))]
        if len(operands) < len(instr.args):
            return None
        if op in ("sext", "ashr"):
            operands[0] = _signed(operands[0], instr.args[0].type)
            op = "zext" if op == "sext" else "lshr"
        return [number & mask for number in map(_EVALUATE[op], *operands)]


def cross(first: Footprint, second: Footprint) -> bool:
    """Whether one subgroup's part of `first` meets another's part of `second`."""
    earlier_first = earlier_second = 0
    for mine, its in zip(first, second, strict=True):
        if mine & earlier_second or its & earlier_first:
            return True
        earlier_first, earlier_second = earlier_first | mine, earlier_second | its
    return False
