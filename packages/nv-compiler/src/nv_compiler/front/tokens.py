"""A cursor over the tokens of one line of LLVM IR."""

from __future__ import annotations

import re

from nv_compiler.errors import CompileError

_TOKEN = re.compile(r'[%@!c]?"[^"]*"|[%@!#]?[-+\w.$]+|;.*|\S', re.ASCII)
_INTEGER = re.compile(r"-?\d{1,80}", re.ASCII)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


def unquote(token: str) -> bytes:
    """The bytes of a string or name, without its sigil, quotes and escapes."""
    if '"' not in token:
        return token[1:].encode(errors="replace")
    body = token[token.index('"') + 1 : -1].encode(errors="replace")
    # As Python's own escapes, they are undone without a call for each byte.
    escaped = body.replace(b"\\\\", b"\\5C").replace(b"\\", b"\\x")
    return escaped.decode("unicode_escape", "replace").encode("latin-1", "replace")


def name_of(token: str) -> str:
    return unquote(token).decode(errors="replace")


def is_integer(token: str) -> bool:
    return _INTEGER.fullmatch(token) is not None


class Tokens:
    __slots__ = ("at", "items", "line")

    def __init__(self, line: str) -> None:
        self.line, self.at = line, 0
        self.items: list[str] = _TOKEN.findall(line)
        if self.items and self.items[-1][0] == ";":
            self.items.pop()

    def error(self, what: str) -> CompileError:
        return CompileError(f"cannot read the LLVM IR: {what} in `{self.line.strip()[:200]}`.")

    def peek(self) -> str:
        return self.items[self.at] if self.at < len(self.items) else ""

    def next(self) -> str:
        if self.at >= len(self.items):
            raise self.error("the line ends early")
        self.at += 1
        return self.items[self.at - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.at += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(f"expected '{token}'")

    def integer(self) -> int:
        token = self.next()
        if not is_integer(token):
            raise self.error("expected an integer")
        return int(token)

    def take(self, words: frozenset[str]) -> frozenset[str]:
        """Consume any run of `words`."""
        start = self.at
        while self.peek() in words:
            self.at += 1
        return frozenset(self.items[start : self.at])

    def skip(self) -> None:
        """Consume one token, or one bracketed group."""
        pending = []
        while True:
            token = self.next()
            if token in _CLOSERS:
                pending.append(_CLOSERS[token])
            elif pending and token == pending[-1]:
                pending.pop()
            if not pending:
                return

    def after(self, token: str) -> str | None:
        """What follows the last `token` of the line."""
        items = self.items
        for index in range(len(items) - 2, -1, -1):
            if items[index] == token:
                return items[index + 1]
        return None
