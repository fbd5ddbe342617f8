"""What a function names, read off its code without compiling it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any


def python_function(value: Any) -> FunctionType | None:
    """The Python code of a function that a kernel might call."""
    if hasattr(type(value), "targetdescr"):
        value = getattr(value, "py_func", None)
    return value if isinstance(value, FunctionType) else None


def is_fork(value: Any) -> bool:
    # No program forks without having imported the module, and the others must not pay for it.
    forks = sys.modules.get("nv_autotune.forks")
    return forks is not None and (value is forks.autotune or value is forks.autotune_fork)


def reaches_fork(function: FunctionType) -> bool:
    return "nv_autotune.forks" in sys.modules and any(map(is_fork, reached(function)))


def reached(function: FunctionType) -> Iterator[Any]:
    """The globals and closure variables of a function, and those of the functions among them."""
    waiting, seen = [function], {function}
    while waiting:
        for value in _named(waiting.pop()):
            yield value
            callee = python_function(value)
            if callee and callee not in seen and not _is_library(callee):
                seen.add(callee)
                waiting.append(callee)


def _is_library(function: FunctionType) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    return package in ("numba", "numpy", "numba_vulkan", "nv_autotune")


def _named(function: FunctionType) -> Iterator[Any]:
    names = _names(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The cell is still empty.
            values.append(cell.cell_contents)
    opened: set[int] = set()
    while values:
        yield (value := values.pop())
        if isinstance(value, ModuleType | tuple) and id(value) not in opened:
            opened.add(id(value))
            members = {} if isinstance(value, tuple) else vars(value)
            values += (
                value if isinstance(value, tuple) else [members[n] for n in names & {*members}]
            )


def _names(code: CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return set(code.co_names).union(*inner)
