"""One branch for the rare cases of several math functions.

A branch after each division or sine keeps the device from overlapping them. This pass runs only
the common parts of the routines in a stretch of one block, and lets what depends on them go ahead.
If any of them was wrong, one cold loop works out those values again. A stretch ends before such a
value can have an effect. The float64 routines are so long that they gain nothing by it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial, reduce

from nv_compiler.features import Features
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import NO_FLAGS, TRUE, Block, Function, Instr, Value, Variable, constant
from nv_compiler.ir.operations import is_pure
from nv_compiler.ir.types import F32, I32
from nv_compiler.mathlib.division import corrected_divide, divide
from nv_compiler.mathlib.formula import Guarded
from nv_compiler.mathlib.routines import routine, terms

#: The operands of a stretch stay in registers until it ends, so its length is limited.
_MOST_ROUTINES = 8


def speculate(function: Function, features: Features, is_fast: Callable[[Instr], bool]) -> None:
    """Expand those ``math`` operations that can share a branch, and leave the others."""
    routines: dict[Instr, Guarded] = {}
    for block in function.blocks:
        calls = [instr for instr in block.instrs if instr.op == "math" and instr.type is F32]
        found = {instr: routine(instr.attr, F32, features, is_fast(instr)) for instr in calls}
        if guarded := {instr: r for instr, r in found.items() if isinstance(r, Guarded)}:
            # A GPU's exact division has a branch of its own. Ours can share the one that is there.
            routines |= guarded | {i: corrected_divide for i, r in found.items() if r is divide}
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
    hoped: dict[Value, Value] = {}
    verdict: Value = TRUE
    for instr in instrs:
        if instr in routines:
            b.stack = instr.stack
            result, right = routines[instr].common(*terms(b, _operands(instr, hoped), features))
            hoped[instr], verdict = result.value, b.and_(verdict, right.value)
        elif instr in doubtful:
            _copy(b, instr, hoped)
        else:
            b.block.instrs.append(instr)
    inside = Counter(arg for instr in doubtful for arg in instr.args)
    needed = [instr for instr in doubtful if uses[instr] > inside[instr]]
    hot, cold, after = b.block, b.new_block(), b.new_block()
    b.branch_if(verdict, after, cold)
    b.block = cold
    sure = _redo(b, list(doubtful), needed, routines, features)
    b.branch(after)
    # An instruction that is used later becomes the phi, so that its users need no change.
    for instr, value in zip(needed, sure, strict=True):
        instr.op, instr.attr, instr.flags = "phi", None, NO_FLAGS
        instr.args, instr.targets = [hoped[instr], value], [hot, b.block]
    after.phis, b.block = needed, after


def _operands(instr: Instr, copies: dict[Value, Value]) -> list[Value]:
    return [copies.get(arg, arg) for arg in instr.args]


def _copy(b: Builder, instr: Instr, copies: dict[Value, Value]) -> None:
    copies[instr] = clone = instr.clone(_operands(instr, copies))
    b.block.instrs.append(clone)


def _redo(
    b: Builder,
    instrs: list[Instr],
    needed: list[Instr],
    routines: dict[Instr, Guarded],
    features: Features,
) -> list[Value]:
    """Work out `instrs` in a loop that settles one more routine in each round.

    Drivers inline every call and are slow over long code, so each kind of routine is called from
    one place only.
    """
    calls = [instr for instr in instrs if instr in routines]
    settled = {instr: b.variable(constant(F32, 0)) for instr in calls}
    results = [Variable(instr.type) for instr in needed]
    rounds = b.variable(constant(I32, 0))
    with b.loop() as leave_if:
        copies: dict[Value, Value] = {instr: b.get(settled[instr]) for instr in calls}
        for instr in instrs:
            if instr not in routines:
                _copy(b, instr, copies)
        for instr, variable in zip(needed, results, strict=True):
            b.set(variable, copies[instr])
        step = b.get(rounds)
        leave_if(b.icmp("eq", step, len(calls)))
        for kind in dict.fromkeys(routines[instr] for instr in calls):
            turns = {c: b.icmp("eq", step, i) for i, c in enumerate(calls) if routines[c] is kind}
            with b.when(reduce(b.or_, turns.values())):
                args = _operands(next(iter(turns)), copies)
                for instr, turn in turns.items():
                    args = list(map(partial(b.select, turn), _operands(instr, copies), args))
                result = kind(*terms(b, args, features)).value
                for instr, turn in turns.items():
                    b.set(settled[instr], b.select(turn, result, copies[instr]))
        b.set(rounds, b.add(step, 1))
    return [b.get(variable) for variable in results]


def _move_edges(old: Block, new: Block) -> None:
    for successor in new.successors:
        for phi in successor.phis:
            phi.targets = [new if source is old else source for source in phi.targets]
