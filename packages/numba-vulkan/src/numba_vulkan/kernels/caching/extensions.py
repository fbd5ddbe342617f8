"""What users have added to Numba: overloads, typing templates and lowerings.

No name in a kernel leads to these. Numba finds them by what they extend.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from numba.core import imputils
from numba.core.typing import templates

from numba_vulkan.frontend.target.descriptor import lowering_registry, typing_registry
from numba_vulkan.frontend.target.options import is_user_source
from nv_autotune.reading.references import captured_by

_TYPING = (templates.builtin_registry, typing_registry)
_LOWERING = (imputils.builtin_registry, lowering_registry)


@dataclass(frozen=True, eq=False)
class Extension:
    #: A function or class, the name of an attribute, or None for a cast, a constant and the like.
    subject: object
    function: FunctionType


def user_extensions() -> list[Extension]:
    """In the order of their registration."""
    lists = [entries for r in _TYPING for entries in (r.functions, r.attributes)]
    lists += [e for r in _LOWERING for e in (r.functions, r.getattrs, r.setattrs, r.casts)]
    lists += [registry.constants for registry in _LOWERING]
    return [found for entries in lists for found in _Among.of(id(entries)).update(entries)]


class _Among:
    """The extensions in a list that only grows. Nearly all of its entries are Numba's own."""

    def __init__(self) -> None:
        self._found: list[Extension] = []
        self._count = 0

    @staticmethod
    @functools.cache
    def of(identity: int) -> _Among:
        return _Among()

    def update(self, entries: list[Any]) -> list[Extension]:
        for entry in entries[self._count :]:
            self._found += _extensions(entry)
            self._count += 1
        return self._found


def _extensions(entry: Any) -> Iterator[Extension]:
    if isinstance(entry, tuple):  # A lowering: the function, perhaps its subject, and a signature.
        subject, members = entry[1] if len(entry) == 3 else None, [entry[0]]
    else:
        is_attributes = issubclass(entry, templates.AttributeTemplate)
        subject = getattr(entry, "_attr" if is_attributes else "key", None)
        members = [getattr(member, "__func__", member) for member in vars(entry).values()]
    for member in members:
        if isinstance(member, FunctionType) and member is not subject:
            # Numba wraps some in a function of its own.
            inner = (value for _, _, value in captured_by(member))
            for function in [member] if _is_users(member) else filter(_is_users, inner):
                yield Extension(subject, function)


def _is_users(value: object) -> bool:
    return isinstance(value, FunctionType) and is_user_source(value.__code__.co_filename)
