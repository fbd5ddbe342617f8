"""Where the threads of a workgroup may part ways."""

from __future__ import annotations

from collections.abc import Collection

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.nodes import Block, Value
from nv_compiler.ir.operations import OPERATIONS


def divergent_regions(flow: Flow, agreed: Collection[Block] = ()) -> dict[Block, list[Block]]:
    """For each outermost branch that threads may take differently, the blocks until they meet.

    The branches that end the `agreed` blocks are known to be taken alike.
    """
    varying: set[Value] = set()
    regions: dict[Block, list[Block]] = {}
    inside = set(agreed)
    size = -1
    while size != len(varying):
        size = len(varying)
        for block in flow.order:
            for instr in block:
                if OPERATIONS[instr.op].varies(instr, not varying.isdisjoint(instr.args)):
                    varying.add(instr)
            if block.terminator in varying and len(block.successors) > 1 and block not in inside:
                regions[block] = region = flow.region(block)
                inside.update(region, [block])
                varying.update(instr for member in region for instr in member)
                meeting = flow.post_dominator[block]
                varying.update(meeting.phis if meeting else ())
    return regions
