"""Finding the arrays among a call's values, and keeping copies of them."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nv_autotune.backends.protocol import Backend
from nv_autotune.backends.registry import OWNERS, owner_of
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import warn

_DEPTH = 4


def leaves(label: str, value: Any, depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    """`value`, or what it holds if it is a list, tuple or dict, each with its path."""
    if depth and isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(f"{label}[{key!r}]", item, depth - 1)
    else:
        yield label, value


def arrays_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays among named values, by path."""
    found = {}
    for name, value in values.items():
        for label, leaf in leaves(name, value):
            if OWNERS[type(leaf)]:
                found[label] = leaf
            elif hasattr(type(leaf), "__cuda_array_interface__"):
                warn(
                    f"no back end knows {label}, a {type(leaf).__qualname__}, so tuning can "
                    "neither restore nor compare it. See nv_autotune.register_backend."
                )
    return found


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

    def difference(self, array: Any, tolerance: Tolerance) -> str | None:
        """Says how `array`, which need not be the one that was copied, differs from the copy."""
        owner = owner_of(array, self.owner)
        saved = self.saved
        if owner is not self.owner and not isinstance(saved, np.ndarray):
            saved = self.owner.to_host(saved)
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

    def restore(self) -> None:
        for copy in self._distinct:
            copy.owner.restore(copy.array, copy.saved)
        self.wait()
