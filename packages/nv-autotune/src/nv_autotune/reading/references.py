"""The walk over what a function refers to. Its callers say how far it goes, and judge what it met.

This module needs only the standard library, so a compiler can use it to key its own cache.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, TypeAlias

#: Attribute names. The walk follows only those that the code at hand reads.
Names: TypeAlias = tuple[str, ...]
#: A namespace and a name in it, a list and an index, or a closure's cell and None.
Holder: TypeAlias = tuple[Any, Any]

_SCALARS = (int, float, complex, str, bytes, range, type(None))
#: Unless the walk is exhaustive, a larger container is data and is not searched for code.
MOST_ITEMS = 1000
_MOST_DEPTH = 100


@dataclass(eq=False, slots=True)
class Reference:
    """A value, and how the walk came to it."""

    value: Any
    parent: Reference | None = None
    names: Names = ()
    #: Where it is kept, if another value can be put there.
    holder: Holder | None = None
    #: Code reads it as it would a literal: no list, dict or object lies in between.
    constant: bool = True
    #: It is part of a kernel, or lies behind one.
    in_kernel: bool = False
    #: It is a function whose code counts. Before the walk has got to it, whether it must count.
    entered: bool = False
    #: Where it was met before. It is not followed a second time.
    earlier: Reference | None = None
    depth: int = 0

    def to(
        self, value: Any, names: Names = (), holder: Holder | None = None, constant: bool = True
    ) -> Reference:
        return Reference(value, self, names, holder, constant, self.in_kernel, depth=self.depth + 1)


class Walk:
    """Lists what values lead to, depth first, in the same order under any version of Python.

    Args:
        looks_into: Whether to follow a function, a module, or a class and its instances.
        parts_of: What a library's object is made of, such as a kernel's function and options.
            A function among the parts is followed wherever it is installed.
        exhaustive: Also follows large containers, and variables that the code assigns.
    """

    def __init__(
        self,
        looks_into: Callable[[Any], bool],
        parts_of: Callable[[Any], Iterable[Any]],
        exhaustive: bool = False,
    ) -> None:
        self._looks_into, self._parts_of, self._exhaustive = looks_into, parts_of, exhaustive
        self._seen: dict[tuple[int, Names], Reference] = {}

    def starting_at(self, start: Reference) -> Iterator[Reference]:
        """`start` and all that it leads to. What an earlier call has met is not followed again."""
        waiting = [start]
        while waiting:
            at = waiting.pop()
            if isinstance(at.value, _SCALARS):
                yield at
                continue
            is_function = isinstance(at.value, FunctionType)
            first = self._seen.setdefault((id(at.value), () if is_function else at.names), at)
            if first is not at and (first.entered or not at.entered):
                at.earlier, at.entered = first, False
            elif self._exhaustive or at.depth <= _MOST_DEPTH:
                if is_function:
                    at.entered = at.entered or self._looks_into(at.value)
                    self._seen[id(at.value), ()] = at
                waiting += reversed([*self._next(at)])
            yield at

    def _next(self, at: Reference) -> Iterator[Reference]:
        value = at.value
        if isinstance(value, tuple | list | dict):
            if self._exhaustive or len(value) <= MOST_ITEMS:
                fixed = isinstance(value, tuple)
                for key, item in [
                    *(value.items() if isinstance(value, dict) else enumerate(value))
                ]:
                    yield at.to(
                        item, at.names, None if fixed else (value, key), at.constant & fixed
                    )
        elif isinstance(value, FunctionType):
            if at.entered:
                yield from self._variables(at)
            yield from _wrapped(at)
        elif isinstance(value, MethodType):
            yield at.to(value.__func__)
            yield at.to(value.__self__, attributes_read(value.__func__), constant=False)
        elif isinstance(value, ModuleType):
            if self._looks_into(value):
                yield from _members(at, vars(value), at.names, at.constant)
        else:
            yield from self._state(at)
            yield from self._parts(at)
            yield from _wrapped(at)

    def _variables(self, at: Reference) -> Iterator[Reference]:
        function = at.value
        scope, names = function.__globals__, attributes_read(function)
        skipped = () if self._exhaustive else assigned_by(function)
        for name in operands(function.__code__, "LOAD_GLOBAL", "LOAD_NAME"):
            if name in scope and name not in skipped:
                yield at.to(scope[name], names, (scope, name))
        for name, cell, value in captured_by(function):
            if name not in skipped:
                yield at.to(value, names, (cell, None))
        yield at.to((function.__defaults__, *(function.__kwdefaults__ or {}).values()), names)

    def _state(self, at: Reference) -> Iterator[Reference]:
        value, names = at.value, at.names
        kind = value if isinstance(value, type) else type(value)
        own = [vars(base) for base in kind.__mro__ if self._looks_into(base)]
        if own:
            # Methods read attributes that the caller does not name.
            methods = [_function_of(member) for members in own for member in members.values()]
            names = tuple(sorted({"__call__", *names}.union(*map(attributes_read, methods))))
        for members in own:
            yield from _members(at, members, names, False)
        if value is not kind and (own or isinstance(value, SimpleNamespace)):
            yield from _members(at, getattr(value, "__dict__", {}), names, False)
            for name in names:
                if any(isinstance(members.get(name), MemberDescriptorType) for members in own):
                    yield at.to(getattr(value, name, None), names, constant=False)

    def _parts(self, at: Reference) -> Iterator[Reference]:
        value = at.value
        is_partial = isinstance(value, functools.partial)
        parts = (value.func, value.args, value.keywords) if is_partial else self._parts_of(value)
        for part in parts:
            options = isinstance(part, dict) and all(isinstance(name, str) for name in part)
            found = at.to(tuple((k, part[k]) for k in sorted(part)) if options else part)
            if not is_partial:
                found.in_kernel, found.entered = True, isinstance(part, FunctionType)
            yield found


def _members(
    at: Reference, members: Mapping[str, Any], names: Names, constant: bool
) -> Iterator[Reference]:
    for name in names:
        if name in members:
            yield at.to(_function_of(members[name]), names, (members, name), constant)


def _wrapped(at: Reference) -> Iterator[Reference]:
    """What a decorator such as `functools.cache` has hidden."""
    state = getattr(at.value, "__dict__", None)
    if isinstance(state, dict) and "__wrapped__" in state:
        yield at.to(state["__wrapped__"], constant=False)


def _function_of(member: Any) -> Any:
    """The function of a property, or of a static or class method."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> tuple[tuple[str, Any], ...]:
    """The name and the operand of each instruction, those of inner functions too."""
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    return tuple((step.opname, step.argval) for step in steps if step.opname != "EXTENDED_ARG")


def operands(code: CodeType, *operations: str) -> list[str]:
    return sorted({operand for name, operand in instructions(code) if name in operations})


def attributes_read(function: Any) -> Names:
    if not isinstance(function, FunctionType):
        return ()
    return tuple(
        sorted({name for code in nested_code(function.__code__) for name in code.co_names})
    )


def assigned_by(function: FunctionType) -> set[str]:
    """The outer variables that a function assigns. They are its state, such as a counter."""
    code = function.__code__
    return {
        *operands(code, "STORE_GLOBAL"),
        *{*operands(code, "STORE_DEREF")} & {*code.co_freevars},
    }


def captured_by(function: FunctionType) -> Iterator[tuple[str, Any, Any]]:
    """The name, the cell and the value of each closure variable."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is still empty.
            yield name, cell, cell.cell_contents


def is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and file.startswith(_site_folders())


@functools.cache
def _site_folders() -> tuple[str, ...]:
    return sysconfig.get_path("purelib"), site.getusersitepackages(), *site.getsitepackages()
