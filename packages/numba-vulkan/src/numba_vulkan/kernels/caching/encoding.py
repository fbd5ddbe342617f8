"""Compiled kernels as JSON. Reading builds only the types named here, and imports nothing."""

from __future__ import annotations

import base64
import dataclasses
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from numba_vulkan.base.faults import DeviceValue, Raise
from numba_vulkan.base.printing import Braces, Elements, LineFormat, Number
from nv_compiler import Fault, Field, Location, Shader
from nv_compiler.ledger import AccessSite, Ledger, WatchedArray, WatchedMemory
from nv_compiler.shader import Note

_RECORDS: dict[str, type] = {
    c.__name__: c
    for c in (
        *(Shader, Field, Fault, Location, Note, Raise, DeviceValue),
        *(LineFormat, Braces, Elements, Number),
        *(Ledger, WatchedArray, WatchedMemory, AccessSite),
    )
}
_SEQUENCES = {c.__name__: c for c in (tuple, list, set, frozenset)}


class Uncacheable(Exception):
    """The kernel depends on something that another process could not recognise."""


def encode(value: Any) -> Any:
    """A JSON scalar, or a list whose first item says what the rest is."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _SEQUENCES.values():
        return [kind.__name__, *map(encode, value)]
    if kind in _RECORDS.values():
        fields = {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return [kind.__name__, fields]
    if kind is dict:
        return ["dict", *map(encode, value.items())]
    if kind is bytes:
        return ["bytes", base64.b64encode(value).decode()]
    if isinstance(value, np.number | np.bool_):
        return ["scalar", value.dtype.str, value.tobytes().hex()]
    if isinstance(value, type) and issubclass(value, BaseException):
        return ["exception", value.__module__, value.__qualname__]
    raise Uncacheable(f"a {kind.__name__} cannot be stored")


def decode(stored: Any, classes: Sequence[type], moved: Mapping[str, str] = {}) -> Any:
    """The inverse of `encode`. Exceptions are found in `classes`, or in modules already loaded.

    `moved` has the present path of each source file, by the one that it had.
    """
    match stored:
        case str():
            return moved.get(stored, stored)
        case [str(kind), *items] if kind in _SEQUENCES or kind == "dict":
            return _SEQUENCES.get(kind, dict)(decode(item, classes, moved) for item in items)
        case [str(kind), dict(fields)]:
            return _RECORDS[kind](**{k: decode(item, classes, moved) for k, item in fields.items()})
        case ["bytes", str(text)]:
            return base64.b64decode(text)
        case ["scalar", str(dtype), str(digits)]:
            return np.frombuffer(bytes.fromhex(digits), dtype)[0]
        case ["exception", str(module), str(name)]:
            return _exception(module, name, classes)
        case list() | dict():
            raise ValueError("not an encoded value")
    return stored


def from_entry(data: bytes | None) -> Any:
    """What a cache entry with no classes of the user's holds, or None if that cannot be read."""
    try:
        return decode(json.loads(data), ()) if data else None
    except (ValueError, TypeError, LookupError):
        return None


def _exception(module: str, name: str, classes: Sequence[type]) -> type[BaseException]:
    found: Any = next(
        (c for c in classes if (c.__module__, c.__qualname__) == (module, name)), None
    )
    if found is None:
        found = sys.modules[module]
        for part in name.split("."):
            found = vars(found)[part]
    if not issubclass(found, BaseException):
        raise TypeError(f"{name} is no exception")
    return found
