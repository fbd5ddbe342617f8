"""How deep branches may lie, as a driver sees them.

lavapipe ignores the condition of any branch within 80 others. It has no early return either: what
follows one goes into an ``else``. The limits here leave a dozen levels to the math library.
"""

from __future__ import annotations

from nv_compiler.analysis.flow import Flow
from nv_compiler.ir.nodes import Block

MAX_LOOP_DEPTH = 64
#: The driver may add 32 more, when it unrolls a loop that has two exits.
_MOST_LEVELS = 24
#: What lies deeper is cut into pieces of so many levels.
PIECE_LEVELS = 8
_MOST_RETURNS = 8


def only_returns(block: Block) -> bool:
    return len(block.instrs) == 1 and block.terminator.op == "ret" and not block.terminator.args


def _room(flow: Flow) -> int:
    """Each loop may have to stand behind a flag, however the rest is laid out."""
    deepest = max((loop.depth for loop in flow.loops), default=0)
    return min(_MOST_LEVELS, (MAX_LOOP_DEPTH - deepest) // 2)


def _ways_out(flow: Flow) -> int:
    last = (block for block in flow.order if block.terminator.op == "ret")
    return sum(len(flow.predecessors[block]) if only_returns(block) else 1 for block in last)


def returns_early(flow: Flow) -> bool:
    """Whether there are so few ways out of the function that each may be a return of its own."""
    return _ways_out(flow) <= min(_MOST_RETURNS, _room(flow))


def free_levels(flow: Flow) -> int:
    """How deep branches may nest. Those within are cut into pieces."""
    return _room(flow) - (_ways_out(flow) if returns_early(flow) else 0)
