"""Turns a reducible graph without phis into nested statements.

Each block is placed once, so no barrier is cloned and loops stay loops. A block with one way in
goes inside its branch. One where paths join follows its dominator, behind a flag only if a thread
could be on its way to somewhere else at that point. What would lie too deep is cut into pieces,
which are laid out one after another, each behind its flag.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from nv_compiler.analysis.flow import Flow, Loop
from nv_compiler.analysis.nesting import (
    MAX_LOOP_DEPTH,
    PIECE_LEVELS,
    free_levels,
    only_returns,
    returns_early,
)
from nv_compiler.errors import CompileError
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import FALSE, TRUE, Block, Const, Function, Instr, Value, Variable
from nv_compiler.ir.operations import COLLECTIVE
from nv_compiler.ir.types import BOOL, VOID

#: Each place that a loop can leave for has a flag, which a driver merges at each of its breaks.
#: Where there are more than so many, the short ones are run before the break.
_MOST_EXITS = 16
_SHORT_EXIT = 64
#: Mesa's compiler for Apple counts the ways into a block in one byte, and crashes beyond that.
_MOST_BREAKS = 200


@dataclass
class If:
    condition: Value
    yes: list[Statement]
    no: list[Statement]


@dataclass
class Repeat:
    body: list[Statement]
    #: Those of the branches back to its start.
    flags: frozenset[str]
    #: It is left at the end of its body, and is only there to be broken out of.
    is_once: bool = False


class Break:
    pass


Statement = Instr | If | Repeat | Break
#: A block, or a loop as a whole.
_Node = Block | Loop


def structure(function: Function) -> list[Statement]:
    statements: list[Statement] = []
    _Structurer(function).sequence(function.blocks[0], None, statements, 0)
    return statements


def count_breaks(statements: list[Statement]) -> int:
    """How many of them leave the loop that they stand in."""
    inner = (count_breaks(s.yes) + count_breaks(s.no) for s in statements if isinstance(s, If))
    return sum(inner) + sum(isinstance(s, Break) for s in statements)


def _with_few_breaks(statements: list[Statement]) -> list[Statement]:
    """Put runs of the statements in loops of one pass, each of which then has one break."""
    if count_breaks(statements) <= _MOST_BREAKS:
        return statements
    runs: list[list[Statement]] = [[]]
    room = _MOST_BREAKS
    for statement in statements:
        if isinstance(statement, If) and count_breaks([statement]) > _MOST_BREAKS:
            arms = (_in_one_pass(_with_few_breaks(arm)) for arm in (statement.yes, statement.no))
            statement = If(statement.condition, *arms)
        if (count := count_breaks([statement])) > room:
            runs.append([])
            room = _MOST_BREAKS
        runs[-1].append(statement)
        room -= count
    return _with_few_breaks([statement for run in runs for statement in _in_one_pass(run)])


def _in_one_pass(statements: list[Statement]) -> list[Statement]:
    if count_breaks(statements) <= 1:
        return statements
    if isinstance(statements[-1], Break):
        return [*_in_one_pass(statements[:-1]), Break()]
    flag = Variable(BOOL)
    has_left = Instr("get", BOOL, [], flag)
    once = Repeat([*statements, Instr("set", VOID, [FALSE], flag)], frozenset(), is_once=True)
    return [Instr("set", VOID, [TRUE], flag), once, has_left, If(has_left, [Break()], [])]


class _Structurer:
    def __init__(self, function: Function) -> None:
        self.flow = flow = Flow(function)
        for loop in flow.loops:
            if loop.depth > MAX_LOOP_DEPTH:
                raise CompileError(
                    f"loops are nested more than {MAX_LOOP_DEPTH} deep.",
                    "Split the kernel into several.",
                    loop.header.terminator.stack,
                )
        self.headed = {loop.header: loop for loop in flow.loops}
        self.home: dict[Block, Loop | None] = defaultdict(lambda: None, flow.loop_of)
        self.flags: dict[Block, Variable] = defaultdict(lambda: Variable(BOOL))
        self.exits: dict[Loop, set[Block]] = defaultdict(set)
        self.inline: set[Block] = set()
        self.followers: dict[_Node, list[Block]] = defaultdict(list)
        self.children: dict[_Node, list[Block]] = defaultdict(list)
        self.levels, self.returns_early = free_levels(flow), returns_early(flow)
        self.piece = min(PIECE_LEVELS, self.levels)
        self.weight = {block: len(block.instrs) for block in flow.order}
        for block in reversed(flow.order[1:]):
            self.weight[flow.dominator[block]] += self.weight[block]
        self._take_in_exits()
        for block in flow.order[1:]:
            self._assign(block)

    def _take_in_exits(self) -> None:
        flow = self.flow
        short: dict[Loop, list[Block]] = defaultdict(list)
        dominated: dict[Block, list[Block]] = defaultdict(list)
        for block in flow.order[1:]:
            dominated[flow.dominator[block]].append(block)
            source, *others = flow.predecessors[block]
            loop = flow.loop_of.get(source)
            if loop and block not in loop.blocks and not others:
                short[loop] += [block] * (self.weight[block] <= _SHORT_EXIT)
        for loop, exits in short.items():
            for first in exits if len(exits) > _MOST_EXITS else ():
                path = reachable([first], dominated.__getitem__)
                if all(map(self._may_join_loop, path)):
                    self.home.update(dict.fromkeys(path, loop))

    def _may_join_loop(self, block: Block) -> bool:
        stays_out = any(instr.op in COLLECTIVE or instr.op == "ret" for instr in block.instrs)
        return not stays_out and block not in self.headed

    def _is_return(self, target: Block) -> bool:
        return self.returns_early and only_returns(target)

    def _level(self, block: Block) -> Loop | None:
        """The loop among whose statements `block` stands, with its own loop if it heads one."""
        return self.headed[block].parent if block in self.headed else self.home[block]

    def _assign(self, block: Block) -> None:
        flow, level = self.flow, self._level(block)
        owner: _Node = flow.dominator[block]
        loop = self.home[flow.dominator[block]]
        while loop is not level and loop is not None:
            owner, loop = loop, loop.parent
        self.children[owner].append(block)
        ways_in = sum(flow.rank[source] < flow.rank[block] for source in flow.predecessors[block])
        if ways_in == 1 and isinstance(owner, Block):
            self.inline.add(block)
        else:
            self.followers[owner].append(block)

    def _node(self, block: Block, level: Loop | None) -> _Node:
        loop = self.headed.get(block)
        return block if loop is None or loop is level else loop

    def sequence(
        self, first: Block, level: Loop | None, out: list[Statement], depth: int
    ) -> set[Block]:
        """Place `first` and all that it dominates, and give the blocks where threads go next."""
        if depth > self.levels:
            self._flatten(self._node(first, level), level)
        work, pending = [first], {first}
        while work:
            block = work.pop()
            if pending == {block}:
                pending = self._place(block, level, out, work, depth)
            elif block in pending:
                body: list[Statement] = []
                pending = pending - {block} | self.sequence(block, level, body, depth + 1)
                out.append(If(self._read(block, out), body, []))
        return pending

    def _flatten(self, root: _Node, level: Loop | None) -> None:
        """Cut all that `root` dominates into shallow pieces, which follow it."""
        cut: list[Block] = []
        nodes = [(root, 0)]
        while nodes:
            node, depth = nodes.pop()
            self.followers[node] = []
            for child in self.children.pop(node, []):
                stays = child in self.inline and child not in self.headed and depth < self.piece
                cut += [child] * (not stays)
                nodes.append((self._node(child, level), depth + 1 if stays else 0))
        self.inline.difference_update(cut)
        self.followers[root] = self.flow.sorted(cut)

    def _place(
        self, block: Block, level: Loop | None, out: list[Statement], work: list[Block], depth: int
    ) -> set[Block]:
        node = self._node(block, level)
        work += reversed(self.followers[node])
        out += (self._write(follower, FALSE) for follower in self.followers[node])
        if isinstance(node, Loop):
            return self._loop(node, out, depth)

        *instrs, last = block.instrs
        out += instrs
        if last.op == "ret":
            out.append(last)
            return set()
        onward = last.targets[0]
        if last.op == "cbr":
            arms: list[list[Statement]] = [[], []]
            out.append(If(last.args[0], *arms))
            light = int(self._weight(last.targets[1]) < self._weight(last.targets[0]))
            pending = self._arm(last.targets[light], level, arms[light], depth)
            onward = last.targets[1 - light]
            if pending:
                return pending | self._arm(onward, level, arms[1 - light], depth)
            # The light arm has left for good, so the other needs no nesting.
        if onward in self.inline and not self._is_back(onward, level):
            work.append(onward)
            return {onward}
        return self._go(onward, level, out)

    def _weight(self, block: Block) -> int:
        return self.weight[block] if block in self.inline else 0

    def _is_back(self, target: Block, level: Loop | None) -> bool:
        """Whether `target` heads a loop that is under way."""
        while level is not None and level.header is not target:
            level = level.parent
        return level is not None

    def _arm(
        self, target: Block, level: Loop | None, out: list[Statement], depth: int
    ) -> set[Block]:
        if target in self.inline and not self._is_back(target, level):
            return self.sequence(target, level, out, depth + 1)
        return self._go(target, level, out)

    def _leaves(self, target: Block, level: Loop) -> bool:
        return target is not level.header and self._level(target) is not level

    def _go(self, target: Block, level: Loop | None, out: list[Statement]) -> set[Block]:
        if self._is_return(target) and level is None:
            out.append(target.terminator)
            return set()
        out.append(self._write(target, TRUE))
        if level is not None and self._leaves(target, level):
            out.append(Break())
            self.exits[level].add(target)
            return set()
        return {target}

    def _loop(self, loop: Loop, out: list[Statement], depth: int) -> set[Block]:
        body: list[Statement] = [self._write(loop.header, FALSE)]
        self.sequence(loop.header, loop, body, depth + 1)
        hints = frozenset().union(*(latch.terminator.flags for latch in loop.latches))
        out.append(Repeat(_with_few_breaks(body), hints))
        pending = set(self.exits[loop])
        for target in self.flow.sorted(pending):
            if loop.parent is not None and self._leaves(target, loop.parent):
                pending.remove(target)
                self.exits[loop.parent].add(target)
                out.append(If(self._read(target, out), [Break()], []) if pending else Break())
            elif loop.parent is None and self._is_return(target):
                pending.remove(target)
                leave: list[Statement] = [target.terminator]
                out += [If(self._read(target, out), leave, [])] if pending else leave
        return pending

    def _write(self, block: Block, value: Const) -> Instr:
        return Instr("set", VOID, [value], self.flags[block])

    def _read(self, block: Block, out: list[Statement]) -> Instr:
        flag = Instr("get", BOOL, [], self.flags[block])
        out.append(flag)
        return flag
