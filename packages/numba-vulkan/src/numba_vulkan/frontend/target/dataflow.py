"""Where each variable of a typed function is set, and where it is used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from numba.core import ir


def operands(statement: ir.Stmt) -> list[ir.Var]:
    if not isinstance(statement, ir.Assign):
        return statement.list_vars()
    value = statement.value
    return [value] if isinstance(value, ir.Var) else getattr(value, "list_vars", list)()


class Dataflow:
    def __init__(self, function: ir.FunctionIR) -> None:
        self.uses: dict[str, list[ir.Stmt]] = defaultdict(list)
        self._values: dict[str, list[object]] = defaultdict(list)
        for block in function.blocks.values():
            for statement in block.body:
                for used in operands(statement):
                    self.uses[used.name].append(statement)
                if isinstance(statement, ir.Assign):
                    self._values[statement.target.name].append(statement.value)

    def sources(self, variable: ir.Var) -> Iterator[object]:
        """What may have set `variable`, with copies seen through."""
        pending, seen = [variable.name], {variable.name}
        while pending:
            for value in self._values[pending.pop()]:
                if not isinstance(value, ir.Var):
                    yield value
                elif value.name not in seen:
                    seen.add(value.name)
                    pending.append(value.name)
