"""Integers as sums of multiples, modulo 2**32."""

from __future__ import annotations

from nv_compiler.ir.nodes import Const, Instr, Value
from nv_compiler.ir.types import I32, I64

#: A coefficient for each value, older values first, and the constant under None.
Form = dict[Value | None, int]
_MOST_TERMS = 8
_MOST_DEPTH = 24


class LinearForms:
    def __init__(self) -> None:
        self._forms: dict[Value, Form] = {}

    def of(self, value: Value, depth: int = 0) -> Form:
        if isinstance(value, Const):
            return {None: value.signed}
        if value not in self._forms:
            form = None
            if isinstance(value, Instr) and depth < _MOST_DEPTH:
                form = self._expand(value, depth + 1)
            self._forms[value] = form if form and len(form) <= _MOST_TERMS else {value: 1}
        return self._forms[value]

    def _expand(self, instr: Instr, depth: int) -> Form | None:
        op, args = instr.op, instr.args
        if op in ("sext", "zext", "trunc") and args[0].type in (I32, I64):
            return self.of(args[0], depth)
        if op in ("add", "sub"):
            form = dict(self.of(args[0], depth))
            for term, factor in self.of(args[1], depth).items():
                form[term] = form.get(term, 0) + (factor if op == "add" else -factor)
            return form
        if op in ("mul", "shl") and isinstance(args[1], Const):
            scale = args[1].signed if op == "mul" else 1 << (args[1].bits & 63)
            return {term: factor * scale for term, factor in self.of(args[0], depth).items()}
        return None
