"""What a function names, read off its code without compiling it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

_LIBRARIES = ("numba", "numpy", "numba_vulkan", "nv_autotune")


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
    from nv_autotune.reading.references import Reference, Walk

    walk = Walk(_may_lead_to_a_fork, lambda value: filter(None, [python_function(value)]))
    return (at.value for at in walk.starting_at(Reference(function, entered=True)))


def _may_lead_to_a_fork(thing: Any) -> bool:
    if isinstance(thing, FunctionType):
        return (thing.__module__ or "").partition(".")[0] not in _LIBRARIES
    return isinstance(thing, ModuleType)
