"""Which arrays each pointer may point into."""

from __future__ import annotations

from nv_compiler.ir.nodes import Const, Function, Instr, Object, Param, Value
from nv_compiler.ir.types import I64, PTR

#: Parameters and objects; None stands for a plain number, which as an address is any global one.
Roots = frozenset[Param | Object | None]
_NONE: Roots = frozenset()
_NUMBER: Roots = frozenset({None})


class Provenance:
    """Roots flow through 64-bit integers and memory too, as front ends compute addresses there."""

    def __init__(self, function: Function) -> None:
        self._roots: dict[Value, Roots] = {}
        self._stored = _NUMBER
        ops = {instr.op for instr in function}
        types = (PTR, I64) if "ptrtoint" in ops else (PTR,)
        tracked = [
            i for i in function if i.type in types or (i.op == "store" and i.args[1].type in types)
        ]
        self._roots = dict.fromkeys(tracked, _NONE)
        changed = True
        while changed:
            before = self._stored
            changed = False
            for instr in tracked:
                roots = self._roots[instr] | self._step(instr)
                if roots != self._roots[instr]:
                    self._roots[instr], changed = roots, True
            changed |= before != self._stored

    def __getitem__(self, value: Value) -> Roots:
        if isinstance(value, Param | Object) and value.type is PTR:
            return frozenset({value})
        if isinstance(value, Const) and value.type is PTR:
            return _NONE
        return self._roots.get(value, _NUMBER)

    def _step(self, instr: Instr) -> Roots:
        op, args = instr.op, instr.args
        if op == "store":
            self._stored |= self[args[1]]
            return _NONE
        if op in ("load", "atomic", "cmpxchg"):
            return self._stored
        if op == "ptradd":
            return self[args[isinstance(args[0], Const)]]
        if op in ("ptrtoint", "inttoptr"):
            return self[args[0]]
        if op in ("phi", "select"):
            return _NONE.union(*map(self.__getitem__, args[op == "select" :]))
        if op in ("add", "sub", "and", "or", "xor", "umin", "umax"):
            # A pointer and a number make a pointer; two pointers may make a number.
            x, y = self[args[0]], self[args[1]]
            plain = (None in x and None in y) or bool(x - _NUMBER and y - _NUMBER)
            return (x | y) - _NUMBER | (_NUMBER if plain else _NONE)
        return _NUMBER
