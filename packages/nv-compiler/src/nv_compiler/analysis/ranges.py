"""The interval of each integer, in one walk over a function.

It draws on what the launch knows, on the branches that lead to a block, on how loops count and on
the contents of constant tables.
"""

from __future__ import annotations

from collections.abc import Mapping

from nv_compiler.analysis.conditions import on_edge, on_the_way
from nv_compiler.analysis.flow import Flow
from nv_compiler.analysis.intervals import (
    EITHER,
    FALSE,
    RULES,
    TRUE,
    Interval,
    compared,
    satisfying,
    whole,
)
from nv_compiler.ir.folding import fold
from nv_compiler.ir.nodes import Block, Const, Instr, Param, Value

#: What the branches on the way to a place say of some values.
Facts = dict[Value, Interval]
#: A block hands its facts on to each that follows, so their number is bounded.
_MOST_FACTS = 128
_MOST_ENTRIES = 256
_NO_OVERFLOW = frozenset({"nsw", "disjoint"})


def _follows_operand(value: Value) -> bool:
    """Whether a fact about `value` is one about its first operand, and the reverse."""
    if not isinstance(value, Instr):
        return False
    return value.op in ("zext", "sext") or (value.op == "add" and isinstance(value.args[1], Const))


def _meets(start: Interval, step: Interval, bound: Interval, lead: bool) -> bool:
    """Whether a counter comes to equal `bound` before it passes it. `lead` tests it a step on."""
    if not 0 < step.low == step.high or start.high + lead * step.low > bound.low:
        return False
    are_fixed = start.low == start.high and bound.low == bound.high
    return step.low == 1 or (are_fixed and (bound.low - start.low) % step.low == 0)


class Ranges:
    """A snapshot of a function in SSA form, whose pointers are lowered.

    `given` bounds parameters, by `Param.source`, and ids, by `Instr.attr`. `constants` is what
    ``nv.constants`` points to.
    """

    def __init__(self, flow: Flow, given: Mapping[object, Interval], constants: bytes) -> None:
        self._flow, self._given, self._constants = flow, given, constants
        self._facts: dict[Block, Facts] = {}
        self.results: dict[Value, Interval] = {}
        #: Of an instruction on integers, as they are known where it stands.
        self.operands: dict[Instr, list[Interval]] = {}
        #: The loads from one known place among the constants, and what they give.
        self.entries: dict[Instr, Const] = {}
        #: The phis that count a loop's passes, and their next values.
        self.counters: set[Value] = set()
        for block in flow.order:
            facts = self._facts[block] = self._entering(block)
            for phi in block.phis:
                if phi.type.is_int:
                    self.results[phi] = self._of_phi(block, phi)
            for instr in block.instrs:
                if found := self._of_instr(instr, facts):
                    self.results[instr] = found

    def at(self, value: Value, block: Block) -> Interval:
        return self._under(value, self._facts[block])

    def _under(self, value: Value, facts: Facts, depth: int = 2) -> Interval:
        if isinstance(value, Const):
            return Interval(number := value.signed, number)
        known = self._given.get(value.source) if isinstance(value, Param) else None
        known = known or self.results.get(value) or whole(value.type)
        if value in facts:
            known = known.meet(facts[value])
        if facts and depth and isinstance(value, Instr) and _follows_operand(value):
            operands = (self._under(arg, facts, depth - 1) for arg in value.args)
            known = known.meet(RULES[value.op](value.args[0].type, *operands).wrapped(value.type))
        return known

    # Branches

    def _entering(self, block: Block) -> Facts:
        sources = self._flow.predecessors[block]
        if len(sources) == 1:
            return self._along(sources[0], block)
        return self._facts[self._flow.dominator[block]] if sources else {}

    def _along(self, source: Block, target: Block) -> Facts:
        facts, comparisons = self._facts[source], list(on_edge(source, target))
        if comparisons:
            facts = dict(list(facts.items())[-_MOST_FACTS:])
        for is_unsigned, relation, x, y in comparisons:
            mine, its = self._under(x, facts), self._under(y, facts)
            if is_unsigned:
                mine, its = mine.unsigned(x.type), its.unsigned(x.type)
            if (part := satisfying(relation, mine, its)) and part != mine:
                self._learn(x, part.wrapped(x.type), facts)
        return facts

    def _learn(self, value: Value, known: Interval, facts: Facts, depth: int = 2) -> None:
        facts[value] = known = self._under(value, facts).meet(known)
        if depth and isinstance(value, Instr) and _follows_operand(value):
            operand = value.args[0]
            if value.op == "add":
                known = RULES["sub"](value.type, known, self._under(value.args[1], facts))
            self._learn(operand, known.wrapped(operand.type), facts, depth - 1)

    # Phis

    def _of_phi(self, block: Block, phi: Instr) -> Interval:
        found, returning = None, []
        for arg, source in zip(phi.args, phi.targets, strict=True):
            if self._flow.rank.get(source, 0) >= self._flow.rank[block]:
                returning.append((arg, source))
            elif source in self._facts:
                known = self._under(arg, self._along(source, block))
                found = found.union(known) if found else known
        if found and len(returning) == 1 and self._flow.dominates(block, returning[0][1]):
            return self._of_counter(block, phi, found, *returning[0])
        return found if found and not returning else whole(phi.type)

    def _of_counter(
        self, header: Block, phi: Instr, start: Interval, following: Value, latch: Block
    ) -> Interval:
        anything = whole(phi.type)
        if not (isinstance(following, Instr) and following.op == "add" and phi in following.args):
            return anything
        self.counters |= {phi, following}
        # What the loop itself computes has not been reached yet, so nothing is assumed of it.
        step = self.at(following.args[following.args[0] is phi], header)
        if step.low < 0:
            return anything
        staying = (*on_edge(latch, header), *on_the_way(self._flow, header, latch))
        for is_unsigned, relation, x, y in staying:
            bound, lead = self.at(y, header), x is following
            if x not in (phi, following) or (is_unsigned and min(start.low, bound.low) < 0):
                continue
            meets = self._is_older(y, header) and _meets(start, step, bound, lead)
            if relation in ("lt", "le") or (relation == "ne" and meets):
                passing = bound.high - (relation != "le")
                high = max(start.high, passing if lead else passing + step.high)
                if (high + step.high if lead else high) <= anything.high:
                    return Interval(start.low, high)
        return Interval(start.low, anything.high) if "nsw" in following.flags else anything

    def _is_older(self, value: Value, header: Block) -> bool:
        return not isinstance(value, Instr) or (value in self.results and value not in header.phis)

    # Instructions

    def _of_instr(self, instr: Instr, facts: Facts) -> Interval | None:
        op, args = instr.op, instr.args
        if (
            op in RULES
            or op in ("icmp", "sitofp", "uitofp")
            or (op == "select" and instr.type.is_int)
        ):
            self.operands[instr] = operands = [self._under(arg, facts) for arg in args]
            return self._computed(instr, operands) if instr.type.is_int else None
        if op == "load" and instr.attr.roots == {"nv.constants"}:
            return self._of_entry(instr, facts)
        return self._given.get(instr.attr) if op == "builtin" else self._given.get(op)

    def _computed(self, instr: Instr, operands: list[Interval]) -> Interval:
        op, type = instr.op, instr.args[0].type
        if op == "select":
            condition, yes, no = operands
            return {TRUE: yes, FALSE: no, EITHER: yes.union(no)}[condition]
        if op == "icmp":
            return compared(instr.attr, type, *operands)
        if all(x.low == x.high for x in operands):
            exact = fold(op, instr.type, [Const(type, x.low) for x in operands], None)
            if isinstance(exact, Const):
                return Interval(exact.signed, exact.signed)
        if op == "add" and (
            modulus := self._modulus(*instr.args) or self._modulus(*instr.args[::-1])
        ):
            return Interval(0, modulus - 1)
        result = RULES[op](type, *operands)
        if not _NO_OVERFLOW.isdisjoint(instr.flags):
            result = result.meet(whole(instr.type))
        return result.wrapped(instr.type)

    def _modulus(self, rest: Value, fix: Value) -> int | None:
        """The most that n is, if the sum is Python's ``x % n``: C's, plus n if negative."""
        if not (isinstance(rest, Instr) and rest.op == "srem" and isinstance(fix, Instr)):
            return None
        divisor, known = rest.args[1], self.operands[rest][1]
        wanted: tuple[str, str | None, list[Const | Instr]]
        if fix.op == "select" and fix.args[1:] == [divisor, Const(rest.type, 0)]:
            test, wanted = fix.args[0], ("icmp", "slt", [rest, Const(rest.type, 0)])
        elif fix.op == "and" and divisor in fix.args:
            test = fix.args[fix.args[0] == divisor]
            wanted = ("ashr", None, [rest, Const(rest.type, rest.type.bits - 1)])
        else:
            return None
        matches = isinstance(test, Instr) and (test.op, test.attr, test.args) == wanted
        return known.high if matches and known.low >= 0 else None

    def _of_entry(self, load: Instr, facts: Facts) -> Interval | None:
        if load.type.kind in ("matrix", "words"):  # No `Const` can stand for these.
            return None
        offsets, size = self._offsets(load.args[0], facts), load.type.bytes
        if not (offsets and offsets.within(Interval(0, len(self._constants) - size))):
            return None
        stride = min(size, load.attr.align)
        places = range(offsets.low + -offsets.low % stride, offsets.high + 1, stride)
        if not 0 < len(places) <= _MOST_ENTRIES:
            return None
        contents = (int.from_bytes(self._constants[at : at + size], "little") for at in places)
        entries = [Const(load.type, bits) for bits in contents]
        if len(entries) == 1:
            self.entries[load] = entries[0]
        numbers = [entry.signed for entry in entries]
        return Interval(min(numbers), max(numbers)) if load.type.is_int else None

    def _offsets(self, address: Value, facts: Facts) -> Interval | None:
        """How far `address` lies from the start of the constants."""
        offsets = Interval(0, 0)
        while isinstance(address, Instr) and address.op == "add":
            address, addend = address.args
            offsets = RULES["add"](address.type, offsets, self._under(addend, facts))
        return offsets if isinstance(address, Param) and address.source == "nv.constants" else None
