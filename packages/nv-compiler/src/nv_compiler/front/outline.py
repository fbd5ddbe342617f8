"""Sorts the lines of an LLVM module by what they define, without reading further."""

from __future__ import annotations

from dataclasses import dataclass, field

from nv_compiler.errors import CompileError
from nv_compiler.front.tokens import Tokens, name_of


@dataclass
class Body:
    header: Tokens
    #: The lines of each block by its label. The entry block comes first; it may have no label.
    blocks: dict[str, list[Tokens]]

    def successors(self, label: str) -> list[str]:
        last = self.blocks[label][-1]
        targets = [b for a, b in zip(last.items, last.items[1:], strict=False) if a == "label"]
        if not all(target in self.blocks for target in targets):
            raise last.error("unknown label")
        return targets


@dataclass
class Outline:
    types: dict[str, Tokens] = field(default_factory=dict)
    globals: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    functions: dict[str, list[str]] = field(default_factory=dict)

    def body(self, name: str) -> Body:
        if name not in self.functions:
            raise CompileError(f"the LLVM IR defines no function '{name}'.", symbol=name)
        header, *lines = map(Tokens, self.functions[name])
        blocks: dict[str, list[Tokens]] = {}
        for line in lines:
            if line.items[1:] == [":"]:
                current = blocks["%" + line.items[0]] = []
            elif line.items:
                if not blocks:
                    current = blocks[""] = []
                current.append(line)
        if not blocks or not all(blocks.values()):
            raise header.error("an empty block")
        return Body(header, blocks)


def outline(text: str) -> Outline:
    found = Outline()
    function: list[str] | None = None
    for line in text.split("\n"):
        if function is not None:
            if line.strip() == "}":
                function = None
            else:
                function.append(line)
        elif line.startswith("define "):
            name = next((token for token in Tokens(line).items if token[0] == "@"), "@")
            function = found.functions[name_of(name)] = [line]
        elif line.startswith("%"):
            tokens = Tokens(line)
            tokens.at = 3
            found.types[tokens.items[0]] = tokens
        elif line.startswith(("@", "!")):
            table = found.globals if line[0] == "@" else found.metadata
            table[line.partition(" = ")[0]] = line
    return found
