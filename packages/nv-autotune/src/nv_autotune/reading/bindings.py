"""Noticing, at the cost of a few lookups a call, that a kernel or a list was replaced."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from types import CellType
from typing import Any

from nv_autotune.reading.references import Reference

#: Data that has changed this often is the program's state, such as a log, and lists no candidates.
_MOST_CHANGES = 8
#: A dict of at most this many entries may hold a list for each parameter. Each costs every call.
_MOST_PARAMETERS = 8
_LENGTH = object()


@dataclass(frozen=True, eq=False)
class _Binding:
    """What a variable or an item held, or how long a container was."""

    holder: Any
    key: Any
    value: Any
    is_code: bool

    @property
    def place(self) -> Hashable:
        return id(self.holder), self.key

    def holds(self) -> bool:
        try:
            if self.key is _LENGTH:
                return len(self.holder) == self.value
            return _read(self.holder, self.key) is self.value
        except (LookupError, ValueError):  # It was deleted.
            return False


class Bindings:
    """The variables and containers through which a function reaches code, or lists of data.

    Those behind a kernel are left out, since a compiled kernel keeps what it saw.
    """

    def __init__(self) -> None:
        self._changes: Counter[Hashable] = Counter()
        self._keep([])

    def watch(self, references: list[Reference]) -> None:
        leading = _leading_to_code(references)
        found = []
        for at in references:
            is_code, is_list = at in leading, isinstance(at.value, list | dict | set)
            if at.in_kernel:
                continue
            is_variable = _is_variable(at) or _is_parameter(at)
            is_data = is_variable and (is_list or isinstance(at.value, tuple | range | frozenset))
            if at.holder and (is_code or is_data):
                found.append(_Binding(*at.holder, _read(*at.holder), is_code))
            # A container that grows, such as a cache of kernels, leaves the old code as it was.
            if is_list and (is_code or is_variable):
                found.append(_Binding(at.value, _LENGTH, len(at.value), False))
        self._keep({binding.place: binding for binding in found}.values())

    def hold(self) -> bool:
        """Whether all are as they were. Every tuned call asks, so the loops are written out."""
        try:
            for holder, key, value in self._items:
                if holder[key] is not value:
                    return False
            for cell, value in self._cells:
                if cell.cell_contents is not value:
                    return False
            for container, length in self._lengths:
                if len(container) != length:
                    return False
        except (LookupError, ValueError):
            return False
        return True

    def code_has_changed(self) -> bool:
        """Counts the changes of data, and says whether any change is on the way to code."""
        changed = [binding for binding in self._all if not binding.holds()]
        self._changes.update(binding.place for binding in changed if not binding.is_code)
        return any(binding.is_code for binding in changed)

    def forget_state(self) -> None:
        """Stops watching what has changed. It serves after the function itself has run."""
        for binding in self._all:
            if not binding.holds():
                self._changes[binding.place] = _MOST_CHANGES
        self._keep(self._all)

    def forgive(self) -> None:
        """Forgets the changes of data so far. Those that brought a new candidate were no log."""
        self._changes = Counter({p: n for p, n in self._changes.items() if n >= _MOST_CHANGES})

    def _keep(self, bindings: Iterable[_Binding]) -> None:
        self._all = [b for b in bindings if self._changes[b.place] < _MOST_CHANGES]
        values = [b for b in self._all if b.key is not _LENGTH]
        self._items = [(b.holder, b.key, b.value) for b in values if type(b.holder) is not CellType]
        self._cells = [(b.holder, b.value) for b in values if type(b.holder) is CellType]
        self._lengths = [(b.holder, b.value) for b in self._all if b.key is _LENGTH]


def _is_variable(at: Reference) -> bool:
    return at.parent is not None and not isinstance(at.parent.value, list | dict)


def _is_parameter(at: Reference) -> bool:
    """Whether it is an entry of a small dict in a variable, such as ``{"block": [32, 64]}``."""
    space = at.parent
    if space is None or not isinstance(space.value, dict):
        return False
    is_named = at.holder is not None and isinstance(at.holder[1], str)
    return is_named and len(space.value) <= _MOST_PARAMETERS and _is_variable(space)


def _read(holder: Any, key: Any) -> Any:
    return holder.cell_contents if type(holder) is CellType else holder[key]


def _leading_to_code(references: list[Reference]) -> set[Reference]:
    leading: set[Reference] = set()
    for start in references:
        at: Reference | None = start
        if start.entered or start.in_kernel or start.earlier in leading:
            while at is not None and at not in leading:
                leading.add(at)
                at = at.parent
    return leading
