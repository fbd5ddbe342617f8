"""A digest of all that a function's compiled code depends on, the same in every process."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import types

from numba_vulkan.base.spans import overlap
from numba_vulkan.frontend.target.options import NUMBA_LIBRARY
from numba_vulkan.kernels.caching.encoding import Uncacheable
from numba_vulkan.kernels.caching.extensions import Extension, user_extensions
from nv_autotune.reading.references import (
    Reference,
    Walk,
    attributes_read,
    captured_by,
    instructions,
    is_installed,
    nested_code,
)

if TYPE_CHECKING:
    from numba_vulkan.arrays import DeviceArray

_VERSIONED = {"numba", "numpy", "llvmlite", "numba_vulkan", "nv_autotune", "nv_compiler"}
_STANDARD_FOLDER = os.path.dirname(os.__file__)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
#: The walk follows what these hold, so only their class is left to note.
_FOLLOWED = (tuple, list, dict, set, frozenset, Mapping, MethodType, functools.partial)


class Fingerprint:
    """Follows a value to the functions that it calls and the values that those capture.

    It holds the contents of source files and not their paths, so a project may be moved.
    """

    def __init__(self) -> None:
        #: What was met on the way, in order. Cache entries refer to these by position.
        self.device_arrays: list[DeviceArray] = []
        self.classes: list[type] = []
        self.files: list[str] = []
        #: The files of extensions that could not be followed to the end. The code may not use them.
        self.doubtful: set[str] = set()
        self._hash = hashlib.sha256()
        self._walk = Walk(_is_users, _parts_of, exhaustive=True)
        self._met: dict[int, tuple[int, Any]] = {}
        #: The user's modules and classes, and every name that the code might look up in them.
        self._namespaces: list[Any] = []
        self._names: set[str] = set()
        self._extensions: set[Extension] = set()
        #: The file of the extension that is being followed in case the code uses it.
        self._on_a_guess: str | None = None

    def hexdigest(self) -> str:
        return self._hash.hexdigest()

    def note(self, *facts: object) -> None:
        self._hash.update(repr(facts).encode())

    def add(self, value: Any) -> None:
        self._follow(value)
        # A module or a class can be handed on, and be read by a function that does not name it.
        known = None
        while known != (len(self._met), len(self._names)):
            known = len(self._met), len(self._names)
            names = tuple(sorted(self._names))
            for namespace in [*self._namespaces]:
                self._follow(namespace, names)
            for extension in user_extensions() if self._names or self.files else ():
                if extension not in self._extensions:
                    self._consider(extension)

    def _consider(self, extension: Extension) -> None:
        subject, function = extension.subject, extension.function
        is_named = id(subject) in self._met and not isinstance(subject, str)
        if not (is_named or _may_be_used(subject, self._names)):
            return
        self._extensions.add(extension)
        self._on_a_guess = None if is_named else function.__code__.co_filename
        if not is_named and is_installed(function.__module__ or ""):
            self._add_file(function.__code__.co_filename)  # A library may register hundreds.
        else:
            self._follow(function)
        self._on_a_guess = None

    def _follow(self, value: Any, names: tuple[str, ...] = ()) -> None:
        for at in self._walk.starting_at(Reference(value, names=names)):
            value, kind = at.value, type(at.value)
            self.note(at.depth, kind.__module__, kind.__qualname__)
            if at.parent and at.holder and type(at.holder[1]) not in _PLAIN:
                self._follow(at.holder[1])  # The key in a dict.
            elif at.holder:
                self.note(at.holder[1])
            if kind in _PLAIN:
                self.note(value)
            elif id(value) in self._met and not at.entered:
                self.note(self._met[id(value)][0])
            else:
                self._met[id(value)] = len(self._met), value
                self._describe(at)

    def _describe(self, at: Reference) -> None:
        """Notes what the walk does not come to by itself."""
        value = at.value
        if isinstance(value, FunctionType):
            self._describe_function(value, at.entered)
        elif isinstance(value, ModuleType):
            self._describe_module(value, at.names)
        elif isinstance(value, type):
            self.note(value.__module__, value.__qualname__, getattr(value, "_fields", None))
            self.classes.append(value)
            self._namespaces += [value] if _is_users(value) else []
        elif isinstance(value, np.ndarray | np.generic):
            if value.dtype.hasobject:
                self._give_up("an array of objects")
            self.note(value.dtype, value.shape, value.flags.f_contiguous, value.flags.c_contiguous)
            self._hash.update(value.tobytes())
        elif _is_device_array(value):
            self._describe_device_array(value)
        elif isinstance(value, enum.Enum):
            self.note(value.name)
            self._follow((type(value), value.value))
        elif isinstance(value, _FOLLOWED):
            if type(value) not in _FOLLOWED:
                self._follow(type(value))
        elif isinstance(value, types.Type):
            if not isinstance(value, types.Dispatcher | types.Function | types.BaseTuple):
                self.note(None if isinstance(value, types.Omitted) else str(value))
        elif not _parts_of(value):
            self._describe_by_name(value)

    def _describe_by_name(self, value: Any) -> None:
        module = getattr(value, "__module__", None)
        if " at 0x" not in (text := repr(value)):
            self.note(text)
        elif isinstance(module, str) and _is_versioned(module) and hasattr(value, "__qualname__"):
            self.note(module, value.__qualname__)
        elif not (hasattr(value, "__wrapped__") or inspect.isdatadescriptor(value)):
            self._give_up(text)

    def _describe_device_array(self, array: DeviceArray) -> None:
        # Arrays that overlap are compiled as offsets from one another.
        offsets = [
            array.address - a.address if overlap(a, array) else None for a in self.device_arrays
        ]
        kind = str(array._numba_type_), array._kind.alignment
        self.note(kind, array.shape, array.strides, offsets)
        self.device_arrays.append(array)

    def _describe_module(self, module: ModuleType, names: tuple[str, ...]) -> None:
        self.note(module.__name__)
        members = vars(module)
        if not _is_users(module):  # A setting, such as one of `numba.config`.
            self.note([(n, members[n]) for n in names if type(members.get(n, names)) in _PLAIN])
            return
        self._namespaces.append(module)
        for name in names if "__getattr__" in members else ():
            with contextlib.suppress(AttributeError):
                self._follow(getattr(module, name), names)

    def _describe_function(self, function: FunctionType, entered: bool) -> None:
        code = function.__code__
        self.note(function.__module__, function.__qualname__, code.co_firstlineno)
        if not entered:  # Its code goes by its package's version, but not what it closes over.
            self._follow((function.__defaults__, *(value for _, _, value in captured_by(function))))
            return
        self._add_file(code.co_filename, by_version=not _is_users(function))
        self._names.update(attributes_read(function))
        for each in nested_code(code):
            constants = [c for c in each.co_consts if not isinstance(c, CodeType)]
            self.note(each.co_code, each.co_names, each.co_firstlineno, each.co_linetable)
            self.note([sorted(map(repr, c)) if type(c) is frozenset else c for c in constants])
            self._names.update(c for c in constants if isinstance(c, str) and c.isidentifier())
        for name in _imported_by(function):
            if name in sys.modules:
                self._follow(sys.modules[name])
            elif not _is_versioned(name):
                self._give_up(f"{name} is not imported yet")

    def _add_file(self, filename: str, by_version: bool = False) -> None:
        if filename not in self.files:
            self.files.append(filename)
            try:
                self._hash.update(b"" if by_version else Path(filename).read_bytes())
            except OSError:
                self._give_up(f"{filename} is no source file")
        self.note(self.files.index(filename))

    def _give_up(self, cause: str) -> None:
        if self._on_a_guess is None:
            raise Uncacheable(cause)
        self.doubtful.add(self._on_a_guess)


def _parts_of(value: Any) -> list[Any]:
    if isinstance(value, type):
        members = value.__members__.values() if issubclass(value, enum.Enum) else ()
        return [*members, getattr(value, "_field_defaults", None)]
    if isinstance(value, np.ndarray | np.generic | enum.Enum) or _is_device_array(value):
        return []
    if isinstance(value, types.Type):
        return _parts_of_type(value)
    if isinstance(value, set | frozenset):
        return [tuple(sorted(value, key=repr))]
    if isinstance(value, BuiltinMethodType):
        return [value.__qualname__, value.__self__]
    if isinstance(value, Mapping):
        return [tuple(value.items())]
    if hasattr(function := getattr(value, "_dispatcher", value), "py_func"):
        declared = getattr(function, "_declared", None) or function.overloads
        fixed = None if getattr(function, "_can_compile", True) else tuple(map(str, declared))
        return [function.py_func, function.targetoptions, getattr(function, "locals", None), fixed]
    if hasattr(value, "_defn"):  # An intrinsic.
        return [(value._name, value._defn)]
    if _is_users(type(value)) or isinstance(value, SimpleNamespace):
        return [type(value), _state(value)]
    if dataclasses.is_dataclass(value):
        return [_state(value)]
    stands_for = getattr(value, "_numba_type_", None)  # Such as a ufunc for its function.
    return [stands_for] if isinstance(stands_for, types.Type) else []


def _parts_of_type(ty: types.Type) -> list[Any]:
    if isinstance(ty, types.Dispatcher):
        return [ty.dispatcher]
    if isinstance(ty, types.Function):
        return [(ty.typing_key,)]
    if isinstance(ty, types.Omitted):
        return [(ty.value,)]
    items = tuple(ty) if isinstance(ty, types.BaseTuple) else ()
    own = (type(ty), ty.key) if _is_users(type(ty)) else ()
    return [getattr(ty, "instance_class", None), items, own]


def _state(value: Any) -> tuple[Any, ...]:
    if dataclasses.is_dataclass(value):
        return tuple(getattr(value, field.name, None) for field in dataclasses.fields(value))
    state = object.__getstate__(value)  # Its attributes, and those in slots.
    if state is None and " at 0x" not in repr(value):
        return (repr(value),)
    return (state,)


def _may_be_used(subject: object, names: set[str]) -> bool:
    """Whether code that has these names may come to an extension without naming its subject."""
    if isinstance(subject, str):
        return subject in names or subject.startswith(("static_", "get", "iter", "pair_"))
    if subject is None:
        return True
    module = getattr(subject, "__module__", None) or type(subject).__module__
    is_operator = module in ("_operator", "operator", "builtins")
    return is_operator or (_is_versioned(module) and getattr(subject, "__name__", None) in names)


def _imported_by(function: FunctionType) -> Iterator[str]:
    """The modules that an overload or an intrinsic imports when it runs."""
    steps = instructions(function.__code__)
    for (_, level), _, (operation, name) in zip(steps, steps[1:], steps[2:], strict=False):
        if operation == "IMPORT_NAME":
            with contextlib.suppress(ImportError):
                package = function.__globals__.get("__package__")
                yield importlib.util.resolve_name("." * level + name, package)


def _is_device_array(value: Any) -> bool:
    return isinstance(getattr(value, "_numba_type_", None), types.Array) and hasattr(value, "_kind")


def _is_users(thing: Any) -> bool:
    if isinstance(thing, FunctionType):
        home = thing.__globals__.get("__name__", "")
        # What `dataclass` and `namedtuple` generate follows from the class.
        is_generated = thing.__code__.co_filename == "<string>" and thing.__name__.startswith("__")
        return not (_is_versioned(home) or is_generated)
    return not _is_versioned(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


def _is_versioned(name: str) -> bool:
    """Whether a module is Python's own, or in a package whose version is in every key."""
    package = name.partition(".")[0]
    if package in _VERSIONED:
        return package != "numba" or [*name.split("."), "core"][1] in NUMBA_LIBRARY
    # A user's module can have the name of one in the standard library.
    file = getattr(sys.modules.get(package), "__file__", None) or _STANDARD_FOLDER
    return package in sys.stdlib_module_names and file.startswith(_STANDARD_FOLDER)
