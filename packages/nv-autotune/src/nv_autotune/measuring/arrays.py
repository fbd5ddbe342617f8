"""Finding the arrays among a call's values, and keeping copies of them."""

from __future__ import annotations

import contextlib
import numbers
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nv_autotune.backends.markers import Mask, overlay
from nv_autotune.backends.protocol import Backend, CannotWait
from nv_autotune.backends.registry import OWNERS, is_internal, owner_of
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import warn

_DEPTH = 6
_CONTAINERS = (list, tuple, dict, deque, set, frozenset, np.ndarray)
#: Their objects, such as streams and kernels, hold arrays that are no state of the user's.
_LIBRARIES = sys.stdlib_module_names | {"cupy", "numba", "numpy", "pyopencl", "torch", "triton"}


def leaves(label: str, value: Any, depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    """`value`, or what it holds if it is a list, tuple or dict, each with its path."""
    if depth and isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(f"{label}[{key!r}]", item, depth - 1)
    else:
        yield label, value


def arrays_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays among named values, in their containers and in their attributes, by path."""
    found: dict[str, Any] = {}
    opened: set[int] = set()
    waiting = deque((name, value, _DEPTH) for name, value in values.items())
    while waiting:
        label, value, depth = waiting.popleft()
        if OWNERS[type(value)] and not _is_ragged(value):
            found[label] = value
        elif hasattr(type(value), "__cuda_array_interface__"):
            warn(
                f"no back end knows {label}, a {type(value).__qualname__}, so tuning can "
                "neither restore nor compare it. See nv_autotune.backends.Backend."
            )
        elif depth and id(value) not in opened:
            opened.add(id(value))
            waiting.extend((label + step, member, depth - 1) for step, member in _members(value))
    return found


def _is_ragged(array: Any) -> bool:
    """Whether it is a NumPy array of arrays, and so only a container."""
    is_objects = isinstance(array, np.ndarray) and array.dtype == object
    return is_objects and any(OWNERS[type(item)] for item in array.flat)


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if isinstance(value, _CONTAINERS):
        items = value.flat if isinstance(value, np.ndarray) else value
        for key, item in value.items() if isinstance(value, dict) else enumerate(items):
            if not isinstance(item, int | float | str):
                yield f"[{key!r}]", item
    elif kind is types.SimpleNamespace or not _is_librarys(kind):
        slots = [
            name
            for base in kind.__mro__
            for name, member in vars(base).items()
            if isinstance(member, types.MemberDescriptorType)
        ]
        state = {name: getattr(value, name, None) for name in slots}
        for name, member in (state | dict(getattr(value, "__dict__", {}))).items():
            yield f".{name}", member


def _is_librarys(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    return package in _LIBRARIES or is_internal(package)


def results_in(returned: Any) -> dict[str, Any]:
    """The arrays and numbers that a launch returned. Events and other handles are left out."""
    return {
        label: np.array(leaf) if isinstance(leaf, numbers.Number | np.generic) else leaf
        for label, leaf in leaves("the result", returned)
        if OWNERS[type(leaf)] or isinstance(leaf, numbers.Number | np.generic)
    }


@dataclass(frozen=True)
class Copy:
    """What an array held at one time."""

    array: Any
    owner: Backend
    saved: Any

    @classmethod
    def of(cls, array: Any, owner: Backend) -> Copy:
        try:
            return cls(array, owner, owner.save(array))
        except MemoryError:
            return cls(array, owner, owner.to_host(array))

    def on_host(self) -> np.ndarray:
        return self.saved if isinstance(self.saved, np.ndarray) else self.owner.to_host(self.saved)

    def difference(self, array: Any, tolerance: Tolerance, but: Mask | None = None) -> str | None:
        """Says how `array`, which need not be the one that was copied, differs from the copy."""
        owner = owner_of(array, self.owner)
        saved = self.saved if owner is self.owner and but is None else self.on_host()
        if but is not None:
            found = owner.to_host(array)
            if (found.shape, found.dtype.names) == (saved.shape, saved.dtype.names):
                saved = overlay(saved.copy(), found, but)
        return owner.compare(array, saved, tolerance)


class Snapshot:
    """Copies of some arrays, on their devices where there is room and else on the host."""

    def __init__(self, arrays: Mapping[str, Any], backend: Backend) -> None:
        owners = {label: owner_of(array, backend) for label, array in arrays.items()}
        self._backends = {(type(b), b.device): b for b in (*owners.values(), backend)}.values()
        self.wait()
        distinct: dict[int, Copy] = {}
        self.copies: dict[str, Copy] = {}
        for label, array in arrays.items():
            if id(array) not in distinct:
                distinct[id(array)] = Copy.of(array, owners[label])
            self.copies[label] = distinct[id(array)]
        self._distinct = [c for c in distinct.values() if c.owner.writable(c.array)]
        self.wait()

    def wait(self) -> None:
        for backend in self._backends:
            backend.wait()

    def changed(self) -> list[str]:
        """The arrays that now differ from their copies by more than rounding."""
        return [k for k, copy in self.copies.items() if copy.difference(copy.array, Tolerance())]

    def restore(self) -> None:
        for copy in self._distinct:
            copy.owner.restore(copy.array, copy.saved)
        self.wait()


class Watch:
    """The arrays that candidates reach, but that the caller did not hand over.

    It notices when runs pile up in those that were `reached` before the call, such as globals.
    """

    def __init__(self, reached: Iterable[Any], restored: Iterable[Any], backend: Backend) -> None:
        self._backend = backend
        self._known = {id(array): array for array in restored}
        self.arrays = self.others(reached)
        self._known |= {id(array): array for array in self.arrays.values()}
        #: Unlike `arrays`, these stay for all candidates.
        self.reached = list(self.arrays.values())
        self.piled_up: list[Any] = []

    def others(self, arrays: Iterable[Any]) -> dict[str, Any]:
        """Those of `arrays` that are neither restored nor watched, and that could be."""
        found = {}
        for array in arrays:
            if id(array) not in self._known and not _is_ragged(array):
                owner = owner_of(array, self._backend)
                with contextlib.suppress(CannotWait):
                    owner.wait()
                    if owner.writable(array):
                        found[str(id(array))] = array
        return found

    @contextlib.contextmanager
    def repeating(self) -> Iterator[None]:
        """Goes around further runs of a candidate that has run. Only the first is watched."""
        before = Snapshot(self.arrays, self._backend)
        yield
        self.piled_up += [self.arrays[label] for label in before.changed()]
        self.arrays = {}
