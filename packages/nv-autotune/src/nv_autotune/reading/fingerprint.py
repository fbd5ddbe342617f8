"""What the tuner makes of the user's code that a function reaches: digests, arrays and queues."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nv_autotune.backends.opencl import queue_of
from nv_autotune.backends.registry import OWNERS, is_internal, parts_of
from nv_autotune.reading.references import (
    MOST_ITEMS,
    Reference,
    Walk,
    assigned_by,
    attributes_read,
    captured_by,
    is_installed,
    operands,
)
from nv_autotune.reading.source import bytecode_text, code_text
from nv_autotune.store.spelling import digest, spell

_CONSTANTS = (int, float, complex, str, bytes, range, type(None), enum.Enum, np.generic, np.dtype)


class Fingerprint:
    """What some values lead to.

    It looks into the package of the function `home`, into kernels and their packages, and into
    all code that is not installed. In `arguments` it follows the attributes that `home` names,
    and their constants count as data.
    """

    def __init__(self, home: Any, code: Iterable[Any] = (), arguments: Iterable[Any] = ()) -> None:
        #: The library modules that the code uses.
        self.modules: set[str] = set()
        self._home = home.__module__ if isinstance(home, FunctionType) else None
        self._packages = {_package(getattr(home, "__module__", None))}
        names = attributes_read(home)
        starts = [Reference(value) for value in code]
        self._only_arguments = not starts
        starts += [Reference(value, names=names, constant=False) for value in arguments]
        walk = Walk(self._is_users, self._parts_of)
        self.references = [at for start in starts for at in walk.starting_at(start)]
        for at in self.references:
            if at.entered:
                self.modules.update(filter(None, operands(at.value.__code__, "IMPORT_NAME")))

    @functools.cached_property
    def code(self) -> str:
        """Changes with the code, and with the constants that it reads.

        Comments, line numbers, the version of Python and what counts as `data` do not change it.
        """
        return digest(*self._code_parts(lambda code: [code_text(code)]))

    @functools.cached_property
    def bytecode(self) -> str:
        """`code` as release 0.1 took it, under which that release's records are still found."""
        return digest(*["None"] * self._only_arguments, *self._code_parts(bytecode_text))

    @functools.cached_property
    def data(self) -> str:
        """Changes with the plain contents of lists, dicts and objects: they may list candidates."""
        parts = []
        for at in self.references:
            value = at.value
            if isinstance(value, list | dict | set) and len(value) > MOST_ITEMS:
                parts.append(str(len(value)))
            elif isinstance(value, dict | set):
                parts.append(spell(set(value), strict=False))
            elif at.parent and isinstance(value, np.ndarray):
                parts.append(str(value.shape))
            elif at.parent and not at.constant and isinstance(value, (*_CONSTANTS, frozenset)):
                parts.append(spell(value, strict=False))
        return digest(*parts)

    @property
    def arrays(self) -> list[Any]:
        found = (at.value for at in self.references if not isinstance(at.value, _CONSTANTS))
        return list({id(value): value for value in found if OWNERS[type(value)]}.values())

    @property
    def queues(self) -> set[Any]:
        """The OpenCL queues that are named, and those of the arrays."""
        return {queue_of(at.value) for at in self.references} - {None}

    def _code_parts(self, text_of: Callable[[CodeType], Iterable[str]]) -> Iterator[str]:
        classes: list[Reference] = []  # The name of each follows its members.
        for at in (*self.references, Reference(None, constant=False)):
            while classes and classes[-1].depth >= at.depth:
                yield classes.pop().value.__qualname__
            value = at.value
            if isinstance(value, _CONSTANTS):
                if at.constant:
                    yield spell(value)
            elif at.earlier:
                continue
            elif at.entered:
                yield from text_of(value.__code__)
            elif isinstance(value, frozenset) and at.constant:
                yield spell(spell(value, strict=False))
            elif isinstance(value, FunctionType):
                yield value.__qualname__
            elif isinstance(value, type) and not OWNERS[value]:
                classes.append(at)

    def _parts_of(self, value: Any) -> list[Any]:
        parts = parts_of(value)
        # So that a library's kernel reads the same in its author's checkout and when installed.
        self._packages.update(_package(p.__module__) for p in parts if isinstance(p, FunctionType))
        return parts

    def _is_users(self, thing: Any) -> bool:
        """Whether to look inside a function, a class or a module. If not, notes that it is used."""
        module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
        package = _package(module)
        if isinstance(thing, type) and (issubclass(thing, _CONSTANTS) or OWNERS[thing]):
            users = False
        elif is_internal(package):
            users = isinstance(thing, FunctionType) and module == self._home
        else:
            users = package in self._packages or not is_installed(package)
        if not users:
            self.modules.add(module or "")
        return users


def fingerprint(function: Any) -> Fingerprint:
    return Fingerprint(function, [function])


def lasting_name(function: Any) -> str:
    """The qualified name, with a script's file name in place of ``__main__``."""
    function = _own_function(function)
    module = getattr(function, "__module__", None) or ""
    if module in ("__main__", "__mp_main__"):
        module = Path(getattr(sys.modules.get(module), "__file__", "main")).stem
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return f"{module}.{name}".replace("<locals>.", "").lstrip(".")


def closure_text(function: Any, depth: int = 2) -> str:
    """Tells apart the functions that one factory makes, by what they captured."""
    function = _own_function(function)
    if not depth or not isinstance(function, FunctionType):
        return ""
    assigned = assigned_by(function)
    return ", ".join(
        spell(value, strict=False)
        if isinstance(value, (*_CONSTANTS, tuple))
        else lasting_name(value) + closure_text(value, depth - 1)
        for name, _, value in captured_by(function)
        if name not in assigned and (isinstance(value, (*_CONSTANTS, tuple)) or callable(value))
    )


def _own_function(value: Any) -> Any:
    """The Python function of a kernel, and otherwise `value`."""
    return next((part for part in parts_of(value) if isinstance(part, FunctionType)), value)


def _package(module: str | None) -> str:
    return str(module or "").partition(".")[0]
