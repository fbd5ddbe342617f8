"""Source lines, from LLVM's debug metadata."""

from __future__ import annotations

import os

from nv_compiler.front.tokens import Tokens, is_integer, name_of
from nv_compiler.ir.nodes import Stack
from nv_compiler.shader import Location


class Locations:
    def __init__(self, metadata: dict[str, str]) -> None:
        self._metadata = metadata
        self._nodes: dict[str | None, dict[str, str]] = {}
        self._stacks: dict[str | None, Stack] = {None: ()}

    def stack(self, node: str | None) -> Stack:
        """The frames of a ``DILocation``, innermost first."""
        chain = []
        while node not in self._stacks:
            self._stacks[node] = ()
            chain.append(node)
            node = self._fields(node).get("inlinedAt")
        stack = self._stacks[node]
        for node in reversed(chain):
            stack = self._stacks[node] = self._frame(self._fields(node)) + stack
        return stack

    def _frame(self, location: dict[str, str]) -> Stack:
        line = location.get("line", "0")
        # Line 0 is what LLVM leaves where it merged instructions of different lines.
        if line == "0" or not is_integer(line):
            return ()
        scope = self._fields(location.get("scope"))
        file = self._fields(scope.get("file"))
        seen = set()
        while "name" not in scope and (parent := scope.get("scope")) and parent not in seen:
            seen.add(parent)
            scope = self._fields(parent)
        folder, name = (name_of(file.get(key, '""')) for key in ("directory", "filename"))
        return (Location(os.path.join(folder, name), int(line), name_of(scope.get("name", '""'))),)

    def _fields(self, node: str | None) -> dict[str, str]:
        if node not in self._nodes:
            items = Tokens(self._metadata.get(node or "", "")).items
            triples = zip(items, items[1:], items[2:], strict=False)
            self._nodes[node] = {key: value for key, colon, value in triples if colon == ":"}
        return self._nodes[node]
