"""The exit of a loop that its counters alone decide."""

from __future__ import annotations

from dataclasses import dataclass

from nv_compiler.analysis.flow import Flow, Loop
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value
from nv_compiler.ir.operations import is_pure

#: The value of each of the header's phis in one pass.
State = dict[Value, Value]
_MOST_INSTRUCTIONS = 8


@dataclass
class Counting:
    loop: Loop
    blocks: list[Block]
    #: The one block that enters the loop, and the one with the exit.
    before: Block
    exit: Block
    #: The counters, and the instructions that advance and test them.
    phis: list[Instr]
    instrs: list[Instr]

    @property
    def test(self) -> Value:
        return self.exit.terminator.args[0]

    @property
    def stays_if_true(self) -> bool:
        return self.exit.successors[0] in self.loop.blocks

    @property
    def ends_at_bound(self) -> bool:
        """Whether there is one counter, and the loop ends when it equals a fixed value."""
        (phi, *others), test = self.phis, self.test
        if others or not isinstance(test, Instr) or test.op != "icmp":
            return False
        counter, bound = test.args
        return (
            test.attr == ("ne" if self.stays_if_true else "eq")
            and counter in (phi, self.carried(phi))
            and bound not in (phi, *self.instrs)
        )

    def initial(self) -> State:
        return {phi: phi.args[phi.targets.index(self.before)] for phi in self.loop.header.phis}

    def carried(self, phi: Instr) -> Value:
        return phi.args[phi.targets.index(self.loop.latches[0])]

    def following(self, values: State) -> State:
        """The state of the next pass, from all the `values` of this one."""
        return {phi: values.get(x := self.carried(phi), x) for phi in self.loop.header.phis}

    def step(self, phi: Instr) -> int | None:
        """What each pass adds to `phi`, if that is a constant."""
        value, step = self.carried(phi), 0
        while isinstance(value, Instr) and value.op == "add":
            value, addend = value.args
            if not isinstance(addend, Const):
                return None
            step += addend.signed
        return step if value is phi else None

    def predict(self, b: Builder, state: State) -> tuple[Value, State]:
        """Build whether a pass stays in the loop, and the counters of the next."""
        values = dict(state)
        for instr in self.instrs:
            args = [values.get(arg, arg) for arg in instr.args]
            values[instr] = b.emit(instr.op, instr.type, *args, attr=instr.attr, flags=instr.flags)
        test = values[self.test]
        return test if self.stays_if_true else b.not_(test), self.following(values)


def find_counting(flow: Flow, loop: Loop) -> Counting | None:
    """Only for an innermost loop with one way in and one way back."""
    entries = [block for block in flow.predecessors[loop.header] if block not in loop.blocks]
    if loop.children or len(loop.latches) != 1 or len(entries) != 1:
        return None
    blocks, latch = flow.sorted(loop.blocks), loop.latches[0]
    inside = {instr for block in blocks for instr in block}

    def sources(instr: Instr) -> list[Instr]:
        args = [instr.args[instr.targets.index(latch)]] if instr in loop.header.phis else instr.args
        return [arg for arg in args if isinstance(arg, Instr) and arg in inside]

    for block in blocks:
        if not loop.blocks.issuperset(block.successors) and flow.dominates(block, latch):
            needed = set(reachable(sources(block.terminator), sources))
            phis = [phi for phi in loop.header.phis if phi in needed]
            cheap = (i for b in blocks for i in b.instrs if is_pure(i) and i.op != "math")
            instrs = [instr for instr in cheap if instr in needed]
            if phis and len(phis) + len(instrs) == len(needed) <= _MOST_INSTRUCTIONS:
                return Counting(loop, blocks, entries[0], block, phis, instrs)
    return None


def is_closed(function: Function, loop: Loop) -> bool:
    """Whether the loop's values leave it only through phis at its exits."""
    inside: set[Value] = {instr for block in loop.blocks for instr in block}
    for block in function.blocks:
        for instr in block if block not in loop.blocks else ():
            sources = instr.targets if instr.op == "phi" else [block] * len(instr.args)
            uses = zip(instr.args, sources, strict=True)
            if any(arg in inside and source not in loop.blocks for arg, source in uses):
                return False
    return True
