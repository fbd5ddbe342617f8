"""Makes code that calls the same long routines many times call each from one place.

Drivers inline every call. With float64 in software, one ``erfc`` then comes to 15,000 instructions,
and a kernel with a few of them takes minutes to build or crashes the driver. So a stretch of blocks
becomes a loop: each pass makes one call, and then runs the code that leads up to the next. Phis
must be gone.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache, lru_cache

from nv_compiler.analysis.flow import Flow
from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value, Variable
from nv_compiler.ir.operations import COLLECTIVE, ROLLED
from nv_compiler.ir.rewriting import clone_function, prune, retarget
from nv_compiler.ir.types import I32, VOID, Type

#: Passing the operands of a shorter routine would cost about as much as its copy.
_SHORTEST = 80
#: The instructions that a stretch must save.
_LEAST_SAVING = 500
#: A kernel of fewer instructions is left alone, since it runs several times as fast so. SwiftShader
#: builds the second figure in some seconds, and has crashed on four times as many.
_LONG_KERNEL, _LONG_FOR_SLOW_DRIVERS = 60_000, 10_000
#: Threads meet at these, or may wait there for each other.
_MEETINGS = COLLECTIVE | {"cmpxchg", "fence"}


def share_calls(function: Function, features: Features) -> bool:
    """Start with the code that is likely to run least, and stop once the kernel is short enough.

    Tells whether it was too long.
    """
    _keep_loops_rolled(function)
    slow = features.is_cpu or features.slow_phis or features.slow_spills
    excess = _inlined_size(function) - (_LONG_FOR_SLOW_DRIVERS if slow else _LONG_KERNEL)
    if excess <= 0:
        return False
    excess -= _share_in_routines(function)
    for stretch in _stretches(function):
        if excess > 0:
            excess -= _share_in_stretch(function, stretch)
    prune(function)
    return True


def _keep_loops_rolled(function: Function) -> None:
    """Mesa unrolls any loop over a whole local array, however long its calls make it."""
    for loop in Flow(function).loops:
        calls = (instr for block in loop.blocks for instr in block.instrs if instr.op == "call")
        if _inlined_size(calls) >= _LEAST_SAVING:
            loop.latches[0].terminator.flags |= {ROLLED}


def _inlined_size(code: Iterable[Instr]) -> int:
    return sum(_size_of_routine(i.attr) if i.op == "call" else 1 for i in code)


_size_of_routine = lru_cache(maxsize=1024)(_inlined_size)


def _share_in_routines(function: Function) -> int:
    """These are mostly the rare cases of math functions. Gives the instructions saved."""
    before = _inlined_size(function)
    for instr in function:
        if instr.op == "call":
            instr.attr = _with_shared_calls(instr.attr)
    return before - _inlined_size(function)


@lru_cache(maxsize=512)
def _with_shared_calls(routine: Function) -> Function:
    copy = clone_function(routine)
    _share_in_routines(copy)
    for stretch in _stretches(copy):
        _share_in_stretch(copy, stretch)
    prune(copy)
    return copy


def _stretches(function: Function) -> list[list[Block]]:
    """Groups of ordered blocks, with no loop or meeting between any two. Outer ones first."""
    flow = Flow(function)
    tangled = flow.is_irreducible()
    kind: dict[Block, Hashable] = {
        block: block
        if tangled or any(instr.op in _MEETINGS for instr in block.instrs)
        else flow.loop_of.get(block)
        for block in flow.order
    }
    #: The most changes of kind on any way to each block.
    changes: dict[Block, int] = {}
    stretches: dict[Hashable, list[Block]] = defaultdict(list)
    for block in flow.order:
        earlier = (source for source in flow.predecessors[block] if source in changes)
        changes[block] = max(
            (changes[x] + (kind[x] is not kind[block]) for x in earlier), default=0
        )
        stretches[kind[block], changes[block]].append(block)
    depth = {block: loop.depth for block, loop in flow.loop_of.items()}
    return sorted(stretches.values(), key=lambda blocks: depth.get(blocks[0], 0))


def _share_in_stretch(function: Function, blocks: list[Block]) -> int:
    calls = (i for block in blocks for i in block.instrs if i.op == "call" and i.type is not VOID)
    counts = Counter(instr.attr for instr in calls)
    routines = [f for f in counts if counts[f] > 1 and _size_of_routine(f) >= _SHORTEST]
    saving = sum((counts[f] - 1) * _size_of_routine(f) for f in routines)
    if saving < _LEAST_SAVING:
        return 0
    _SharingLoop(function, routines).build(blocks)
    return saving


class _SharingLoop:
    """Each pass calls the routine that is `chosen`, and goes on with the part that `step` names."""

    def __init__(self, function: Function, routines: list[Function]) -> None:
        self.b, self.routines = Builder(function), routines
        self.step, self.chosen = Variable(I32), Variable(I32)
        # A driver cannot tell which routine is next, so it would keep the operands of all.
        place = cache(lambda position, type: Variable(type))
        self.operands = {f: [place(k, p.type) for k, p in enumerate(f.params)] for f in routines}
        self.results = {f: place(-1, f.result) for f in routines}
        self.head, self.latch = self.b.new_block(), self.b.new_block()
        #: Where the passes go on.
        self.resumed: list[Block] = []

    def build(self, blocks: list[Block]) -> None:
        b = self.b
        parts = [part for block in blocks for part in self._cut(block)]
        # An edge to the first part would come round an outer loop.
        later = set(parts[1:])
        inside = set(reachable(self.resumed, lambda x: filter(later.__contains__, x.successors)))
        _pass_through_variables([part for part in parts if part in inside])
        calls = len(self.resumed)
        for block in list(b.function.blocks):
            if block in inside:
                retarget(block, self.head, self.latch)
            elif block.instrs:
                for target in dict.fromkeys(x for x in block.successors if x in inside):
                    retarget(block, target, self._way_round_calls(target))
        b.block = self.latch
        b.branch(self.head)
        self.latch.terminator.flags |= {ROLLED}

        b.block, called = self.head, b.new_block()
        choices = range(len(self.routines) + (len(self.resumed) > calls))
        _switch(b, b.get(self.chosen), choices, lambda number: self._call(number, called))
        b.block = called
        _switch(b, b.get(self.step), range(len(self.resumed)), lambda n: b.branch(self.resumed[n]))

    def _cut(self, block: Block) -> list[Block]:
        """The parts of a block, each but the last of which ends by asking for a call."""
        b = self.b
        instrs, block.instrs, b.block, parts = block.instrs, [], block, [block]
        for instr in instrs:
            if instr.op == "call" and instr.attr in self.results:
                b.stack = instr.stack
                for variable, value in zip(self.operands[instr.attr], instr.args, strict=True):
                    b.set(variable, value)
                parts.append(b.new_block())
                self._ask(self.routines.index(instr.attr), parts[-1])
                b.block = parts[-1]
                instr.op, instr.attr, instr.args = "get", self.results[instr.attr], []
            b.block.instrs.append(instr)
        return parts

    def _ask(self, routine: int, then: Block) -> None:
        self.b.set(self.chosen, routine)
        self.b.set(self.step, len(self.resumed))
        self.b.branch(self.head)
        self.resumed.append(then)

    def _way_round_calls(self, target: Block) -> Block:
        """A loop has one entry, so even a thread that needs no call on its way takes a pass."""
        self.b.block = way = self.b.new_block()
        self._ask(len(self.routines), target)
        return way

    def _call(self, number: int, then: Block) -> None:
        b = self.b
        if number < len(self.routines):
            routine = self.routines[number]
            args = map(b.get, self.operands[routine])
            b.set(self.results[routine], b.emit("call", routine.result, *args, attr=routine))
        b.branch(then)


def _switch(b: Builder, number: Value, cases: range, build: Callable[[int], None]) -> None:
    if len(cases) == 1:
        build(cases[0])
        return
    halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    blocks = b.new_block(), b.new_block()
    b.branch_if(b.icmp("ult", number, Const(I32, halves[1][0])), *blocks)
    for b.block, half in zip(blocks, halves, strict=True):
        _switch(b, number, half, build)


def _pass_through_variables(parts: list[Block]) -> None:
    """Hand values on to later parts in few variables, since each holds a register all the while."""
    last_use = {arg: part for part in parts for instr in part.instrs for arg in instr.args}
    held: dict[Value, Variable] = {}
    free: dict[Type, list[Variable]] = defaultdict(list)
    for part in parts:
        made = list(part.instrs)
        used = dict.fromkeys(arg for instr in made for arg in instr.args if arg in held)
        reads: dict[Value, Instr] = {x: Instr("get", x.type, [], held[x]) for x in used}
        for instr in made:
            instr.args = [reads.get(arg, arg) for arg in instr.args]
        part.instrs[:0] = reads.values()
        for value in used:
            if last_use[value] is part:
                free[value.type].append(held.pop(value))
        for instr in made:
            if last_use.get(instr, part) is not part:
                held[instr] = free[instr.type].pop() if free[instr.type] else Variable(instr.type)
                part.instrs.insert(-1, Instr("set", VOID, [instr], held[instr]))
