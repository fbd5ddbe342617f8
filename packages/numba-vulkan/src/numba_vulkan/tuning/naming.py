"""What a variant of a forking kernel is called: its values, each under its variable's name."""

from __future__ import annotations

import collections
import functools
import keyword
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numba_vulkan.frontend.forks.elaboration import Taken


def named_values(taken: Sequence[Taken]) -> tuple[Hashable, ...]:
    """A named tuple. A fork whose value goes to no variable is called by its number."""
    fields: list[str] = []
    for number, fork in enumerate(taken, 1):
        name = (fork.name or "").lstrip("_")
        if not name.isidentifier() or keyword.iskeyword(name):
            name = f"fork{number}"
        while name in fields:
            name = f"{name}_{number}"
        fields.append(name)
    return _named(tuple(fields), tuple(map(_label, taken)))


def _named(fields: tuple[str, ...], values: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    return _class_for(fields)(*values)


@functools.cache
def _class_for(fields: tuple[str, ...]) -> Any:
    factory: Any = collections.namedtuple
    made = factory("Forks", fields)
    made.__reduce__ = lambda self: (_named, (fields, tuple(self)))
    return made


def _label(fork: Taken) -> Hashable:
    """The value, or its name if it is no number or string. It is unlike the other values'."""
    value = fork.options[fork.position]
    rivals = (other for other in fork.options[: fork.position] if _plain(other) == _plain(value))
    first = next(rivals, value)
    # Such as 1.0 after 1, or a second lambda.
    return _plain(value) if repr(first) == repr(value) else f"{_plain(value)} #{fork.position + 1}"


def _plain(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, int | float | str):
        return value
    return getattr(value, "__name__", None) or str(value)
