"""Reads the text that `nv_compiler.ir.printing` writes, or that a test writes by hand."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from nv_compiler.errors import InvalidIR
from nv_compiler.ir.nodes import (
    Block,
    Const,
    Function,
    Instr,
    Object,
    Param,
    Stack,
    Value,
    Variable,
    constant,
)
from nv_compiler.ir.operations import OPERATIONS
from nv_compiler.ir.printing import KEYWORDS
from nv_compiler.ir.types import VOID, Type, type_named
from nv_compiler.shader import Location

_TOKEN = re.compile(r""";.*|"(?:[^"\\]|\\.)*"|->|<-|-?\d[\w.]*(?:[-+]\d+)?|[%$&@!]?[\w.']+|\S""")
_NUMBER = re.compile(r"-?\d")
_AFTER_OPERANDS = ("", "->", "<-", "at")


def from_text(text: str) -> Function:
    """The first function of `text`. Whether it is valid is for the verifier to say."""
    reader = _Reader()
    for number, line in enumerate(text.splitlines(), 1):
        try:
            reader.line([token for token in _TOKEN.findall(line) if token[0] != ";"])
        except (InvalidIR, ValueError, TypeError) as error:
            raise InvalidIR(f"line {number}, '{line.strip()}': {error}") from None
    reader.end_function()
    reader.require_defined(reader.named)
    if not reader.functions:
        raise InvalidIR("the text has no function.")
    return reader.functions[0]


class _Reader:
    def __init__(self) -> None:
        #: Instructions, blocks and functions are made when first named, and filled in later.
        self.named: dict[str, Any] = defaultdict(Block)
        self.defined: set[str] = set()
        self.declared: set[str] = set()
        self.functions: list[Function] = []
        self.tokens: list[str] = []

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[-1 - ahead] if ahead < len(self.tokens) else ""

    def next(self) -> str:
        if not self.tokens:
            raise InvalidIR("the line ends too early.")
        return self.tokens.pop()

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.next())

    def after(self, token: str) -> Any:
        """The item that follows `token`."""
        if not self.accept(token):
            raise InvalidIR(f"expected '{token}'.")
        return self.item()

    def type_after(self, token: str) -> Type:
        if not isinstance(type := self.after(token), Type):
            raise InvalidIR(f"expected a type after '{token}'.")
        return type

    def define(self, name: str, thing: object = None) -> Any:
        if name in self.defined or (thing and name in self.named):
            raise InvalidIR(f"{name} is defined twice, or after its use.")
        self.defined.add(name)
        return self.named.setdefault(name, thing) if thing else self.lookup(name)

    def require_defined(self, names: Iterable[str]) -> None:
        if undefined := set(names) - self.defined:
            raise InvalidIR(f"{', '.join(sorted(undefined))} is used but not defined.")

    def end_function(self) -> None:
        """Forget the names of its blocks and values."""
        own = [name for name in self.named if name[0] != "@" and name not in self.declared]
        self.require_defined(own)
        for name in own:
            del self.named[name]
            self.defined.remove(name)

    def lookup(self, name: str) -> Any:
        if name not in self.named and name[0] == "%":
            self.named[name] = Instr("", VOID, [])
        elif name not in self.named and name[0] == "@":
            self.named[name] = Function(name[1:].rstrip("'"), [], VOID, [])
        return self.named[name]

    def line(self, tokens: list[str]) -> None:
        self.tokens = tokens[::-1]
        if not tokens:
            return
        if tokens[0] in ("argument", "variable", "global", "shared", "local"):
            kind, name = self.next(), self.next()
            self.define(name, self._declaration(kind))
            self.declared.add(name)
        elif self.accept("function"):
            self._function()
        elif not self.functions:
            raise InvalidIR("expected a declaration or a function.")
        elif tokens[1:] == [":"]:
            self.functions[-1].blocks.append(self.define(self.next()))
            self.next()
        else:
            self._instruction()
        if self.tokens:
            raise InvalidIR(f"unexpected '{self.peek()}'.")

    def _declaration(self, kind: str) -> Value | Variable:
        if kind == "argument":
            return Param(self.type_after(":"), self.after("="))
        if kind in ("variable", "global"):
            return Variable(self.type_after(":"), kind == "global")
        size, element, name = self.after("="), self.after(","), self.after(",")
        array = Object(kind, size, name, self._stack())
        array.element = element
        return array

    def _function(self) -> None:
        self.end_function()
        function = self.define(self.next())
        self.functions.append(function)
        self.accept("(")
        while not self.accept(")"):
            name = self.next()
            param = Param(self.type_after(":"), len(function.params))
            function.params.append(self.define(name, param))
            self.accept(",")
        function.result = self.type_after("->") if self.tokens else VOID

    def _instruction(self) -> None:
        instr = Instr("", VOID, [])
        if self.peek()[0] == "%":
            instr = self.define(self.next())
            instr.type = self.type_after(":")
            self.accept("=")
        instr.op = self.next()
        row = OPERATIONS[instr.op]
        if self.accept("["):
            instr.attr = self._attribute(row.attr)
        while self.peek() not in _AFTER_OPERANDS and self.peek()[0] != "!":
            instr.args.append(self.item())
            self.accept(",")
        if not all(isinstance(arg, Value) for arg in instr.args):
            raise InvalidIR("an operand must be a name, or a type and a number.")
        while self.accept("->") or self.accept("<-") or self.accept(","):
            instr.targets.append(self.lookup(self.next()))
        while self.peek().startswith("!"):
            instr.flags |= {self.next()[1:]}
        instr.stack = self._stack()
        blocks = self.functions[-1].blocks
        if not blocks:
            blocks.append(self.define("entry"))
        (blocks[-1].phis if instr.op == "phi" else blocks[-1].instrs).append(instr)

    def _stack(self) -> Stack:
        frames = []
        while self.accept("at"):
            frames.append(Location(*self.item()))
        return tuple(frames)

    def _attribute(self, kind: Any) -> object:
        if self.peek(1) != "=":
            is_tuple = "," in self.tokens[self.tokens.index("]") :]
            items = self._items("]")
            return tuple(items) if is_tuple or not items else items[0]
        fields = {}
        while not self.accept("]"):
            name = self.next()
            fields[name] = self.after("=")
            self.accept(",")
        return kind(**fields)

    def _items(self, end: str) -> list[Any]:
        items = []
        while not self.accept(end):
            items.append(self.item())
            self.accept(",")
        return items

    def item(self) -> Any:
        token = self.next()
        if token in ("(", "{"):
            return tuple(self._items(")")) if token == "(" else frozenset(self._items("}"))
        if token[0] in "%$&@":
            return self.lookup(token)
        if token[0] == '"':
            return json.loads(token)
        if _NUMBER.match(token):
            return int(token)
        if (type := type_named(token)) is None:
            return KEYWORDS.get(token, token)
        if not _NUMBER.match(self.peek()):
            return type
        number = self.next()
        if type.is_float and not number.startswith("0x"):
            return constant(type, float(number))
        return Const(type, int(number, 0))
