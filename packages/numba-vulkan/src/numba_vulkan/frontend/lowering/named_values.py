"""Reading the bytecode of ``:=`` and of chained assignments, which Numba gets wrong.

Numba turns ``$t = f(); v = $t`` into ``v = f()``, as if the store were the last use of ``$t``.
After ``(v := f())`` it is not. The other uses then fail typing, or read a later value of ``v``.
As in `format_strings`, the method is replaced by one that acts only on code for this target.
"""

from __future__ import annotations

from collections import Counter

from numba.core import interpreter, ir

from numba_vulkan.frontend.target.dataflow import operands
from numba_vulkan.frontend.target.options import active_options

_numbas_tidying = interpreter.Interpreter._remove_unused_temporaries
#: Stands after a statement for a moment, since Numba joins only neighbours.
_GAP = ir.Stmt()


def _tidy(reader: interpreter.Interpreter) -> None:
    if active_options() is None:
        _numbas_tidying(reader)
        return
    block = reader.current_block
    uses = Counter(used.name for statement in block.body for used in operands(statement))
    uses.update(reader.dfainfo.outgoing_phis.values())
    body = []
    for statement in block.body:
        body.append(statement)
        if isinstance(statement, ir.Assign) and uses[statement.target.name] > 1:
            body.append(_GAP)
    block.body = body
    _numbas_tidying(reader)
    block.body = [statement for statement in block.body if statement is not _GAP]


interpreter.Interpreter._remove_unused_temporaries = _tidy
