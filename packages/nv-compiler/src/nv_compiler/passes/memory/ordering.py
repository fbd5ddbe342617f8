"""Finds the global memory through which threads talk, so that only it pays for coherence."""

from __future__ import annotations

from dataclasses import replace

from nv_compiler.analysis.aliasing import may_alias
from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Block, Function, Instr, successors
from nv_compiler.ir.operations import ACCESSES, ORDERS_GLOBAL


def is_barrier(instr: Instr) -> bool:
    return instr.op == "barrier" or (
        instr.op in ("subgroup", "warp") and instr.attr[0] in ("barrier", "sync", "step")
    )


def _is_global(instr: Instr) -> bool:
    return instr.op in ACCESSES and instr.attr.object is None


def _synchronises_groups(instr: Instr) -> bool:
    """Locks count even without a fence: CUDA programs often leave it out, and get away with it."""
    if instr.op == "fence":
        return instr.attr == "device"
    return _is_global(instr) and (
        instr.op == "cmpxchg"
        or instr.attr.operation == "xchg"
        or instr.attr.ordering not in ("", "unordered", "monotonic")
    )


def mark_coherence(function: Function, distinct: frozenset[int]) -> None:
    accesses = [instr for instr in function if _is_global(instr)]
    barriers = [instr for instr in function if is_barrier(instr)]
    if any(map(_synchronises_groups, function)):
        scope, shared = "device", _conflicting(accesses, accesses, distinct)
    elif any(instr.op == "fence" for instr in function):
        scope, shared = "workgroup", _conflicting(accesses, accesses, distinct)
    elif barriers:
        scope, shared = "workgroup", _across_barriers(function, distinct)
    else:
        return
    for access in shared:
        access.attr = replace(access.attr, coherent=scope)
    if shared:
        for barrier in barriers:
            barrier.flags |= {ORDERS_GLOBAL}


def _conflicting(before: list[Instr], after: list[Instr], distinct: frozenset[int]) -> set[Instr]:
    """The accesses on either side that may meet one on the other, one of the two writing."""
    found = set()
    for side, other in ((before, after), (after, before)):
        kinds = {(i.op != "load", i.attr.roots): i.attr for i in other}
        for instr in side:
            writes = instr.op != "load"
            if any(
                (writes or w) and may_alias(instr.attr, a, distinct) for (w, _), a in kinds.items()
            ):
                found.add(instr)
    return found


def _across_barriers(function: Function, distinct: frozenset[int]) -> set[Instr]:
    flow = Flow(function)
    waiting = [block for block in flow.order if any(map(is_barrier, block.instrs))]
    earlier = reachable(
        (p for b in waiting for p in flow.predecessors[b]), flow.predecessors.__getitem__
    )
    later = reachable((s for b in waiting for s in b.successors), successors)
    before, after = _accesses(earlier), _accesses(later)
    for block in waiting:
        at = [index for index, instr in enumerate(block.instrs) if is_barrier(instr)]
        before += filter(_is_global, block.instrs[: at[-1]])
        after += filter(_is_global, block.instrs[at[0] :])
    # A thread that leaves early writes before the barrier that the others go on to.
    reaching = set(earlier) | set(waiting) | set(later)
    before += _accesses([block for block in flow.order if block not in reaching])
    return _conflicting(before, after, distinct)


def _accesses(blocks: list[Block]) -> list[Instr]:
    return [instr for block in blocks for instr in block.instrs if _is_global(instr)]
