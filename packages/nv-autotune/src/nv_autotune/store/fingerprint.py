"""A digest of a function's code, and of all the user's code that it reaches."""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import operator
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nv_autotune.backends.opencl import queue_of
from nv_autotune.backends.registry import OWNERS
from nv_autotune.store.spelling import digest, spell

_CONSTANTS = (int, float, complex, str, bytes, range, type(None), enum.Enum, np.generic, np.dtype)
#: Where each library's kernel objects keep their code.
_CODE_ATTRIBUTES = {
    "numba": ("py_func", "targetoptions", "dispatcher", "_dispatcher", "pyfunc", "name"),
    "numba_vulkan": (
        "py_func",
        "targetoptions",
        "dispatcher",
        "local_size",
        "_kernel",
        "_reducer.function",
    ),
    "triton": ("fn", "value"),
    "cupy": ("code", "options", "operation", "preamble", "map_expr", "reduce_expr", "_func"),
    "pyopencl": ("_source", "operation", "preamble", "program.source"),
    "functools": ("func", "args", "keywords"),
}
#: Libraries even when they are installed from a checkout.
_LIBRARIES = ("nv_autotune", "numba_vulkan", "nv_compiler", "nv_runtime", "builtins")
#: A larger list or dict is data, and is not searched for kernels.
_MOST_ITEMS = 1000
_MOST_DEPTH = 100


@dataclass(frozen=True)
class Fingerprint:
    #: Changes with the code, and with the constants that it reads. Comments, line numbers and
    #: the plain data in lists, dicts and arrays do not count.
    code: str
    #: The library modules that the code uses.
    modules: frozenset[str]


def fingerprint(function: Any, *others: Any, attributes_of: Any = None) -> Fingerprint:
    """Of `function`, and of the code, but not the data, that `others` hold.

    In `others`, it follows the attributes that the function `attributes_of` names.
    """
    walk = _Walk(_package(getattr(function, "__module__", None)))
    walk.visit(function)
    for other in others:
        walk.visit(other, _attributes(attributes_of), data=False)
    return Fingerprint(digest(*walk.parts), frozenset(walk.modules))


def reached_arrays(function: Any, made_by: Any = None) -> list[Any]:
    """The arrays that the code of `function` names now, as globals or captured variables.

    The package of the function that it was `made_by` counts as the user's.
    """
    walk = _Walk(_package(getattr(made_by or function, "__module__", None)))
    walk.visit(function)
    return list(walk.arrays.values())


def reached_queues(function: Any, *arguments: Any) -> set[Any]:
    """The OpenCL queues that `function` names or is given, and those of such arrays."""
    walk = _Walk(_package(getattr(function, "__module__", None)))
    for value in (function, *arguments):
        walk.visit(value, _attributes(function))
    return walk.queues


def lasting_name(function: Any) -> str:
    """The qualified name, with a script's file name in place of ``__main__``."""
    function = getattr(function, "py_func", function)
    module = getattr(function, "__module__", None) or ""
    if module in ("__main__", "__mp_main__"):
        module = Path(getattr(sys.modules.get(module), "__file__", "main")).stem
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return f"{module}.{name}".replace("<locals>.", "").lstrip(".")


def closure_text(function: Any, depth: int = 2) -> str:
    """Tells apart the functions that one factory makes, by what they captured."""
    function = getattr(function, "py_func", function)
    if not depth or not isinstance(function, types.FunctionType):
        return ""
    assigned = _names(function.__code__, "STORE_DEREF")
    return ", ".join(
        spell(value, strict=False)
        if isinstance(value, (*_CONSTANTS, tuple))
        else lasting_name(value) + closure_text(value, depth - 1)
        for name, value in _captured(function)
        if name not in assigned and (isinstance(value, (*_CONSTANTS, tuple)) or callable(value))
    )


class _Walk:
    def __init__(self, home: str) -> None:
        self.parts: list[str] = []
        self.modules: set[str] = set()
        self.arrays: dict[int, Any] = {}
        self.queues: set[Any] = set()
        self._home = home
        # Holding each object keeps its id from being used again.
        self._seen: dict[tuple[int, tuple[str, ...]], Any] = {}
        self._depth = 0

    def visit(self, value: Any, names: tuple[str, ...] = (), data: bool = True) -> None:
        """`names` are the attributes that the code at hand reads; `data` lets constants count."""
        if isinstance(value, _CONSTANTS):
            if data:
                self.parts.append(spell(value))
            return
        mark = id(value), (() if isinstance(value, types.FunctionType) else names)
        if mark in self._seen or self._depth > _MOST_DEPTH:
            return
        self._seen[mark] = value
        self._depth += 1
        if isinstance(value, frozenset):
            self.visit(spell(value, strict=False), data=data)
        elif isinstance(value, tuple | list | dict):
            if len(value) <= _MOST_ITEMS:
                for item in list(value.values() if isinstance(value, dict) else value):
                    self.visit(item, names, data and isinstance(value, tuple))
        elif isinstance(value, types.FunctionType):
            if self._is_users(value.__module__):
                self._function(value)
            else:
                self.parts.append(value.__qualname__)
            self.visit(getattr(value, "__wrapped__", None), data=False)
        elif isinstance(value, types.MethodType):
            self.visit(value.__func__)
            self.visit(value.__self__, _attributes(value.__func__), data=False)
        elif isinstance(value, types.ModuleType):
            if self._is_users(value.__name__):
                self._members(vars(value), names, data)
        else:
            self._object(value, names)
        self._depth -= 1

    def _function(self, function: types.FunctionType) -> None:
        code, names = function.__code__, _attributes(function)
        for inner in _codes(code):
            constants = [c for c in inner.co_consts if not isinstance(c, types.CodeType)]
            self.parts += [inner.co_code.hex(), spell(constants), *inner.co_names]
        # A variable that the function assigns is its state, such as a counter, not a constant.
        assigned = _names(code, "STORE_GLOBAL", "STORE_DEREF")
        read = _names(code, "LOAD_GLOBAL", "LOAD_NAME")
        scope = function.__globals__
        for name, value in [*((n, scope[n]) for n in read if n in scope), *_captured(function)]:
            if name not in assigned:
                self.visit(value, names)
        self.visit((function.__defaults__, *(function.__kwdefaults__ or {}).values()), names)
        for imported in filter(None, _names(code, "IMPORT_NAME")):
            self.modules.add(imported)

    def _members(self, members: Any, names: tuple[str, ...], data: bool) -> None:
        for name in names:
            if name in members:
                self.visit(_unwrapped(members[name]), names, data)

    def _object(self, value: Any, names: tuple[str, ...]) -> None:
        kind = value if isinstance(value, type) else type(value)
        own = [base for base in kind.__mro__ if self._is_users(base.__module__)]
        if value is not kind and (queue := queue_of(value)) is not None:
            self.queues.add(queue)
        if OWNERS[kind]:
            if value is not kind:
                self.arrays[id(value)] = value
            return
        state = getattr(value, "__dict__", {})
        if own:
            # Methods read attributes that the caller does not name.
            methods = [_unwrapped(member) for base in own for member in vars(base).values()]
            names = tuple(sorted({"__call__", *names}.union(*map(_attributes, methods))))
            for base in own:
                self._members(vars(base), names, data=False)
        if own or isinstance(value, types.SimpleNamespace):
            self._members(state, names, data=False)
        if value is kind:
            self.parts.append(kind.__qualname__)
        else:
            self._library_code(value, _package(kind.__module__))
            self.visit(state.get("__wrapped__"), data=False)

    def _library_code(self, kernel: Any, library: str) -> None:
        for attribute in _CODE_ATTRIBUTES.get(library, ()):
            try:
                # PyOpenCL's programs take an unknown attribute for a kernel's name, and build.
                if not hasattr(type(kernel), first := attribute.partition(".")[0]):
                    vars(kernel)[first]
                part = operator.attrgetter(attribute)(kernel)
            except Exception:
                continue
            if isinstance(part, types.FunctionType) and library != "functools":
                if (id(part), ()) not in self._seen:  # A kernel counts wherever it is installed.
                    self._seen[id(part), ()] = part
                    self._function(part)
            elif isinstance(part, dict):
                self.visit(tuple(sorted(part.items(), key=operator.itemgetter(0))))
            else:
                self.visit(part)

    def _is_users(self, module: str | None) -> bool:
        """Whether to look inside a module. If not, notes that it is used."""
        package = _package(module)
        if package not in _LIBRARIES and (package == self._home or not _is_installed(package)):
            return True
        self.modules.add(module or "")
        return False


def _unwrapped(member: Any) -> Any:
    """The function of a property, or of a static or class method."""
    if isinstance(member, property):
        return member.fget
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _package(module: str | None) -> str:
    return str(module or "").partition(".")[0]


def _is_installed(package: str) -> bool:
    if package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and file.startswith(_site_folders())


@functools.cache
def _site_folders() -> tuple[str, ...]:
    return sysconfig.get_path("purelib"), site.getusersitepackages(), *site.getsitepackages()


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _names(code: types.CodeType, *operations: str) -> list[str]:
    steps = (step for inner in _codes(code) for step in dis.get_instructions(inner))
    return sorted({step.argval for step in steps if step.opname in operations})


def _attributes(function: Any) -> tuple[str, ...]:
    if not isinstance(function, types.FunctionType):
        return ()
    return tuple(sorted({name for code in _codes(function.__code__) for name in code.co_names}))


def _captured(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is still empty.
            yield name, cell.cell_contents
