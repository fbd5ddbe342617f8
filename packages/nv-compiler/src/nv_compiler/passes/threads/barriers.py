"""Makes a subgroup's barrier of a workgroup's, where no value passes between subgroups.

That holds for the last steps of a tree reduction and for most of a sorting network. Subgroups then
run through those steps without waiting for each other.
"""

from __future__ import annotations

import operator

from nv_compiler.analysis.flow import Flow, until_barriers
from nv_compiler.analysis.footprints import Footprint, Footprints, cross
from nv_compiler.features import Features
from nv_compiler.ir.nodes import Block, Function, Instr, Object
from nv_compiler.ir.operations import ORDERS_GLOBAL, in_space
from nv_compiler.passes.threads.grid import Shape

#: Each barrier is judged by a walk that may pass all the others.
_MOST_BARRIERS = 128
#: By array, and by whether they write.
_Touches = dict[tuple[Object, bool], Footprint]


def weaken_barriers(function: Function, shape: Shape, features: Features) -> None:
    """Every thread must reach each barrier, and accesses must be by index."""
    threads, *others = shape.dispatched
    is_row = others == [1, 1] and shape.merged == 1 and not shape.free_axes
    if not (is_row and 1 < features.subgroup_size < threads):
        return
    # Only a driver that promises how subgroups run gets a kernel that never asked for them.
    if features.scatters_lanes or features.through_metal or not features.maximal_reconvergence:
        return
    flow = Flow(function)
    barriers = [(i, block) for block in flow.order for i in block.instrs if i.op == "barrier"]
    if not 0 < len(barriers) <= _MOST_BARRIERS or any(
        ORDERS_GLOBAL in i.flags for i, _ in barriers
    ):
        return
    footprints = Footprints(flow, threads, features.subgroup_size)
    shared = ((i, block) for block in flow.order for i in block.instrs if in_space(i, "shared"))
    touched = {instr: footprints.of(instr, block) for instr, block in shared}

    def beside(barrier: Instr, block: Block, step: int) -> _Touches:
        found: _Touches = {}
        for instr in until_barriers(flow, barrier, block, step):
            if footprint := touched.get(instr):
                key = instr.attr.object, instr.op != "load"
                found[key] = tuple(map(operator.or_, footprint, found.get(key, footprint)))
        return found

    for barrier, block in barriers:
        before, after = beside(barrier, block, -1), beside(barrier, block, 1)
        if not any(
            array is other and (writes or other_writes) and cross(footprint, other_footprint)
            for (array, writes), footprint in before.items()
            for (other, other_writes), other_footprint in after.items()
        ):
            barrier.op, barrier.attr = "subgroup", ("barrier",)
