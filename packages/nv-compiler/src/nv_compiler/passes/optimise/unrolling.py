"""Unrolls the loops that LLVM leaves: those with a step that only the launch knows, as over a grid,
those with a ``break``, those that call the math library, and short ones of a fixed count.

A loop's counting exit can be decided several passes ahead. While it will not be taken, copies of
the body run without it; the original loop runs what is left.
"""

from __future__ import annotations

from functools import reduce

from nv_compiler.analysis.counting import Counting, State, find_counting, is_closed
from nv_compiler.analysis.flow import Flow
from nv_compiler.analysis.variation import is_global_load
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Value
from nv_compiler.ir.operations import ACCESSES, COLLECTIVE, ROLLED, UNROLLED, VOTE, in_space
from nv_compiler.ir.rewriting import clone_blocks, prune, retarget
from nv_compiler.ir.types import VOID

_FACTOR = 4
_MOST_PASSES = 64
#: Over all passes. Most of them only move values between variables, and cost a driver nothing.
_MOST_INSTRUCTIONS_IN_ALL = 32768
_MOST_INSTRUCTIONS = 48
#: With few threads to hide a wait, longer bodies gain too.
_MOST_INSTRUCTIONS_IF_SPARSE = 128


def unroll_loops(function: Function, sparse_grid: bool) -> None:
    """Values must leave loops through phis, as LLVM's LCSSA form has them."""
    flow = Flow(function)
    most = _MOST_INSTRUCTIONS_IF_SPARSE if sparse_grid else _MOST_INSTRUCTIONS
    for loop in flow.loops:
        counting = find_counting(flow, loop)
        if counting and _pays(counting, most) and is_closed(function, loop):
            _unroll(function, counting, _FACTOR)
    prune(function)


def ask_for_unrolling(function: Function) -> None:
    """Ask the driver to unroll a few passes that compute on shared memory, as a tiled product's do.

    A pass's loads then overlap the arithmetic of the one before, which gains 10% on an H200.
    """
    flow = Flow(function)
    for loop in flow.loops:
        body = [instr for block in loop.blocks for instr in block.instrs]
        effects = [instr for instr in body if instr.op in ACCESSES or instr.op in COLLECTIVE]
        if effects and all(instr.op == "load" and in_space(instr, "shared") for instr in effects):
            counting = find_counting(flow, loop)
            passes = counting and count_passes(counting)
            if passes and passes * len(body) <= _MOST_INSTRUCTIONS_IN_ALL:
                loop.latches[0].terminator.flags |= {UNROLLED}


def _pays(counting: Counting, most: int) -> bool:
    body = [instr for block in counting.blocks for instr in block.instrs]
    if len(body) > most or any(instr.op in COLLECTIVE or instr.op == "fence" for instr in body):
        return False
    if any(VOTE in block.terminator.flags for block in counting.blocks):
        return False  # A vote is a barrier, and threads would part between the copies.
    if any(counting.step(phi) is None for phi in counting.phis):
        return any(map(is_global_load, body))
    bounds = [arg for instr in counting.instrs for arg in instr.args if isinstance(arg, Instr)]
    if any(x.op == "and" and isinstance(x.args[1], Const) and x.args[1].bits < 16 for x in bounds):
        return False  # What is left over from LLVM's own unrolling.
    exits = sum(not counting.loop.blocks.issuperset(b.successors) for b in counting.blocks)
    if len(body) <= most // 2 and counting.ends_at_bound and _is_fixed(counting):
        return True
    return exits > 1 or any(instr.op == "math" for instr in body)


def _is_fixed(counting: Counting) -> bool:
    """Whether the count is a constant. LLVM unrolls such a loop less than a GPU would like."""
    assert isinstance(counting.test, Instr)
    ends = counting.initial()[counting.phis[0]], counting.test.args[1]
    return all(isinstance(end, Const) for end in ends)


def _is_multiple(counting: Counting, factor: int) -> bool:
    """Whether the loop counts up for a constant number of passes, which `factor` divides."""
    step = counting.step(counting.phis[0]) or 0
    if not (counting.ends_at_bound and step > 0 and _is_fixed(counting)):
        return False
    distance = _distance_to_bound(_scratch(), counting, counting.initial(), step)
    assert isinstance(distance, Const)
    return (distance.bits + step) % (step * factor) == 0


def _scratch() -> Builder:
    """For finding out what folds to a constant."""
    return Builder(Function("", [], VOID))


def count_passes(counting: Counting) -> int | None:
    """How often the loop runs, if that is a small constant."""
    scratch, state = _scratch(), counting.initial()
    for passes in range(1, _MOST_PASSES + 1):
        stays, state = counting.predict(scratch, state)
        if not isinstance(stays, Const):
            return None
        if not stays.bits:
            return passes
    return None


def copy_pass(
    function: Function, counting: Counting, state: State, stays: bool | None
) -> tuple[Block, Block, State]:
    """Copy one pass of the loop, whose counting exit goes as `stays` says unless that is None.

    Gives its first block, its last, which still leads to the original header, and the next state.
    """
    loop, values = counting.loop, dict(state)
    copies = clone_blocks(counting.blocks, values)
    function.blocks += copies.values()
    first, latch = copies[loop.header], copies[loop.latches[0]]
    retarget(latch, first, loop.header)
    if stays is not None:
        last = copies[counting.exit].terminator
        last.op, last.args, last.targets = "br", [], [last.targets[stays != counting.stays_if_true]]
    for block, copy in copies.items():
        for target in set(block.successors) - loop.blocks:
            for phi in target.phis if target in copy.successors else ():
                value = phi.args[phi.targets.index(block)]
                phi.args.append(values.get(value, value))
                phi.targets.append(copy)
    return first, latch, counting.following(values)


def _unroll(function: Function, counting: Counting, factor: int) -> None:
    # An exit at the very end stays in the last copy, so that nothing need be left over. But Mesa
    # peels a loop with two exits that constants decide until none of it is left, however long that
    # takes. Such a loop gets one of the two.
    at_end = counting.exit is counting.loop.latches[0]
    is_even = at_end and _is_multiple(counting, factor)
    at_end &= is_even or not isinstance(_stays(_scratch(), counting, counting.initial(), 1), Const)

    b, header = Builder(function), counting.loop.header
    b.block = top = b.new_block()
    b.stack = counting.exit.terminator.stack
    retarget(counting.before, header, top)
    for phi in header.phis:
        edge = phi.targets.index(counting.before)
        top.phis.append(Instr("phi", phi.type, [phi.args[edge]], targets=[counting.before]))
        phi.args[edge], phi.targets[edge] = top.phis[-1], top

    state: State = dict(zip(header.phis, top.phis, strict=True))
    end = b.new_block()
    if is_even:
        b.branch(end)
    else:
        b.branch_if(_stays(b, counting, state, factor - at_end), end, header)
    b.block = end
    b.branch(header)
    for number in range(factor):
        keeps_exit = at_end and number == factor - 1
        first, latch, state = copy_pass(function, counting, state, None if keeps_exit else True)
        retarget(end, header, first)
        end = latch
    retarget(end, header, top)
    counting.loop.latches[0].terminator.flags |= {ROLLED}
    for phi, carried in zip(top.phis, state.values(), strict=True):
        phi.args.append(carried)
        phi.targets.append(end)


def _stays(b: Builder, counting: Counting, state: State, passes: int) -> Value:
    """Whether the counting exit is not taken in the next so many passes."""
    if shortcut := _far_from_bound(b, counting, state, passes):
        return shortcut
    conditions = []
    for _ in range(passes):
        condition, state = counting.predict(b, state)
        conditions.append(condition)
    return reduce(b.and_, conditions)


def _far_from_bound(b: Builder, counting: Counting, state: State, passes: int) -> Value | None:
    """The same in one comparison, for a loop that counts up until it meets a bound."""
    phi = counting.phis[0]
    step = counting.step(phi) or 0
    if not counting.ends_at_bound or not 0 < step * passes <= phi.type.mask:
        return None
    return b.icmp("ugt", _distance_to_bound(b, counting, state, step), step * (passes - 1))


def _distance_to_bound(b: Builder, counting: Counting, state: State, step: int) -> Value:
    """From what the counting exit will compare in the pass that starts with `state`."""
    assert isinstance(counting.test, Instr)
    phi, (counter, bound) = counting.phis[0], counting.test.args
    return b.sub(bound, b.add(state[phi], 0 if counter is phi else step))
