"""What users have added to Numba: overloads, typing templates and lowerings.

No name in a kernel leads to these. Numba finds them by what they extend.
"""

from __future__ import annotations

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
#: By the id of a registry's list: how many entries it had, and the extensions among them.
_searched: dict[int, tuple[int, list[Extension]]] = {}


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
    return [found for entries in lists for found in _among(entries)]


def _among(entries: list[Any]) -> list[Extension]:
    """Each entry is looked at once: the lists only grow, and nearly all of them are Numba's own."""
    count, found = _searched.get(id(entries), (0, []))
    added = entries[count:]
    found = [*found, *(each for entry in added for each in _extensions(entry))]
    _searched[id(entries)] = count + len(added), found
    return found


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
            for function in (
                [member] if _is_users_function(member) else filter(_is_users_function, inner)
            ):
                yield Extension(subject, function)


def _is_users_function(value: object) -> bool:
    return isinstance(value, FunctionType) and is_user_source(value.__code__.co_filename)
