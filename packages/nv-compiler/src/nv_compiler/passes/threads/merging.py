"""Runs several threads in one invocation.

The threads go in step, instruction by instruction, so their loads are in flight together and what
they have in common is computed once. Threads have no order among themselves between barriers, so
this needs no knowledge of aliasing. Where they would take a branch differently, they run one
after another until their paths meet.
"""

from __future__ import annotations

from collections import deque
from functools import reduce

from nv_compiler.analysis.flow import Flow
from nv_compiler.analysis.variation import Holder, dependents, live_variables
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value, Variable
from nv_compiler.ir.operations import ROLLED
from nv_compiler.ir.rewriting import clone_blocks, prune, retarget
from nv_compiler.ir.types import I32
from nv_compiler.passes.control.phis import demote_phis, demote_values

_MOST_GROWTH = 5


def merge_threads(function: Function, count: int) -> None:
    """No barrier may lie where threads have parted."""
    demote_phis(function)
    demote_values(function)
    _Merger(function, count).run()
    prune(function)


def _written(blocks: list[Block]) -> dict[Variable, None]:
    return dict.fromkeys(i.attr for block in blocks for i in block.instrs if i.op == "set")


class _Merger:
    def __init__(self, function: Function, count: int) -> None:
        self.function, self.count = function, count
        self.flow = Flow(function)
        self.live = live_variables(self.flow)
        self.b = Builder(function)
        self.varying = self._find_varying()
        self.copies: dict[Variable, list[Variable]] = {}
        self.in_step: dict[Block, Block] = {}
        self.pending: deque[Block] = deque()
        self.room = _MOST_GROWTH * sum(len(block.instrs) for block in self.flow.order)

    def _results(self, branch: Block) -> list[Variable]:
        """What the paths from `branch` leave behind for the point where they meet."""
        meeting = self.flow.post_dominator[branch]
        live = self.live[meeting] if meeting else set()
        return [variable for variable in _written(self.flow.region(branch)) if variable in live]

    def _find_varying(self) -> set[Holder]:
        sources: set[Holder] = {i for i in self.function if i.op in ("copy", "atomic", "cmpxchg")}
        while True:
            varying = dependents(self.function, sources)
            branches = [block for block in self.flow.order if block.terminator in varying]
            sources.update(variable for block in branches for variable in self._results(block))
            if sources <= varying:
                return varying

    def _copies(self, variable: Variable) -> list[Variable]:
        if variable not in self.copies:
            self.copies[variable] = [Variable(variable.type) for _ in range(self.count)]
        return self.copies[variable]

    def _in_step(self, block: Block) -> Block:
        """The version of `block` that runs all the threads."""
        if block not in self.in_step:
            self.in_step[block] = Block()
            self.pending.append(block)
        return self.in_step[block]

    def run(self) -> None:
        b = self.b
        self.function.blocks.insert(0, self._in_step(self.flow.order[0]))
        while self.pending:
            block = self.pending.popleft()
            b.block = self.in_step[block]
            values: list[dict[Value, Value]] = [{} for _ in range(self.count)]
            for instr in block.instrs[:-1]:
                self._replicate(instr, values)
            last = block.terminator
            b.stack = last.stack
            if last in self.varying:
                self._branch(block, [copy[last.args[0]] for copy in values])
            else:
                b.block.instrs.append(last.clone([values[0].get(arg, arg) for arg in last.args]))
                b.block.terminator.targets = [self._in_step(target) for target in last.targets]

    def _replicate(self, instr: Instr, values: list[dict[Value, Value]]) -> None:
        own_variable = instr.op in ("get", "set") and instr.attr in self.varying
        result: Value = instr
        for index, copy in enumerate(values):
            if instr.op == "copy":
                result = Const(I32, index)
            elif index == 0 or own_variable or instr in self.varying:
                result = clone = instr.clone([copy.get(arg, arg) for arg in instr.args])
                if own_variable:
                    clone.attr = self._copies(instr.attr)[index]
                self.b.block.instrs.append(clone)
            copy[instr] = result

    def _branch(self, block: Block, conditions: list[Value]) -> None:
        b, region = self.b, self.flow.region(block)
        self.room -= sum(len(member.instrs) for member in region)
        # Staying in step means a copy of each branch's region further in. That is not worth it
        # for a loop that threads leave at different times, nor once the code has grown too much.
        if block not in region and self.room > 0:
            yes, no = map(self._in_step, block.successors)
            not_all, apart = b.new_block(), b.new_block()
            b.branch_if(reduce(b.and_, conditions), yes, not_all)
            b.block = not_all
            b.branch_if(reduce(b.or_, conditions), apart, no)
            b.block = apart
        self._one_by_one(block, conditions)

    def _one_by_one(self, branch: Block, conditions: list[Value]) -> None:
        b, region, meeting = self.b, self.flow.region(branch), self.flow.post_dominator[branch]
        turn = b.variable(Const(I32, 0))
        head, tail, end = b.new_block(), b.new_block(), b.new_block()
        b.branch(head)

        b.block = head
        index = b.get(turn)

        def pick(choices: list[Value]) -> Value:
            chosen = choices[0]
            for number, choice in enumerate(choices[1:], 1):
                chosen = b.select(b.icmp("eq", index, number), choice, chosen)
            return chosen

        own: dict[Variable, Variable] = {}
        entering = set[Variable]().union(*(self.live[target] for target in branch.successors))
        used = [i.attr for block in region for i in block.instrs if i.op in ("get", "set")]
        for variable in dict.fromkeys(used):
            own[variable] = Variable(variable.type)
            if variable in entering:
                sources = self._copies(variable) if variable in self.varying else [variable]
                b.set(own[variable], pick([b.get(source) for source in sources]))

        clones = clone_blocks(region, {})
        for clone in clones.values():
            for instr in clone.instrs:
                if instr.op in ("get", "set"):
                    instr.attr = own[instr.attr]
                elif instr.op == "copy":
                    instr.op, instr.attr = "get", turn
                elif instr.op == "ret":
                    instr.op, instr.targets = "br", [tail]
            if meeting:
                retarget(clone, meeting, tail)
        b.branch_if(pick(conditions), *(clones.get(target, tail) for target in branch.successors))

        b.block = tail
        for variable in self._results(branch):
            for number, copy in enumerate(self._copies(variable)):
                b.set(
                    copy, b.select(b.icmp("eq", index, number), b.get(own[variable]), b.get(copy))
                )
        b.set(turn, b.add(index, 1))
        b.branch_if(b.icmp("ult", index, self.count - 1), head, end)
        tail.terminator.flags |= {ROLLED}
        b.block = end
        if meeting:
            b.branch(self._in_step(meeting))
        else:
            b.ret()
