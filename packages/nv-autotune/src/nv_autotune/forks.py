"""Forking compilation: write a choice where it is used, and get one build for each value.

A builder forks by being run again: `elaborate` replays it, taking the next path each time.
"""

from __future__ import annotations

import dis
import functools
import operator
import types
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

__all__ = ["autotune", "autotune_fork", "cost_of", "elaborate", "search"]

T = TypeVar("T")
_NOT_OPERATIONS = frozenset(
    ["RESUME", "NOP", "PRECALL", "PUSH_NULL", "EXTENDED_ARG", "COPY_FREE_VARS", "MAKE_CELL"]
)


@dataclass
class _Path:
    """The value taken and the number of values at each fork of one run."""

    forks: list[tuple[int, int]] = field(default_factory=list)
    position: int = 0

    def choose(self, count: int) -> int:
        if self.position == len(self.forks):
            self.forks.append((0, count))
        taken, known = self.forks[self.position]
        if known != count:
            raise _unrepeatable()
        self.position += 1
        return taken

    def advance(self) -> bool:
        """Turns to the next path, and says whether there is one."""
        if self.position != len(self.forks):
            raise _unrepeatable()
        self.position = 0
        while self.forks:
            taken, count = self.forks.pop()
            if taken + 1 < count:
                self.forks.append((taken + 1, count))
                return True
        return False


_PATH: ContextVar[_Path] = ContextVar("path")


def _unrepeatable() -> RuntimeError:
    return RuntimeError(
        "the builder forked in another way when it was run again: its forks may depend on its "
        "arguments and on earlier forks, but on nothing that changes"
    )


def autotune(value: T, *values: T) -> T:
    """Forks once for each value, and returns the value of the current fork."""
    path = _PATH.get(None)
    if path is None:
        raise RuntimeError("a fork works only under elaborate(builder), or in a compiled kernel")
    return (value, *values)[path.choose(1 + len(values))]


def autotune_fork(*values: T) -> T:
    """`autotune`, over values that must all be of one type."""
    if not values:
        raise ValueError("autotune_fork needs at least one value")
    kinds = sorted({type(value).__name__ for value in values})
    # Each class is a compile-time parameter of one type, whatever its metaclass.
    if len(kinds) > 1 and not all(isinstance(value, type) for value in values):
        raise TypeError(f"autotune_fork takes values of one type, not {' and '.join(kinds)}")
    return autotune(*values)


def elaborate(builder: Callable[..., T], *args: Any) -> list[T]:
    """Runs ``builder(*args)`` once for each fork, and returns the results in the values' order."""
    path = _Path()
    token = _PATH.set(path)
    try:
        results = [builder(*args)]
        while path.advance():
            results.append(builder(*args))
        return results
    finally:
        _PATH.reset(token)


def search(candidates: Iterable[T], evaluator: Callable[[list[T], int], int]) -> T:
    """The candidate whose index ``evaluator(candidates, count)`` returns."""
    listed = candidates if isinstance(candidates, list) else list(candidates)
    if not listed:
        raise ValueError("there are no candidates to search")
    chosen = evaluator(listed, len(listed))
    if not hasattr(chosen, "__index__"):
        raise TypeError(f"the evaluator must return an index, not {chosen!r}")
    if not 0 <= operator.index(chosen) < len(listed):
        raise IndexError(f"the evaluator chose {chosen} among {len(listed)} candidates")
    return listed[chosen]


def cost_of(func: Any) -> int:
    """The number of operations in `func`, with those of the functions that it calls.

    For a compiled kernel they are those of its optimised IR, and for a Python function those of
    its bytecode. Another library's kernel takes part by having ``__operation_count__()``.
    """
    return _cost(func, ())


def _cost(func: Any, callers: tuple[Any, ...]) -> int:
    if hasattr(type(func), "__operation_count__"):
        return func.__operation_count__()
    if hasattr(func, "inspect_llvm"):
        return _numba_cost(func)
    if isinstance(func, functools.partial):
        return _cost(func.func, callers)
    func = getattr(func, "__func__", func)
    if not isinstance(func, types.FunctionType):
        raise TypeError(f"cannot count the operations of {func!r}")
    from nv_autotune.reading.references import captured_by

    scope = func.__globals__ | {name: value for name, _, value in captured_by(func)}
    return _bytecode_cost(func.__code__, scope, (*callers, func))


def _bytecode_cost(code: types.CodeType, scope: dict[str, Any], callers: tuple[Any, ...]) -> int:
    total = 0
    for step in dis.get_instructions(code):
        total += step.opname not in _NOT_OPERATIONS
        if isinstance(step.argval, types.CodeType):
            total += _bytecode_cost(step.argval, scope, callers)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            callee = scope.get(step.argval)
            if isinstance(callee, types.FunctionType) and callee not in callers:
                total += _cost(callee, callers)
    return total


def _numba_cost(dispatcher: Any) -> int:
    """The instructions of the first function in the latest module; its wrappers follow it."""
    modules = list(dispatcher.inspect_llvm().values())
    if not modules:
        raise ValueError(f"{dispatcher.__name__!r} has no IR yet: call or compile it first")
    body = modules[-1].partition("\ndefine ")[2].partition("\n}")[0].splitlines()[1:]
    return sum(line.startswith("  ") and not line.startswith("   ") for line in body)
