"""The IR as text, which `nv_compiler.ir.reading` reads back. docs/compiler.md explains the form."""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections import Counter
from collections.abc import Iterable

from nv_compiler.errors import InvalidIR
from nv_compiler.ir.graph import reachable
from nv_compiler.ir.nodes import Block, Const, Function, Instr, Object, Param, Stack, Variable
from nv_compiler.ir.types import VOID, Type, type_named

#: Strings that need no quotes, unless they would be read as something else.
_WORD = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
KEYWORDS = {"None": None, "True": True, "False": False}


def to_text(function: Function) -> str:
    """The text of `function`, followed by those that it calls."""
    printer = _Printer()
    functions = reachable([function], lambda f: (i.attr for i in f if i.op == "call"))
    bodies = [line for each in functions for line in printer.function(each)]
    return "\n".join([*printer.declarations, *bodies, ""])


def line_of(function: Function, instr: Instr) -> str:
    """One instruction, as `to_text` shows it."""
    printer = _Printer()
    printer.function(function)
    return printer.instruction(instr)


class _Printer:
    def __init__(self) -> None:
        self.names: dict[object, str] = {}
        self.counts = Counter[str]()
        self.declarations: list[str] = []

    def _number(self, thing: object, prefix: str) -> str:
        self.names[thing] = name = f"{prefix}{self.counts[prefix]}"
        self.counts[prefix] += 1
        return name

    def function(self, function: Function) -> list[str]:
        params = ", ".join(f"{self._number(p, '%p')}: {p.type}" for p in function.params)
        for block in function.blocks:
            self._number(block, "b")
            for instr in block:
                if instr.type is not VOID:
                    self._number(instr, "%")
        lines = [f"function {self.item(function)}({params}) -> {function.result}"]
        for block in function.blocks:
            lines += [f"{self.names[block]}:", *(f"  {self.instruction(i)}" for i in block)]
        return lines

    def instruction(self, instr: Instr) -> str:
        words = [] if instr.type is VOID else [f"{self.item(instr)}: {instr.type} ="]
        words += [instr.op + self._attribute(instr.attr), self._items(instr.args)]
        if instr.targets:
            words += ["<-" if instr.op == "phi" else "->", self._items(instr.targets)]
        words += (f"!{flag}" for flag in sorted(instr.flags))
        return " ".join(filter(None, words)) + self._stack(instr.stack)

    def _stack(self, stack: Stack) -> str:
        return "".join(f" at {self.item((at.file, at.line, at.function))}" for at in stack)

    def _attribute(self, attr: object) -> str:
        if attr is None:
            return ""
        if isinstance(attr, tuple):
            return f"[{self._items(attr)}{',' * (len(attr) == 1)}]"
        if isinstance(attr, Variable | Function | Type) or not dataclasses.is_dataclass(attr):
            return f"[{self.item(attr)}]"
        given = ((field, getattr(attr, field.name)) for field in dataclasses.fields(attr))
        return f"[{', '.join(f'{f.name}={self.item(x)}' for f, x in given if x != f.default)}]"

    def _items(self, things: Iterable[object]) -> str:
        return ", ".join(map(self.item, things))

    def item(self, thing: object) -> str:
        if isinstance(thing, Const):
            return f"{thing.type} {_literal(thing)}"
        if isinstance(thing, str):
            plain = _WORD.fullmatch(thing) and thing not in KEYWORDS and not type_named(thing)
            return thing if plain else json.dumps(thing)
        if isinstance(thing, tuple):
            return f"({self._items(thing)})"
        if isinstance(thing, frozenset):
            return "{" + ", ".join(sorted(map(self.item, thing))) + "}"
        if thing is None or isinstance(thing, int | Type):
            return repr(thing)
        return self.names.get(thing) or self._declare(thing)

    def _declare(self, thing: object) -> str:
        """Name what is met for the first time."""
        if isinstance(thing, Instr | Block):
            return self._number(thing, "%missing" if isinstance(thing, Instr) else "missing")
        if isinstance(thing, Function):
            name = "@" + re.sub(r"[^\w.]", "_", thing.name, flags=re.ASCII)
            # Routines that differ only in a constant have the same name.
            self.names[thing] = name + "'" * self.counts[name]
            self.counts[name] += 1
            return self.names[thing]
        if isinstance(thing, Param):
            line = f"argument {self._number(thing, '%a')}: {thing.type} = {self.item(thing.source)}"
        elif isinstance(thing, Variable):
            kind = "global" if thing.is_global else "variable"
            line = f"{kind} {self._number(thing, '$')}: {thing.type}"
        elif isinstance(thing, Object):
            facts = self._items([thing.size, thing.element, thing.name])
            line = f"{thing.space} {self._number(thing, '&')} = {facts}{self._stack(thing.stack)}"
        else:
            raise InvalidIR(f"{thing!r} has no text form.")
        self.declarations.append(line)
        return self.names[thing]


def _literal(constant: Const) -> str:
    if not constant.type.is_float:
        return str(constant.signed if constant.type.bits > 1 else constant.bits)
    return repr(constant.real) if math.isfinite(constant.real) else hex(constant.bits)
