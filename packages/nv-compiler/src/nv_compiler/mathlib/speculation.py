"""One branch for the rare cases of several math functions.

A branch after each division or sine keeps the device from overlapping them. This pass runs only
the common parts of the routines in a stretch of one block, and lets what depends on them go ahead.
If any of them was wrong, one cold block works out those values again. A stretch ends before such a
value can have an effect. The float64 routines are so long that they gain nothing by it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import NO_FLAGS, TRUE, Block, Function, Instr, Value
from nv_compiler.ir.operations import is_pure
from nv_compiler.ir.types import F32
from nv_compiler.mathlib.formula import Guarded, Term, subroutine
from nv_compiler.mathlib.routines import routine, terms

#: The operands of a stretch stay in registers until it ends, so its length is limited.
_MOST_ROUTINES = 8


def speculate(function: Function, features: Features, is_fast: Callable[[Instr], bool]) -> None:
    """Expand those ``math`` operations that can share a branch, and leave the others."""
    routines: dict[Instr, Guarded] = {}
    for instr in function:
        if instr.op == "math" and instr.type is F32:
            found = routine(instr.attr, instr.type, features, is_fast(instr))
            if isinstance(found, Guarded):
                routines[instr] = found
    if len(routines) < 2:
        return
    uses = Counter(arg for instr in function for arg in instr.args)
    for block in function.blocks[:]:
        stretches = list(_stretches(block.instrs, routines))
        b = Builder(function, block)
        block.instrs = []
        for instrs, doubtful in stretches:
            if sum(instr in routines for instr in doubtful) < 2:
                b.block.instrs += instrs
            else:
                _emit(b, instrs, doubtful, routines, uses, features)
        _move_edges(block, b.block)


def _stretches(
    instrs: list[Instr], routines: dict[Instr, Guarded]
) -> Iterator[tuple[list[Instr], dict[Instr, None]]]:
    """Cut a block up. With each stretch come its instructions that rest on a guarded routine."""
    stretch: list[Instr] = []
    doubtful: dict[Instr, None] = {}
    count = 0
    for instr in instrs:
        depends = any(arg in doubtful for arg in instr.args)
        full = instr in routines and count == _MOST_ROUTINES
        if full or instr is instrs[-1] or (depends and not _is_harmless(instr, routines)):
            yield stretch, doubtful
            stretch, doubtful, count, depends = [], {}, 0, False
        stretch.append(instr)
        if depends or instr in routines:
            doubtful[instr] = None
            count += instr in routines
    yield stretch, doubtful


def _is_harmless(instr: Instr, routines: dict[Instr, Guarded]) -> bool:
    """Whether `instr` may run on a wrong operand, and is cheap to have twice."""
    return instr in routines or (is_pure(instr) and instr.op not in ("call", "table"))


def _emit(
    b: Builder,
    instrs: list[Instr],
    doubtful: dict[Instr, None],
    routines: dict[Instr, Guarded],
    uses: Counter[Value],
    features: Features,
) -> None:
    verdicts: list[Value] = [TRUE]

    def hopefully(guarded: Guarded, args: list[Term]) -> Term:
        result, right = guarded.common(*args)
        verdicts.append(b.and_(verdicts[-1], right.value))
        return result

    def copy(some: list[Instr], run: Callable[[Guarded, list[Term]], Term]) -> dict[Value, Value]:
        copies: dict[Value, Value] = {}
        for instr in some:
            b.stack, args = instr.stack, [copies.get(arg, arg) for arg in instr.args]
            if instr in routines:
                copies[instr] = run(routines[instr], terms(b, args, features)).value
            elif instr in doubtful:
                copies[instr] = clone = instr.clone(args)
                b.block.instrs.append(clone)
            else:
                b.block.instrs.append(instr)
        return copies

    hoped = copy(instrs, hopefully)
    hot, cold, after = b.block, b.new_block(), b.new_block()
    b.branch_if(verdicts[-1], after, cold)
    b.block = cold
    sure = copy(list(doubtful), lambda guarded, args: _whole(*args, guarded=guarded))
    b.branch(after)
    b.block = after
    # An instruction that is used later becomes the phi, so that its users need no change.
    inside = Counter(arg for instr in doubtful for arg in instr.args)
    for instr in doubtful:
        if uses[instr] > inside[instr]:
            instr.op, instr.attr, instr.flags = "phi", None, NO_FLAGS
            instr.args, instr.targets = [hoped[instr], sure[instr]], [hot, cold]
            after.phis.append(instr)


@subroutine
def _whole(*args: Term, guarded: Guarded) -> Term:
    return guarded(*args)


def _move_edges(old: Block, new: Block) -> None:
    for successor in new.successors:
        for phi in successor.phis:
            phi.targets = [new if source is old else source for source in phi.targets]
