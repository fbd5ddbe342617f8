"""A digest of all that a function's compiled code depends on, the same in every process."""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import types
from numba.core.typing.templates import builtin_registry

from numba_vulkan.frontend.target.options import NUMBA_LIBRARY, is_user_source

_VERSIONED = {"numba", "numpy", "llvmlite", "numba_vulkan", "nv_autotune"}
#: Our kernels here are made by functions, and differ in whatever they close over.
_FACTORIES = ("numba_vulkan.algorithms.", "numba_vulkan.numpy.")
_STANDARD_FOLDER = os.path.dirname(os.__file__)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))


class Uncacheable(Exception):
    """Something that the code depends on cannot be recognised in another process."""


class Fingerprint:
    """Follows a value to the functions that it calls and the values that those capture."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        #: What was met on the way, in order. Cache entries refer to these by position.
        self.device_arrays: list[Any] = []
        self.classes: list[type] = []

    def hexdigest(self) -> str:
        return self._hash.hexdigest()

    def note(self, *facts: object) -> None:
        self._hash.update(repr(facts).encode())

    def add(self, value: Any) -> None:
        self.note(type(value).__module__, type(value).__qualname__)
        if type(value) in _PLAIN:
            self.note(value)
        elif isinstance(value, np.ndarray | np.generic):
            self.note(value.dtype, value.shape, value.flags.f_contiguous, value.flags.c_contiguous)
            self._hash.update(value.tobytes())
        elif isinstance(value, tuple):
            self.note(getattr(value, "_fields", None))
            self._add_all(value)
        elif isinstance(value, set | frozenset):
            self._add_all(sorted(value, key=repr))
        elif isinstance(value, types.Type):
            self._add_type(value)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            self._add_all([getattr(value, field.name) for field in dataclasses.fields(value)])
        elif id(value) in self._seen:
            self.note("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_all(self, values: Iterable[Any]) -> None:
        for value in values:
            self.add(value)
        self.note("end")

    def _add_type(self, ty: types.Type) -> None:
        if isinstance(ty, types.Dispatcher):
            self.add(ty.dispatcher)
        elif isinstance(ty, types.Function):
            self.add(ty.typing_key)
        elif isinstance(ty, types.Omitted):
            self.add(ty.value)
        elif isinstance(ty, types.BaseTuple):
            self._add_all([getattr(ty, "instance_class", None), *ty])
        else:
            self.note(str(ty))
            self.add(getattr(ty, "instance_class", None))

    def _add_object(self, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, enum.Enum):
            self._add_all([type(value), value.name])
        elif isinstance(value, list | dict):
            self._add_all(value.items() if isinstance(value, dict) else value)
        elif isinstance(value, ModuleType):
            self.note(value.__name__)
        elif isinstance(getattr(value, "_numba_type_", None), types.Array):
            self._add_device_array(value)
        elif hasattr(function := getattr(value, "_dispatcher", value), "py_func"):
            fixed = not getattr(function, "_can_compile", True)
            declared = getattr(function, "_declared", None) or function.overloads
            self.note([str(signature) for signature in declared] if fixed else None)
            options = sorted(function.targetoptions.items())
            self._add_all([*options, getattr(function, "locals", None), function.py_func])
        elif hasattr(value, "_defn"):  # An intrinsic.
            self.add(value._defn)
        elif not _is_versioned(type(value).__module__) and hasattr(value, "__dict__"):
            self._add_all([type(value), vars(value)])
        elif " at 0x" not in (text := repr(value)):
            self.note(text)
        elif hasattr(value, "_numba_type_"):
            self.add(value._numba_type_)
        else:
            raise Uncacheable(text)

    def _add_device_array(self, array: Any) -> None:
        from numba_vulkan.base.spans import overlap

        # Arrays that overlap are compiled as offsets from one another.
        offsets = [
            array.address - a.address if overlap(a, array) else None for a in self.device_arrays
        ]
        self.note(str(array._numba_type_), array.shape, array.strides, offsets)
        self.device_arrays.append(array)

    def _add_class(self, cls: type) -> None:
        self.note(cls.__module__, cls.__qualname__, getattr(cls, "_fields", None))
        self.classes.append(cls)
        if issubclass(cls, enum.Enum):
            self._add_all((name, member.value) for name, member in cls.__members__.items())
        self.add(getattr(cls, "_field_defaults", None))

    def _add_function(self, function: FunctionType) -> None:
        code = function.__code__
        self.note(function.__module__, function.__qualname__)
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_set(cell)]
        home = function.__globals__.get("__name__", "")
        if home.startswith(_FACTORIES):
            self._add_all([*cells, function.__defaults__])
        elif _is_versioned(home):
            self._add_all(
                cell for cell in cells if hasattr(cell, "py_func") or type(cell) in _PLAIN
            )
        else:
            self.add_file(code.co_filename)
            self._add_all([function.__defaults__, function.__kwdefaults__])
            codes = list(_nested(code))
            for each in codes:
                self.note(each.co_code, each.co_names, each.co_firstlineno, each.co_linetable)
                self._add_all(c for c in each.co_consts if not isinstance(c, CodeType))
            names = list(dict.fromkeys(name for each in codes for name in each.co_names))
            found = [function.__globals__.get(name) for each in codes for name in _globals(each)]
            for value in (*cells, *found):
                self._add_with_attributes(value, names, set())
        self._add_all(overload for key, overload in _user_overloads() if key is function)

    def _add_with_attributes(self, value: Any, names: list[str], parents: set[str]) -> None:
        self.add(value)
        own = isinstance(value, ModuleType) and not _is_versioned(value.__name__)
        if own and value.__name__ not in parents:
            for name in filter(vars(value).__contains__, names):
                self._add_with_attributes(vars(value)[name], names, parents | {value.__name__})

    def add_file(self, filename: str) -> None:
        try:
            self.note(filename, hashlib.sha256(Path(filename).read_bytes()).digest())
        except OSError:
            raise Uncacheable(f"{filename} is no source file") from None

    def add_overloads_in(self, filename: str) -> None:
        """Overloads of methods and operators, to which no name in a kernel leads."""
        overloads = (overload for _, overload in _user_overloads())
        self._add_all(each for each in overloads if each.__code__.co_filename == filename)


def _is_versioned(name: str) -> bool:
    """Whether a module is Python's own, or in a package whose version is in every key."""
    package = name.partition(".")[0]
    if package in _VERSIONED:
        return package != "numba" or [*name.split("."), "core"][1] in NUMBA_LIBRARY
    # A user's module can have the name of one in the standard library.
    file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD_FOLDER
    return package in sys.stdlib_module_names and file.startswith(_STANDARD_FOLDER)


def _is_set(cell: Any) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=256)
def _globals(code: CodeType) -> tuple[str, ...]:
    loads = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return tuple(dict.fromkeys(loads))


def _user_overloads() -> list[tuple[Any, FunctionType]]:
    return _overloads_among(len(builtin_registry.functions))


@functools.lru_cache(maxsize=1)
def _overloads_among(count: int) -> list[tuple[Any, FunctionType]]:
    templates = builtin_registry.functions[:count]
    found = ((template.key, getattr(template, "_overload_func", None)) for template in templates)
    return [
        (key, overload)
        for key, overload in found
        if isinstance(overload, FunctionType) and is_user_source(overload.__code__.co_filename)
    ]
