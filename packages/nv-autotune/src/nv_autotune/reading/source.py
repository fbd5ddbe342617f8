"""What a function's code says, as text that is the same under any version of Python."""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, TypeAlias

from nv_autotune.reading.references import nested_code
from nv_autotune.store.spelling import spell

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

#: Fields of the syntax tree that do not bear on what the code does.
_IDLE = frozenset(["annotation", "ctx", "kind", "returns", "type_comment"])


def code_text(code: CodeType) -> str:
    """A function's syntax tree, without comments, docstrings, annotations and its own decorators.

    Where the source is missing, or has changed since it was run, the bytecode stands in.
    """
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    return _tree_text(code, source) or "\0".join(bytecode_text(code))


def bytecode_text(code: CodeType) -> Iterator[str]:
    for inner in nested_code(code):
        constants = [c for c in inner.co_consts if not isinstance(c, CodeType)]
        yield from (inner.co_code.hex(), spell(constants), *inner.co_names)


@functools.lru_cache(maxsize=1024)
def _tree_text(code: CodeType, source: str) -> str | None:
    compiled, by_line = _parsed(source)
    if code not in compiled:
        return None
    line = by_line.get(code.co_firstlineno, [])
    found = [node for node in line if getattr(node, "name", "<lambda>") == code.co_name]
    if len(found) > 1:  # Lambdas on one line. Outer ones come first.
        found = [node for node in found if _holds(node, code)][-1:]
    return _text([found[0].args, found[0].body]) if found else None


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> tuple[set[CodeType], dict[int, list[Definition]]]:
    """What a file compiles to, and its functions by their first line."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Importing the file has given them.
            tree = ast.parse(source)
            compiled = set(nested_code(compile(tree, "<source>", "exec", dont_inherit=True)))
    except (SyntaxError, ValueError, RecursionError):
        return set(), {}
    by_line: dict[int, list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = (*getattr(node, "decorator_list", ()), node)[0]
            by_line.setdefault(first.lineno, []).append(node)
    return compiled, by_line


def _holds(node: Any, code: CodeType) -> bool:
    """Whether all instructions that have a place lie in the body of a lambda."""
    body = node.body
    spans = [((a, b), (c, d)) for a, c, b, d in code.co_positions() if d]
    if not spans:  # Early releases of Python 3.12 give the return of a constant no place.
        _, alone, *_ = nested_code(compile(ast.Expression(node), "<source>", "eval"))
        return list(bytecode_text(alone)) == list(bytecode_text(code))
    return all(
        (body.lineno, body.col_offset) <= start and end <= (body.end_lineno, body.end_col_offset)
        for start, end in spans
    )


def _text(node: Any) -> str:
    """Unlike `ast.dump`, leaves out empty fields, which later versions of Python keep adding."""
    if isinstance(node, list):
        return f"[{','.join(_text(item) for item in node if not _is_docstring(item))}]"
    if isinstance(node, ast.JoinedStr):  # Some versions pad a format with empty strings.
        return "f" + _text([part for part in node.values if getattr(part, "value", None) != ""])
    if not isinstance(node, ast.AST):
        return hex(node) if type(node) is int else ascii(node)
    fields = ((k, v) for k, v in ast.iter_fields(node) if k not in _IDLE and v not in (None, []))
    return f"{type(node).__name__}({','.join(f'{k}={_text(v)}' for k, v in fields)})"


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
