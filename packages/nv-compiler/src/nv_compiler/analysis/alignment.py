"""Which addresses are aligned, and which are neighbours."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.nodes import Const, Function, Instr, Object, Param, Value

#: The count of zeros in the number 0.
_ALL = 64
#: Shared and local arrays start at a multiple of 16 bytes.
_OF_ARRAYS = 4
_MOST_TERMS = 12


def _zeros_in(number: int) -> int:
    return min((number & -number).bit_length() - 1, _ALL) if number else _ALL


def _shifted_right(instr: Instr, zeros: list[int]) -> int:
    count = instr.args[1]
    return max(zeros[0] - count.bits, 0) if isinstance(count, Const) else 0


def _shifted_left(instr: Instr, zeros: list[int]) -> int:
    count = instr.args[1]
    return zeros[0] + (count.bits if isinstance(count, Const) else 0)


#: How many of a result's lowest bits are zero, from the same of its operands.
_ZEROS: dict[str, Callable[[Instr, list[int]], int]] = {
    **dict.fromkeys(
        "add sub or xor smin smax umin umax phi ptradd ptrtoint inttoptr trunc zext sext".split(),  # noqa: SIM905
        lambda instr, zeros: min(zeros),
    ),
    "select": lambda instr, zeros: min(zeros[1:]),
    "and": lambda instr, zeros: max(zeros),
    "mul": lambda instr, zeros: sum(zeros),
    "shl": _shifted_left,
    "lshr": _shifted_right,
    "ashr": _shifted_right,
}


class Multiples:
    """The power of 2 that each integer or pointer is surely a multiple of.

    `given` holds the same for the kernel's parameters, by position.
    """

    def __init__(self, function: Function, given: Mapping[int | str, int]) -> None:
        self._given = given
        tracked = [instr for instr in function if instr.op in _ZEROS]
        # Starting from "all zeros" lets a counter that steps by 16 keep four of them.
        self._zeros: dict[Value, int] = dict.fromkeys(tracked, _ALL)
        changed = True
        while changed:
            changed = False
            for instr in tracked:
                zeros = _ZEROS[instr.op](instr, [self.zeros(arg) for arg in instr.args])
                if zeros < self._zeros[instr]:
                    self._zeros[instr], changed = zeros, True

    def zeros(self, value: Value) -> int:
        """How many of the value's lowest bits are zero."""
        if isinstance(value, Const):
            return _zeros_in(value.bits)
        if isinstance(value, Param):
            return _zeros_in(self._given.get(value.source, 1))
        return _OF_ARRAYS if isinstance(value, Object) else self._zeros.get(value, 0)

    def divides(self, number: int, value: Value) -> bool:
        return self.zeros(value) >= _zeros_in(number)


class Place(NamedTuple):
    """An integer as an unknown base, whose lowest `zeros` bits are zero, plus a constant."""

    #: Terms and their factors. Places with equal bases differ exactly by their offsets.
    base: frozenset[tuple[Hashable, int]]
    zeros: int
    offset: int

    def split(self, zeros: int = _ALL) -> tuple[Hashable, int]:
        """What stands for the upper bits, and the lowest ones, which carry nothing into them."""
        low = self.offset & (1 << min(zeros, self.zeros)) - 1
        return (self.base, self.offset - low), low


class Places:
    """Unlike `LinearForms`, it is exact: it sees through an extension only where none can wrap."""

    def __init__(self, function: Function, multiples: Multiples) -> None:
        self._multiples = multiples
        self._places: dict[Value, Place] = {}
        #: A number for each compound term, so that bases stay flat.
        self._terms: dict[Hashable, int] = {}
        for block in Flow(function).order:
            for instr in block.instrs:
                if instr.type.is_int and (place := self._expand(instr)):
                    offset = Const(instr.type, place.offset).signed
                    self._places[instr] = place._replace(offset=offset)

    def __getitem__(self, value: Value) -> Place:
        if isinstance(value, Const):
            return Place(frozenset(), _ALL, value.signed)
        plain = self._places.get(value)
        return plain or Place(frozenset({(value, 1)}), self._multiples.zeros(value), 0)

    def _expand(self, instr: Instr) -> Place | None:
        op, args = instr.op, instr.args
        if op in ("add", "sub"):
            return _sum(self[args[0]], _scaled(self[args[1]], 1 if op == "add" else -1))
        if op == "select":
            return self._either(instr)
        if op in ("sext", "zext", "trunc"):
            return self._by_parts(instr, lambda low: low)
        if len(args) != 2 or not isinstance(number := args[1], Const):
            return None
        if op in ("mul", "shl"):
            return _scaled(self[args[0]], number.signed if op == "mul" else 1 << number.bits % 128)
        if op in ("lshr", "ashr"):
            return self._by_parts(instr, lambda low: low >> number.bits)
        if op == "and":
            return self._by_parts(instr, lambda low: low & number.bits)
        if op == "or" and not number.bits & number.bits + 1:
            # LLVM makes this of the last element of a run: (x & -4) + 3 is x | 3.
            rounded = self._expand(
                Instr("and", instr.type, [args[0], Const(instr.type, ~number.bits)])
            )
            return rounded and _sum(rounded, self[number])
        if op == "icmp" and (instr.attr, number.signed) in (("slt", 0), ("sgt", -1)):
            return self._by_parts(instr, lambda low: 0)
        return None

    def _by_parts(self, instr: Instr, on_low: Callable[[int], int]) -> Place:
        """For an operation that treats the lowest bits apart from the rest and its sign."""
        place, source = self[instr.args[0]], instr.args[0].type
        zeros = min(place.zeros, source.bits - 1)
        upper, low = place.split(zeros)
        if instr.op != "icmp":
            zeros = _ZEROS[instr.op](instr, [zeros, *map(self._multiples.zeros, instr.args[1:])])
        key = (instr.op, instr.attr, instr.type, source, upper, *instr.args[1:])
        return self._term(key, 0 if instr.op == "icmp" else zeros, on_low(low))

    def _either(self, instr: Instr) -> Place | None:
        """This is how an index that may count from the end looks."""
        condition, yes, no = (self[arg] for arg in instr.args)
        zeros = min(yes.zeros, no.zeros, instr.type.bits - 1)
        (if_so, low), (if_not, other_low) = yes.split(zeros), no.split(zeros)
        key = ("select", instr.type, condition, if_so, if_not)
        return self._term(key, zeros, low) if low == other_low else None

    def _term(self, key: Hashable, zeros: int, offset: int) -> Place:
        return Place(frozenset({(self._terms.setdefault(key, len(self._terms)), 1)}), zeros, offset)


def _scaled(place: Place, factor: int) -> Place:
    base = frozenset((term, times * factor) for term, times in place.base)
    return Place(base, min(place.zeros + _zeros_in(factor), _ALL), place.offset * factor)


def _sum(x: Place, y: Place) -> Place | None:
    terms = dict(x.base)
    for term, times in y.base:
        terms[term] = terms.get(term, 0) + times
    if len(terms) > _MOST_TERMS:
        return None
    return Place(frozenset(terms.items()), min(x.zeros, y.zeros), x.offset + y.offset)
