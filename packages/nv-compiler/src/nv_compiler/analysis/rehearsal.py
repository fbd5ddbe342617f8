"""Finds where the lanes of a warp pass values through shared memory with no barrier between.

No proof tells ``if t < s: p[t] += p[t + s]``, which is sound, from all its racing neighbours. So a
warp is rehearsed instead: its lanes compute their addresses and branches in step, with a stand-in
for each value that only a launch knows. A conflict is reported when two lanes are seen to meet.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import repeat
from math import ceil, floor, prod, trunc
from typing import NamedTuple

from nv_compiler.analysis.flow import Flow, Loop
from nv_compiler.ir.folding import fold
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Block, Const, Instr, Value, constant
from nv_compiler.ir.operations import COLLECTIVE, accessed_type, in_space, is_pure

#: Enough for a loop that halves or doubles its way through 1,024 threads.
_MOST_PASSES = 12
#: After so many instructions loops get two passes, and after twice as many, one.
_EFFORT = 3000
_SEVERAL = -1
#: Enough of float arithmetic for an index such as ``int(t / 5)``.
_ON_FLOATS: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("sitofp", "uitofp", "fpext", "fptrunc"), float),
    **dict.fromkeys(("fptosi", "fptoui", "ftrunc"), trunc),
    **{f"f{name}": getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{o + name: getattr(operator, name) for o in "ou" for name in ("lt", "le", "gt", "ge", "eq")},
    "uno": lambda x, y: x != x or y != y,
    "div": operator.truediv,
    "floor": floor,
    "ceil": ceil,
}


class _Known(IntEnum):
    """How far a rehearsed value can be trusted."""

    EXACTLY = 0
    #: It rests on the workgroup's id, which is taken to be 0.
    BY_GROUP = 1
    #: It rests on an argument, or on something else that is the same for all lanes.
    BY_SAMPLE = 2
    #: It rests on each lane's own data, which is taken to be 0.
    NOT = 3


#: The ids for which the usual sample will not do.
_IDS = {
    **dict.fromkeys(("group_id", "WorkgroupId"), (_Known.BY_GROUP, 0)),
    "dynamic_shared_size": (_Known.EXACTLY, 1 << 20),
    "subgroup_lane": (_Known.NOT, 0),
}


@dataclass(frozen=True)
class Conflict:
    earlier: Instr
    later: Instr
    #: Whether the addresses follow from the threads' ids and the arguments alone.
    certain: bool


class _Arrival(NamedTuple):
    lanes: frozenset[int]
    #: One bit for each access that has been made on the way here since the last barrier.
    history: int
    #: How many branches were taken against the samples. The way with the fewest sets the phis.
    detours: int = 0


class _Touch(NamedTuple):
    """One access, as all the lanes made it."""

    number: int
    instr: Instr
    known: _Known
    #: The lane that touched each word, or `_SEVERAL`.
    lanes: dict[int, int]


def nested_order(flow: Flow, loop: Loop | None = None) -> Iterator[Block | Loop]:
    """The blocks and the loops that stand directly in `loop`, in the order in which they run."""
    for block in flow.sorted(loop.blocks) if loop else flow.order:
        home = flow.loop_of.get(block)
        if home is loop:
            yield block
        elif home and home.header is block and home.parent is loop:
            yield home


def _meets(instr: Instr) -> bool:
    return instr.op in COLLECTIVE and instr.attr != ("active",)


def may_conflict(flow: Flow, is_shared: Callable[[Instr], bool], among_stores: bool) -> bool:
    """Whether an array is written and otherwise touched with no barrier between. This is quick."""
    entering: dict[Block, set[tuple[object, bool]]] = {block: set() for block in flow.order}
    pending = flow.order[::-1]
    while pending:
        block = pending.pop()
        touched = set(entering[block])
        for instr in block.instrs:
            if _meets(instr):
                touched.clear()
            elif is_shared(instr):
                array, writes = instr.attr.object, instr.op != "load"
                if (array, not writes) in touched or (among_stores and (array, True) in touched):
                    return True
                touched.add((array, writes))
        for target in block.successors:
            if not touched <= entering[target]:
                entering[target] |= touched
                pending.append(target)
    return False


class Rehearsal:
    """`stops` gains the instructions before which the lanes must wait for each other.

    That is the later access, or else `outside[block]`, the branch that leads to the access's block,
    where the earlier access comes before that too.
    """

    def __init__(
        self,
        flow: Flow,
        is_shared: Callable[[Instr], bool],
        local_size: tuple[int, int, int],
        outside: dict[Block, Instr],
        on_conflict: Callable[[Conflict], None],
    ) -> None:
        self.on_conflict = on_conflict
        self.flow, self.local_size, self.outside = flow, local_size, outside
        self.stops: dict[Instr, Conflict] = {}
        self.shared = {instr for block in flow.order for instr in block.instrs if is_shared(instr)}
        wanted = [instr.args[0] for instr in self.shared]
        wanted += [x for block in flow.order for x in block.terminator.args]
        self.needed = set(reachable(wanted, lambda x: x.args if isinstance(x, Instr) else ()))
        # Large enough for an offset that parts two arrays, and no multiple of a warp.
        self.sample = prod(local_size) + 1

    def run(self, threads: range) -> None:
        self.threads, self.effort, self.count = threads, 0, 0
        self.values: dict[Value, dict[int, int]] = defaultdict(dict)
        self.known: dict[Value, _Known] = {}
        self.counted: dict[Instr, int] = {}
        self.reads: dict[object, list[_Touch]] = defaultdict(list)
        self.writes: dict[object, list[_Touch]] = defaultdict(list)
        self.arrivals = {self.flow.order[0]: _Arrival(frozenset(threads), 0)}
        self.passes_left: dict[Loop, int] = {}
        self._run_body(None)

    def _run_body(self, loop: Loop | None) -> None:
        for node in nested_order(self.flow, loop):
            if isinstance(node, Loop):
                self._run_loop(node)
            elif node in self.arrivals:
                self._run_block(node, *self.arrivals.pop(node))

    def _run_loop(self, loop: Loop) -> None:
        left = _MOST_PASSES
        while left and loop.header in self.arrivals:
            left = min(left, (_MOST_PASSES, 2, 1)[min(self.effort // _EFFORT, 2)]) - 1
            self.passes_left[loop] = left
            self._run_body(loop)
        self.arrivals.pop(loop.header, None)

    def _run_block(self, block: Block, lanes: frozenset[int], history: int, detours: int) -> None:
        for instr in block.instrs:
            if instr in self.stops or _meets(instr):
                history = 0
            if instr in self.shared:
                history = self._access(block, instr, lanes, history)
            if instr in self.needed:
                self._evaluate(instr, lanes)
            if instr.op == "cmpxchg" or (instr.op == "atomic" and instr.attr.operation == "xchg"):
                # This may take a lock, which lets one lane through at a time.
                lanes, history = frozenset({min(lanes)}), 0
        self.counted[block.terminator] = self.count
        sampled = self._sampled_ways(block, lanes)
        for target, taking in zip(block.successors, sampled, strict=False):
            if self._is_tried(block, target, all(sampled)):
                self._enter(block, target, _Arrival(lanes, history, detours + (taking != lanes)))
            elif taking:
                self._enter(block, target, _Arrival(taking, history, detours))

    def _sampled_ways(self, block: Block, lanes: frozenset[int]) -> list[frozenset[int]]:
        """The lanes that go to each successor."""
        if len(block.successors) < 2:
            return [lanes]
        yes = frozenset(lane for lane in lanes if self._bits(block.terminator.args[0], lane))
        return [yes, lanes - yes]

    def _is_tried(self, block: Block, target: Block, lanes_part: bool) -> bool:
        """Whether all lanes go to `target` whatever the samples say, since another launch may."""
        if len(block.successors) < 2:
            return False
        known, loop = self._known(block.terminator.args[0]), self.flow.loop_of.get(block)
        # Another sample would send the first lanes the other way, but maybe never the last.
        by_sample = bool(known) and not lanes_part and self.threads.start == 0
        doubted = by_sample or known is _Known.NOT
        if loop is None or loop.blocks.issuperset(block.successors):
            return doubted
        if target in loop.blocks:
            return doubted and self.passes_left[loop] >= _MOST_PASSES - 2
        return doubted or not self.passes_left[loop]

    def _enter(self, source: Block, target: Block, arrival: _Arrival) -> None:
        before = self.arrivals.get(target, arrival)
        setting = (
            arrival.lanes - before.lanes if arrival.detours > before.detours else arrival.lanes
        )
        carried = [(p, p.args[p.targets.index(source)]) for p in target.phis if p in self.needed]
        found = [(self._known(x), {n: self._bits(x, n) for n in setting}) for _, x in carried]
        for (phi, _), (known, bits) in zip(carried, found, strict=True):
            self.known[phi] = max(known, self.known.get(phi, known))
            self.values[phi].update(bits)
        self.arrivals[target] = _Arrival(
            before.lanes | arrival.lanes,
            before.history | arrival.history,
            min(before.detours, arrival.detours),
        )

    def _bits(self, value: Value, lane: int) -> int:
        if isinstance(value, Instr):
            return self.values[value].get(lane, 0)
        return value.bits if isinstance(value, Const) else self.sample

    def _column(self, value: Value, lanes: frozenset[int]) -> Iterable[int]:
        """The bits of `value` in each of `lanes`."""
        if isinstance(value, Instr):
            return map(self.values[value].get, lanes, repeat(0))
        return repeat(self._bits(value, 0), len(lanes))

    def _known(self, value: Value) -> _Known:
        if isinstance(value, Instr):
            return self.known.get(value, _Known.NOT)
        return _Known.EXACTLY if isinstance(value, Const) else _Known.BY_SAMPLE

    def _evaluate(self, instr: Instr, lanes: frozenset[int]) -> None:
        self.effort += 1
        columns = [self._column(x, lanes) for x in instr.args]
        operands = list(zip(*columns, strict=True)) if columns else [()] * len(lanes)
        known = max(map(self._known, instr.args), default=_Known.EXACTLY)
        results = dict.fromkeys(operands, 0)
        if instr.op == "id" and instr.attr[0] == "local_id":
            axis, size = instr.attr[1], self.local_size
            self.values[instr].update({n: n // prod(size[:axis]) % size[axis] for n in lanes})
            self.known[instr] = known
            return
        if instr.op in ("id", "builtin"):
            known, results[()] = _IDS.get(instr.attr[0], (_Known.BY_SAMPLE, self.sample))
        elif instr.op == "load" and len(results) == 1 and not in_space(instr, "local"):
            known, results = max(known, _Known.BY_SAMPLE), dict.fromkeys(results, self.sample)
        else:
            types, pure = [x.type for x in instr.args], is_pure(instr)
            for bits in results:
                result = _computed(instr, list(map(Const, types, bits))) if pure else None
                if not isinstance(result, Const):
                    known = _Known.NOT
                    break
                results[bits] = result.bits
            if known is _Known.BY_GROUP and instr.op == "icmp" and len(results) > 1:
                # A test that picks lanes by their place is unlikely to pick all in another group.
                known = _Known.EXACTLY
        self.values[instr].update(zip(lanes, map(results.__getitem__, operands), strict=True))
        self.known[instr] = known

    def _access(self, block: Block, instr: Instr, lanes: frozenset[int], history: int) -> int:
        """Note the access, and give the history after it and after any stop that it needs."""
        self.effort += 1
        number, known, size = self.count, self._known(instr.args[0]), accessed_type(instr).bytes
        touch = _Touch(number, instr, known, {})
        for lane, start in zip(lanes, self._column(instr.args[0], lanes), strict=True):
            for place in range(start, start + size, 4):
                touch.lanes[place] = _SEVERAL if place in touch.lanes else lane
        logs = (self.writes,) if instr.op == "load" else (self.writes, self.reads)
        met = [_last_clash(log[instr.attr.object], touch, history) for log in logs]
        if last := max(filter(None, met), key=lambda other: other.number, default=None):
            conflict = Conflict(last.instr, instr, _Known.NOT not in (last.known, known))
            self.on_conflict(conflict)
            branch = self.outside.get(block)
            if branch and last.number < self.counted[branch]:
                self.stops[branch] = conflict
                history &= -1 << self.counted[branch]
            else:
                self.stops[instr], history = conflict, 0
        (self.reads if instr.op == "load" else self.writes)[instr.attr.object].append(touch)
        self.count += 1
        return history | 1 << number


def _computed(instr: Instr, args: list[Const]) -> Value | None:
    name = instr.attr if instr.op in ("math", "fcmp") else instr.op
    if name not in _ON_FLOATS:
        return fold(instr.op, instr.type, args, instr.attr)
    numbers = (
        x.real if x.type.is_float else x.signed if name == "sitofp" else x.bits for x in args
    )
    try:
        return constant(instr.type, _ON_FLOATS[name](*numbers))
    except (ArithmeticError, ValueError):
        return None


def _last_clash(log: list[_Touch], touch: _Touch, history: int) -> _Touch | None:
    for other in reversed(log):
        if not history & ((2 << other.number) - 1):  # All that is left came before a barrier.
            break
        if history >> other.number & 1 and _clash(other, touch):
            return other
    return None


def _clash(first: _Touch, second: _Touch) -> bool:
    ours, theirs = first.lanes, second.lanes
    if not any(ours[x] != theirs[x] or ours[x] == _SEVERAL for x in ours.keys() & theirs.keys()):
        return False
    ops = {first.instr.op, second.instr.op}
    if ops <= {"atomic", "cmpxchg"}:
        return False
    # Stores to places that come from the data, as when sorting, only seem to meet.
    return ops != {"store"} or _Known.NOT not in (first.known, second.known)
