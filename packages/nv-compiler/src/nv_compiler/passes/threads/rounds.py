"""Runs a kernel in rounds, where threads may reach different barriers or none.

Vulkan demands that all of a workgroup's threads execute the same barrier. CUDA only waits until
each has reached some barrier or ended, and programs rely on it. So the kernel is cut at its
barriers, and becomes one loop: each thread runs from where it stopped to its next stop, and then
all meet at the loop's own barrier. Threads that have ended idle until the last has.

Warp operations that no subgroup can do are stops too, at which lanes trade values through shared
memory. A lane goes on once all that it waits for have stopped with the same mask. At a step,
it goes on once no lane of its warp is at a step of lower rank.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.kernel import Kernel
from nv_compiler.ir.nodes import FALSE, TRUE, Block, Const, Function, Instr, Value, Variable
from nv_compiler.ir.operations import VOTE, WARP
from nv_compiler.ir.rewriting import clone_blocks, contains, prune
from nv_compiler.ir.types import BOOL, I32, VOID
from nv_compiler.passes.control.phis import demote_values
from nv_compiler.passes.threads.barrier_counts import shared_words
from nv_compiler.passes.threads.votes import first_number, parting_branches, poll

#: Other values of `resume` count the starts, from 1.
_ENDED = 0
_ZERO = Const(I32, 0)
#: What a stopped thread waits for.
_KINDS = {"barrier": 0, "active": 1, "shuffle": 2, "ballot": 3, "sync": 4, "step": 5}


def most_shared_bytes(threads: int) -> int:
    """What rounds can need: three words for each thread, and a few for votes and counts."""
    return 4 * (3 * threads + 16)


def needs_rounds(function: Function) -> bool:
    if contains(function, {"warp"}):
        return True
    return contains(function, {"barrier"}) and bool(parting_branches(Flow(function), set()))


def run_in_rounds(kernel: Kernel) -> None:
    """Phis must be gone."""
    _Rounds(kernel).build()


class _Rounds:
    def __init__(self, kernel: Kernel) -> None:
        self.function = kernel.function
        self.threads = prod(kernel.local_size)
        self.has_warps = contains(self.function, {"warp"})
        self.kinds = {instr.attr[0] for instr in self.function if instr.op == "warp"}
        self.b = Builder(self.function)
        self.resume, self.round = Variable(I32), Variable(I32)
        self.kind, self.mask, self.offer, self.source, self.answer = (
            Variable(I32) for _ in range(5)
        )
        self.may_run = Variable(BOOL)
        self.meeting = self.b.new_block()
        self.starts: list[Block] = []
        self.stops: list[Instr] = []

    def build(self) -> None:
        b = self.b
        blocks = [block for block in self.function.blocks if block.instrs]
        entry, head = b.new_block(), b.new_block()
        if any(VOTE in block.terminator.flags for block in blocks):
            first = self._copy_with_votes(blocks, head)
        else:
            first = head
            self.starts.append(blocks[0])
        for block in blocks:
            self._cut(block)
        self.function.blocks.insert(0, entry)
        b.block, b.stack = entry, self.stops[0].stack
        for variable in (self.kind, self.mask, self.offer, self.source, self.answer):
            b.set(variable, 0)
        b.set(self.round, first_number(b))
        b.set(self.resume, 1)
        b.set(self.may_run, TRUE)
        b.branch(first)

        b.block = head
        at = b.get(self.resume)
        if self.has_warps:
            at = b.select(b.get(self.may_run), at, _ENDED)
        for number, start in enumerate(self.starts, 1):
            other = b.new_block()
            b.branch_if(b.icmp("eq", at, number), start, other)
            b.block = other
        b.branch(self.meeting)

        b.block = self.meeting
        end = b.new_block()
        b.branch_if(self._meet(), head, end)
        b.block = end
        b.ret()
        prune(self.function)

    def _copy_with_votes(self, blocks: list[Block], rounds: Block) -> Block:
        b, cells = self.b, shared_words(4, "nv.votes")
        demote_values(self.function)
        copies = clone_blocks(blocks, {})
        for block, b.block in copies.items():
            if VOTE not in block.terminator.flags or len(block.successors) < 2:
                continue
            branch = b.block.instrs.pop()
            (condition,) = branch.args
            b.set(self.round, b.add(b.get(self.round), 1))
            sides = [condition, b.not_(condition)]
            yes, no = poll(b, cells, b.get(self.round), sides, Instr("barrier", VOID, []))
            parted, agreed = b.new_block(), b.new_block()
            b.branch_if(b.and_(yes, no), parted, agreed)
            b.block = agreed
            b.branch_if(yes, *branch.targets)
            b.block = parted
            self.starts += block.successors
            b.set(
                self.resume, b.select(condition, Const(I32, len(self.starts) - 1), len(self.starts))
            )
            b.branch(rounds)
        return copies[blocks[0]]

    def _cut(self, block: Block) -> None:
        b = self.b
        instrs, block.instrs, b.block = block.instrs, [], block
        for instr in instrs:
            if instr.op == "ret":
                self._stop(_ENDED, "barrier")
            elif instr.op in ("barrier", "warp"):
                self.stops.append(instr)
                self.starts.append(b.new_block())
                kind = instr.attr[0] if instr.op == "warp" else "barrier"
                self._stop(len(self.starts), kind, *instr.args)
                b.block = self.starts[-1]
                if instr.type is not VOID:
                    instr.op, instr.attr, instr.args = "get", self.answer, []
                    b.block.instrs.append(instr)
            else:
                b.block.instrs.append(instr)

    def _stop(self, resume: int, kind: str, *args: Value) -> None:
        b = self.b
        b.set(self.resume, resume)
        if self.has_warps:
            b.set(self.kind, _KINDS[kind])
            b.set(self.mask, args[0] if args else 0)
            if kind == "shuffle":
                b.set(self.offer, args[1])
                b.set(self.source, args[2])
            elif kind == "step":
                b.set(self.offer, args[1])
            else:
                b.set(
                    self.offer, b.select(args[1], Const(I32, 1), 0) if kind == "ballot" else resume
                )
        b.branch(self.meeting)

    def _barrier(self) -> Instr:
        return Instr("barrier", VOID, [], flags=frozenset().union(*(s.flags for s in self.stops)))

    def _any(self, *conditions: Value) -> list[Value]:
        """A needless yes only adds an idle round."""
        cells = shared_words(2 * len(conditions), "nv.rounds")
        return poll(self.b, cells, self.b.get(self.round), list(conditions), self._barrier())

    def _meet(self) -> Value:
        """End the round, and tell whether another is needed."""
        b = self.b
        b.set(self.round, b.add(b.get(self.round), 1))
        alive = b.icmp("ne", b.get(self.resume), _ENDED)
        if not self.has_warps:
            return self._any(alive)[0]
        in_warp = b.icmp("ne", b.get(self.kind), _KINDS["barrier"])
        ready = b.and_(in_warp, self._leads(in_warp) if self.kinds == {"step"} else self._trade())
        anyone, progress = self._any(alive, ready)
        # Once no lane can move, the threads at barriers are all that are left.
        b.set(self.may_run, b.select(in_warp, ready, b.not_(progress)))
        with b.when(b.and_(in_warp, b.not_(progress))):
            b.emit("fault", VOID, attr=("deadlock", ""))
            b.set(self.resume, _ENDED)
            b.set(self.kind, _KINDS["barrier"])
        return anyone

    def _leads(self, steps: Value) -> Value:
        """Whether no lane is at an earlier step. It is all of `_trade` that steps alone need."""
        b, board = self.b, shared_words(self.threads, "nv.steps")
        thread = b.builtin("LocalInvocationIndex")
        least = rank = b.select(steps, b.get(self.offer), -1)
        b.emit("store", VOID, thread, rank, attr=board)
        b.block.instrs.append(self._barrier())
        for lane in range(min(WARP, self.threads)):
            other = b.add(b.and_(thread, -WARP), lane)
            place = b.emit("umin", I32, other, Const(I32, self.threads - 1))
            theirs = b.emit("load", I32, place, attr=replace(board, ordering=""))
            least = b.emit("umin", I32, least, theirs)
        return b.icmp("eq", least, rank)

    def _trade(self) -> Value:
        """Set this lane's answer, and tell whether all the lanes that it waits for are there."""
        b = self.b
        board = shared_words(3 * self.threads, "nv.warps")
        thread = b.builtin("LocalInvocationIndex")
        first = b.and_(thread, -WARP)
        kind, mask, offer = posted = [b.get(v) for v in (self.kind, self.mask, self.offer)]

        def read(lane: Value, row: int) -> Value:
            other = b.emit("umin", I32, b.add(first, lane), Const(I32, self.threads - 1))
            return b.emit("load", I32, b.add(other, row * self.threads), attr=board)

        for row, value in enumerate(posted):
            b.emit("store", VOID, b.add(thread, row * self.threads), value, attr=board)
        b.block.instrs.append(self._barrier())

        is_active, is_shuffle = (b.icmp("eq", kind, _KINDS[name]) for name in ("active", "shuffle"))
        missing: Value = FALSE
        lanes: Value = _ZERO
        # Unrolled, because some drivers allow a kernel only so many loop iterations in all.
        for index in range(min(WARP, self.threads)):
            its_kind, its_mask, its_offer = (read(Const(I32, index), row) for row in range(3))
            exists = b.icmp("ult", b.add(first, index), self.threads)
            named = b.and_(exists, b.icmp("ne", b.and_(mask, 1 << index), 0))
            here = b.and_(b.icmp("eq", its_kind, kind), b.icmp("eq", its_mask, mask))
            # A lane that has ended, or waits at a barrier, will not come.
            coming = b.icmp("ne", its_kind, _KINDS["barrier"])
            missing = b.or_(missing, b.and_(b.and_(named, coming), b.not_(here)))
            if "step" in self.kinds:
                stepping = b.and_(b.and_(exists, here), b.icmp("eq", kind, _KINDS["step"]))
                missing = b.or_(missing, b.and_(stepping, b.icmp("ult", its_offer, offer)))
            alongside = b.and_(exists, b.icmp("eq", its_offer, offer))
            counts = b.select(is_active, alongside, b.and_(named, b.icmp("ne", its_offer, 0)))
            lanes = b.or_(lanes, b.select(b.and_(here, counts), Const(I32, 1 << index), 0))
        fetched = read(b.and_(b.get(self.source), WARP - 1), 2)
        b.set(self.answer, b.select(is_shuffle, fetched, lanes))
        return b.not_(missing)
