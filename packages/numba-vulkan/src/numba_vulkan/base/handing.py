"""How a layer gets behaviour from one above it, which it may not import.

The lower layer declares a `Handed` with the protocol that it needs. The package's ``__init__``,
which stands above every layer, says under the same name how to load the object.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar, cast

T = TypeVar("T")

_loaders: dict[str, Callable[[], object]] = {}


class Handed(Generic[T]):
    """An object that is loaded when `value` is first read, so that importing stays quick."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._value: T | None = None

    @property
    def value(self) -> T:
        # No lock: loading imports modules, and Python's own locks already order that.
        if self._value is None:
            self._value = cast("T", _loaders[self._name]())
        return self._value


def hand(name: str) -> Callable[[Callable[[], T]], Callable[[], T]]:
    """Decorate the function that loads the object for each `Handed` of this name."""

    def register(load: Callable[[], T]) -> Callable[[], T]:
        _loaders[name] = load
        return load

    return register
