"""The configurations that a search may try."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from nv_autotune.search.constraints import Constraint, Table, row_keys, solve
from nv_autotune.store.spelling import jsonable, spell

#: A configuration, as the position of each value among its parameter's.
Point: TypeAlias = tuple[int, ...]


class Space:
    """Every combination of the parameters' values that meets all constraints.

    A constraint takes the parameters that it names. A space has a length, is iterated as dicts
    in the order of the product, and answers ``config in space``. Parameters that no constraint
    links are never multiplied out, so it may be far larger than memory.

    Attributes:
        parameters: The values of each parameter.
        size: The number of configurations.
    """

    def __init__(
        self,
        parameters: Mapping[str, Iterable[Any]],
        constraints: Iterable[Callable[..., Any]] | Callable[..., Any] | None = (),
    ) -> None:
        if not isinstance(parameters, Mapping):
            raise TypeError(f"a space is made from a dict of values by name, not {parameters!r}")
        self.parameters = {name: _domain(name, values) for name, values in parameters.items()}
        if callable(constraints) or isinstance(constraints, str):
            constraints = [constraints]  # type: ignore[list-item]
        names = list(self.parameters)
        checked = [Constraint.of(constraint, names) for constraint in constraints or ()]
        self._lattice = Lattice(self.parameters, solve(list(self.parameters.values()), checked))
        self.size = self._lattice.size

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self._lattice.config, self._lattice.in_order())

    def __contains__(self, config: object) -> bool:
        return isinstance(config, Mapping) and self._lattice.point(config) is not None

    def __repr__(self) -> str:
        return f"<Space of {self.size:,} configurations of {', '.join(self.parameters)}>"


def _domain(name: Any, values: Any) -> tuple[Any, ...]:
    """The values, each once."""
    if not isinstance(name, str):
        raise TypeError(f"a parameter's name must be a string, not {name!r}")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"the values of {name!r} must be a list, such as [{values!r}]")
    if isinstance(values, set | frozenset):  # Their order would change with the hash seed.
        values = sorted(values, key=lambda v: (0, v) if isinstance(v, int | float) else (1, str(v)))
    distinct: dict[Any, Any] = {}
    for value in values.tolist() if isinstance(values, np.ndarray) else values:
        try:
            distinct.setdefault((type(value), value), value)
        except TypeError:
            distinct.setdefault(repr(value), value)
    if not distinct:
        raise ValueError(f"the parameter {name!r} has no values")
    return tuple(distinct.values())


class Lattice:
    """A space as strategies see it: points, and arrays with a point in each row."""

    def __init__(self, parameters: dict[str, tuple[Any, ...]], tables: list[Table]) -> None:
        self.names, self.domains = tuple(parameters), tuple(parameters.values())
        self.size = math.prod(len(table.rows) for table in tables)
        self._tables = tables

    def config(self, point: Point) -> dict[str, Any]:
        return {name: d[i] for name, d, i in zip(self.names, self.domains, point, strict=True)}

    def point(self, config: Mapping[str, Any]) -> Point | None:
        """Where a configuration lies, if in the space. It may be as the store gives it back."""
        found = self.place(config)
        return found if found is not None and self.contains(np.array([found], int))[0] else None

    def place(self, config: Mapping[str, Any]) -> Point | None:
        """Like `point`, but the configuration need not meet the constraints."""
        if config.keys() != set(self.names):
            return None
        found = tuple(self._position(axis, config[name]) for axis, name in enumerate(self.names))
        return None if -1 in found else found

    def contains(self, points: np.ndarray) -> np.ndarray:
        inside = np.full(len(points), self.size > 0)
        for axes, keys in self._sorted_keys if self.size else ():
            wanted = row_keys(points[:, axes])
            inside &= keys[np.searchsorted(keys, wanted) % len(keys)] == wanted
        return inside

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Uniformly, with replacement."""
        return self._joined([rng.integers(len(t.rows), size=count) for t in self._tables], count)

    def everything(self) -> np.ndarray:
        counts = [len(table.rows) for table in self._tables]
        return self._joined(np.indices(counts).reshape(len(counts), self.size), self.size)

    def in_order(self) -> Iterator[Point]:
        """Lazily, with the last parameter changing fastest."""
        columns = {
            axis: (number, table.rows[:, column].tolist())
            for number, table in enumerate(self._tables)
            for column, axis in enumerate(table.axes)
        }

        def completions(start: Point, spans: list[range]) -> Iterator[Point]:
            # `spans` are the rows of each table that agree with `start`; tables are sorted.
            if len(start) == len(self.names):
                yield start
                return
            number, column = columns[len(start)]
            span = spans[number]
            low = span.start
            while low < span.stop:
                high = bisect.bisect_right(column, column[low], low, span.stop)
                narrowed = [*spans[:number], range(low, high), *spans[number + 1 :]]
                yield from completions((*start, column[low]), narrowed)
                low = high

        return (
            completions((), [range(len(t.rows)) for t in self._tables]) if self.size else iter(())
        )

    def _joined(self, rows: Iterable[np.ndarray], count: int) -> np.ndarray:
        points = np.empty((count, len(self.names)), np.int32)
        for table, chosen in zip(self._tables, rows, strict=True):
            points[:, list(table.axes)] = table.rows[chosen]
        return points

    def _position(self, axis: int, value: Any) -> int:
        domain = self.domains[axis]
        position = self._positions[axis].get(spell(jsonable(value)))
        if position is not None and not self._ambiguous[axis]:
            return position
        return domain.index(value) if value in domain else -1

    @functools.cached_property
    def _positions(self) -> list[dict[str, int]]:
        return [{spell(jsonable(v)): i for i, v in enumerate(domain)} for domain in self.domains]

    @functools.cached_property
    def _ambiguous(self) -> list[bool]:
        return [len(p) < len(d) for p, d in zip(self._positions, self.domains, strict=True)]

    @property
    def unstorable(self) -> list[str]:
        """The parameters whose values the store could not tell apart, such as several lambdas."""
        return [name for name, alike in zip(self.names, self._ambiguous, strict=True) if alike]

    @functools.cached_property
    def _sorted_keys(self) -> list[tuple[list[int], np.ndarray]]:
        return [
            (list(table.axes), row_keys(table.rows))
            for table in self._tables
            if len(table.rows) < math.prod(len(self.domains[axis]) for axis in table.axes)
        ]
