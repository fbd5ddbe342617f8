"""What the decorator reads from a call's arguments: its key, its device and its arrays."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from nv_autotune.backends.registry import OWNERS
from nv_autotune.measuring.arrays import arrays_in, leaves

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _nested_key(container: Any) -> Hashable:
    found = (leaf for _, leaf in leaves("", container) if not isinstance(leaf, list | tuple | dict))
    return default_key(*found)


def _buffer_key(buffer: Any) -> Hashable:
    view = np.asarray(buffer)
    return view.shape, view.dtype


def _shape_and_type(value: Any) -> Hashable:
    try:
        return value.shape, value.dtype
    except AttributeError:
        return getattr(value, "size", ()) if OWNERS[type(value)] else ()


class _Describers(dict[type, "Callable[[Any], Hashable] | None"]):
    """For each class of argument, what it adds to the default key."""

    def __missing__(self, kind: type) -> Callable[[Any], Hashable] | None:
        describe: Callable[[Any], Hashable] | None = _shape_and_type
        if issubclass(kind, int | float | complex | str | bytes | type | np.generic | None):
            describe = None
        elif issubclass(kind, list | tuple | dict):
            describe = _nested_key
        elif hasattr(kind, "shape") and hasattr(kind, "dtype"):
            describe = operator.attrgetter("shape", "dtype")
        elif hasattr(kind, "__len__") and OWNERS[kind] and OWNERS[kind] is OWNERS[np.ndarray]:
            describe = _buffer_key
        self[kind] = describe
        return describe


_DESCRIBERS = _Describers()


def default_key(*args: Any, **kwargs: Any) -> Hashable:
    """The shapes and types of the arrays among the arguments."""
    if kwargs:
        args += tuple([kwargs[name] for name in sorted(kwargs)])
    key = []
    for value in args:
        describe = _DESCRIBERS[type(value)]
        if describe is not None and (part := describe(value)):
            key.append(part)
    return tuple(key)


def by_magnitude(*args: Any, **kwargs: Any) -> Hashable:
    """A key for candidates that suit any size: lengths of 50,001 and 50,002 share one choice.

    It is the default key, with each extent of each array rounded up to a power of two.
    """
    return rounded_up(default_key(*args, **kwargs))


@functools.lru_cache(maxsize=1024)
def rounded_up(sizes: Hashable) -> Hashable:
    """Each positive integer, in tuples of any depth, as the next power of two."""
    if isinstance(sizes, tuple):
        return tuple(map(rounded_up, sizes))
    is_size = isinstance(sizes, int | np.integer) and sizes > 0
    return 1 << (int(sizes) - 1).bit_length() if is_size else sizes  # type: ignore[call-overload]


def as_items(given: Any) -> tuple[Any, ...]:
    """An option that takes one item or several."""
    return tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)


class Parameters:
    """A generator's signature, for calls that give the same arguments in different ways."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        self._positional = [(p.name, p.default) for p in parameters if p.kind in _POSITIONAL]
        self._keywords = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        self._open = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters)
        #: A call with this many positional arguments and no others needs no completing.
        self.complete = -1 if self._keywords else len(self._positional)

    def completed(self, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        """The arguments of a valid call, by position where possible, with defaults filled in."""
        rest = self._keywords | kwargs
        for name, default in self._positional[len(args) :]:
            args += (rest.pop(name, default),)
        return args, rest

    def adapter(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, made to take completed arguments even if it names only some of them."""
        try:
            signature = inspect.signature(function)
            signature.bind(*self._positional, **self._keywords)
        except ValueError:  # A built-in without a signature.
            return function
        except TypeError:
            pass
        else:
            return function
        names, known = [name for name, _ in self._positional], signature.parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in known.values())
        leading = sum(p.kind in _POSITIONAL for p in known.values())
        if known.keys() <= self._signature.parameters.keys():
            leading = 0

        def adapted(*args: Any, **kwargs: Any) -> Any:
            named = dict(zip(names[leading:], args[leading:], strict=False)) | kwargs
            if not takes_any:
                named = {name: value for name, value in named.items() if name in known}
            return function(*args[:leading], **named)

        return adapted

    def named(self, args: tuple, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Completed arguments by name."""
        return {self._name(position): value for position, value in enumerate(args)} | kwargs

    def check(self, option: str, items: Iterable[Any]) -> None:
        count = len(self._positional)
        for item in () if self._open else items:
            if (
                isinstance(item, str) and item.partition(".")[0] not in self._signature.parameters
            ) or (isinstance(item, int) and not -count <= item < count):
                raise ValueError(
                    f"{option}= has {item!r}, but the parameters are {self._signature}"
                )

    def shifted(self, option: str, given: Any, by: int) -> list[Any]:
        """An option such as ``ignore``, for a function that takes `by` other arguments first."""
        self.check(option, items := as_items(given))
        positions = {name: at for at, (name, _) in enumerate(self._positional)}
        shifted: list[Any] = []
        for item in items:
            if isinstance(item, str):  # The argument may come by name or by position.
                shifted += [item, positions[item] + by] if item in positions else [item]
            else:
                shifted.append(item + by if isinstance(item, int) and item >= 0 else item)
        return shifted

    def arrays(self, items: Iterable[Any], args: tuple, kwargs: dict[str, Any]) -> list[Any]:
        """The arrays that `items` stand for, each a name, a position or an array."""
        named = self.named(args, kwargs) | self._signature.bind(*args, **kwargs).arguments
        scope = types.SimpleNamespace(**named)

        def value(item: Any) -> Any:
            if isinstance(item, str):
                return operator.attrgetter(item)(scope) if item.partition(".")[0] in named else None
            return args[item:][:1] if isinstance(item, int) else item

        values = list(map(value, items))
        return list(arrays_in({"ignore": values}).values())

    def _name(self, position: int) -> str:
        if position < len(self._positional):
            return self._positional[position][0]
        return f"argument {position}"
