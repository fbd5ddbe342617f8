"""Copies of the user's functions, in which each global is replaced by its stand-in.

The copies keep their files and lines, so a debugger shows the user's source. Nothing of the user's
is changed, and other threads can go on compiling the originals.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import extending, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.target_extension import target_registry
from numba.np.numpy_support import as_dtype
from numba.np.ufunc.dufunc import DUFunc

from numba_vulkan.base.errors import Place, UnsupportedError
from numba_vulkan.base.handing import Handed
from numba_vulkan.base.notebooks import working_breakpoint
from numba_vulkan.frontend.forks.elaboration import ways
from numba_vulkan.frontend.forks.references import is_fork, python_function
from numba_vulkan.frontend.target.options import is_user_source
from numba_vulkan.frontend.target.typing import is_device_array
from numba_vulkan.launch import arguments
from numba_vulkan.simulator import bundles, intrinsics, real_functions, subgroups
from numba_vulkan.simulator.memory import Memory, with_fields
from numba_vulkan.simulator.positions import counting_turns, nested

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: Gives the stand-in for a name of the CUDA front, or else None.
_of_cuda: Handed[Callable[[object], object]] = Handed("cuda stand-ins")
_redefined_by_cuda: Handed[dict[object, object]] = Handed("cuda redefinitions")
_STAND_INS = {
    id(name): stand_in
    for module in (intrinsics, subgroups, real_functions, bundles)
    for name, stand_in in module.STAND_INS.items()
}


def converted(value: Any, declared: types.Type | None) -> Any:
    """A number in the type that a signature gives it."""
    if isinstance(declared, types.Number | types.Boolean):
        return np.asarray(value).astype(as_dtype(declared))[()]
    return value


class Functions:
    """The stand-ins of one launch."""

    def __init__(self, kernel: VulkanDispatcher, memory: Memory) -> None:
        self._kernel, self._memory = kernel, memory
        #: By id, with the original, which must stay alive for that.
        self._known: dict[int, tuple[object, Any]] = {}
        self._copies: dict[FunctionType, FunctionType] = {}
        self._forks_seen: dict[Place, set[int]] = {}
        #: What the kernel's front gives another meaning than Python does.
        self._redefined = _redefined_by_cuda.value if kernel._is_cuda else {}
        self._builtins: dict[str, object] = {"breakpoint": working_breakpoint()}
        self._builtins |= {f.__name__: self.stand_in(f) for f in (min, max)}

    def stand_in(self, value: Any) -> Any:
        if id(value) not in self._known:
            self._known[id(value)] = value, self._make(value)
        return self._known[id(value)][1]

    def _make(self, value: Any) -> Any:
        if isinstance(value, BuiltinFunctionType) and value in self._redefined:
            return self._redefined[value]
        if id(value) in _STAND_INS:
            return _STAND_INS[id(value)]
        if "numba_vulkan.cuda" in sys.modules and (found := _of_cuda.value(value)) is not None:
            return found
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, tuple):
            items = {path: self.stand_in(item) for path, item in arguments.leaves(value)}
            return arguments.replaced(value, items)
        if is_device_array(value) or hasattr(type(value), "_as_argument"):
            return self._memory.on_host(value)
        if isinstance(value, np.ndarray):  # It is a constant of the kernel.
            frozen = with_fields(value.view())
            frozen.flags.writeable = False
            return frozen
        if is_fork(value):
            return self._fork
        if isinstance(value, extending._Intrinsic):
            return functools.partial(_refuse, value.__name__)
        if isinstance(value, DUFunc):
            value = value._dispatcher
        elif isinstance(its_type := getattr(value, "_numba_type_", None), types.Dispatcher):
            value = its_type.dispatcher  # That of a ufunc of ours is its core.
        function = python_function(value)
        if function is None or not is_user_source(function.__code__.co_filename):
            return value
        return self._overloaded(function) if function is value else self._compiled(value)

    def _module(self, module: ModuleType) -> ModuleType:
        def attribute(name: str) -> Any:
            found = getattr(module, name)
            found = found if name.startswith("__") else self.stand_in(found)
            if isinstance(found, intrinsics.PerThread):
                return found.read()
            return vars(proxy).setdefault(name, found)

        proxy = ModuleType(module.__name__)
        vars(proxy)["__getattr__"] = attribute
        return proxy

    def copy_of(self, function: FunctionType) -> FunctionType:
        code, cells = function.__code__, function.__closure__ or ()
        if function in self._copies:
            return self._copies[function]
        scope = self._builtins | function.__globals__
        closure = tuple(CellType() for _ in cells)
        copy = FunctionType(counting_turns(code), scope, None, None, closure)
        self._copies[function] = copy  # First, since it may name itself.
        copy.__defaults__ = self.stand_in(function.__defaults__)
        copy.__kwdefaults__ = {
            name: self.stand_in(value) for name, value in (function.__kwdefaults__ or {}).items()
        }
        for name in function.__globals__.keys() & set(_global_names(code)):
            scope[name] = self._as_variable(name, scope[name], code)
        for name, old, new in zip(code.co_freevars, cells, closure, strict=True):
            with contextlib.suppress(ValueError):  # The cell is empty.
                new.cell_contents = self._as_variable(name, old.cell_contents, code)
        return copy

    def _as_variable(self, name: str, value: Any, code: CodeType) -> Any:
        if isinstance(found := self.stand_in(value), intrinsics.PerThread):
            raise UnsupportedError(
                f"the simulator cannot give the variable '{name}' a value for each thread.",
                f"Write {value!r} in its place.",
                [Place(code.co_filename, code.co_firstlineno)],
            )
        return found

    def _compiled(self, dispatcher: Any) -> Callable[..., Any]:
        """A function under a `jit`. If that has signatures, they convert its numbers."""
        copy = self.copy_of(dispatcher.py_func)
        if getattr(dispatcher, "_can_compile", True):
            return copy
        declared = getattr(dispatcher, "_declared", None) or dispatcher.nopython_signatures
        typing = self._kernel.targetdescr.typing_context
        parameters = inspect.signature(copy)

        def call(*args: Any, **kwargs: Any) -> Any:
            bound = parameters.bind(*args, **kwargs)
            bound.apply_defaults()
            args, given = bound.args, tuple(map(arguments.typeof, bound.args))
            chosen = typing.resolve_overload(copy, declared, given, {}) or declared[0]
            return converted(copy(*map(converted, args, chosen.args)), chosen.return_type)

        return call

    def _overloaded(self, function: FunctionType) -> Callable[..., Any]:
        """A plain function, in place of which kernels call what an ``@overload`` returns."""
        target, typing = self._kernel.targetdescr.target, self._kernel.targetdescr.typing_context
        with global_compiler_lock:
            typing.refresh()
            templates = getattr(typing._lookup_global(function), "templates", ())
        choosers = [
            template._overload_func
            for level in target.__mro__
            for template in templates
            if hasattr(template, "_overload_func")
            and target_registry[template.metadata.get("target", "generic")] is level
        ]
        if not choosers:
            return self.copy_of(function)

        def call(*args: Any, **kwargs: Any) -> Any:
            named = {name: arguments.typeof(value) for name, value in kwargs.items()}
            for choose in choosers:
                if implementation := choose(*map(arguments.typeof, args), **named):
                    return self.copy_of(implementation)(*args, **kwargs)
            raise TypeError(f"no overload of '{function.__name__}' takes these arguments")

        # `register_jitable` makes an overload that returns the function itself, for any types.
        itself = all(choose.__name__ == "ov_wrap" for choose in choosers)
        return self.copy_of(function) if itself else call

    @functools.cached_property
    def _taken(self) -> dict[Place, list[int]]:
        """For each line, the position of the value that this variant takes at each of its forks."""
        every = dict(ways(self._kernel.py_func))
        taken: dict[Place, list[int]] = {}
        for fork in every.get(self._kernel.targetoptions.get("fork_path", ()), ()):
            taken.setdefault(fork.place, []).append(fork.position)
        return taken

    def _fork(self, *values: Any) -> Any:
        caller = sys._getframe(1)
        place = Place(caller.f_code.co_filename, caller.f_lineno)
        seen = self._forks_seen.setdefault(place, set())
        seen.add(caller.f_lasti)
        taken = self._taken.get(place)
        return values[taken[sorted(seen).index(caller.f_lasti)] if taken else 0]


def _global_names(code: CodeType) -> Iterator[str]:
    for each in nested(code):
        yield from (i.argval for i in dis.get_instructions(each) if i.opname == "LOAD_GLOBAL")


def _refuse(name: str, *args: Any, **kwargs: Any) -> None:
    caller = sys._getframe(1)
    raise UnsupportedError(
        f"the simulator cannot run the intrinsic '{name}', which exists only as compiled code.",
        "While you debug, call a Python function in its place.",
        [Place(caller.f_code.co_filename, caller.f_lineno)],
    )
