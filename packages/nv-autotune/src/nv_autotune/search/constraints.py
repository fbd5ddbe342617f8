"""Enumerates the combinations that satisfy constraints, pruning as parameters are added."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nv_autotune.search.arithmetic import answers, is_integer_logic

Domains = Sequence[Sequence[Any]]
#: Below this many new combinations for each known one, setting up a product costs too much.
_WORTH_A_PRODUCT = 24


@dataclass(frozen=True)
class Constraint:
    #: Takes the values of the parameters at `axes`, by position.
    holds: Callable[..., Any]
    axes: tuple[int, ...]

    @classmethod
    def of(cls, function: Callable[..., Any], names: Sequence[str]) -> Constraint:
        if not callable(function):
            raise TypeError(
                "a constraint is a function of the parameters that it names, such as "
                f"lambda x, y: x * y <= 1024, not {function!r}"
            )
        asked = list(inspect.signature(function).parameters.values())
        for p in asked:
            if p.name not in names and p.default is p.empty and p.kind is not p.VAR_KEYWORD:
                raise ValueError(
                    f"a constraint takes {p.name!r}, but the parameters are {', '.join(names)}"
                )
        used = [p.name for p in asked if p.name in names]
        if any(p.kind is p.VAR_KEYWORD for p in asked):
            used = list(names)
        axes = tuple(map(names.index, used))
        if [p.name for p in asked if p.kind <= p.POSITIONAL_OR_KEYWORD][: len(used)] == used:
            return cls(function, axes)
        return cls(lambda *values: function(**dict(zip(used, values, strict=True))), axes)


@dataclass(frozen=True)
class Table:
    """The valid combinations of some parameters: one row each, of positions in their domains."""

    axes: tuple[int, ...]
    rows: np.ndarray


def solve(domains: Domains, constraints: Sequence[Constraint]) -> list[Table]:
    """Tables for groups of parameters that no constraint links. The space is their product."""
    groups: list[tuple[set[int], list[int]]] = [({axis}, []) for axis in range(len(domains))]
    for number, constraint in enumerate(constraints):
        linked = [group for group in groups if group[0].intersection(constraint.axes)]
        axes = set().union(*(group[0] for group in linked))
        members = sorted([number, *(member for group in linked for member in group[1])])
        groups = [group for group in groups if group not in linked] + [(axes, members)]
    try:
        return [_table(domains, axes, [constraints[i] for i in m], True) for axes, m in groups]
    except Exception:
        # One constraint may guard another, as `b > 0` does `a % b == 0`: keep their order.
        everything = set(range(len(domains)))
        return [_table(domains, everything, list(constraints), False)]


def row_keys(rows: np.ndarray) -> np.ndarray:
    """One value for each row, which sorts as the rows do."""
    packed = np.ascontiguousarray(np.c_[rows, np.zeros(len(rows), rows.dtype)], ">u4")
    return packed.view(f"V{packed.shape[1] * 4}").ravel()


def _table(domains: Domains, axes: set[int], waiting: list[Constraint], reorder: bool) -> Table:
    table = Table((), np.zeros((1, 0), np.int32))

    def growth(constraint: Constraint) -> int:
        return math.prod(len(domains[a]) for a in constraint.axes if a not in table.axes)

    while waiting:
        constraint = min(waiting, key=growth) if reorder else waiting[0]
        waiting.remove(constraint)
        table = _extended(table, constraint, domains)
    for axis in sorted(axes.difference(table.axes)):
        table = _extended(table, Constraint(lambda value: True, (axis,)), domains)
    rows = table.rows[:, np.argsort(table.axes).astype(int)]
    return Table(tuple(sorted(table.axes)), rows[np.lexsort(rows.T[::-1])] if axes else rows)


def _extended(table: Table, constraint: Constraint, domains: Domains) -> Table:
    """Joins a constraint's new parameters to the table, calling it once for each distinct case."""
    old = [axis for axis in constraint.axes if axis in table.axes]
    new = [axis for axis in constraint.axes if axis not in table.axes]
    shape = [len(domains[axis]) for axis in new]
    named = table.rows[:, [table.axes.index(axis) for axis in old]]
    first, case_of_row = _distinct(named)
    known = dict(zip(old, named[first].T, strict=True))
    size = math.prod(shape)
    holds = _at_once(constraint, domains, known, len(first), shape)
    if holds is None:
        verdicts = _one_by_one(constraint, domains, known, len(first), shape)
        holds = np.fromiter(verdicts, bool, len(first) * size)
    holds = holds.reshape(len(first), size)

    _, allowed = np.nonzero(holds)
    per_case = holds.sum(axis=1)
    per_row = per_case[case_of_row]
    shift = (np.cumsum(per_case) - per_case)[case_of_row] - (np.cumsum(per_row) - per_row)
    chosen = allowed[np.repeat(shift, per_row) + np.arange(per_row.sum())]
    columns = np.unravel_index(chosen, shape) if new else ()
    rows = np.column_stack([np.repeat(table.rows, per_row, axis=0), *columns])
    return Table((*table.axes, *new), rows.astype(np.int32))


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first stands, and which of them each row is."""
    codes = np.zeros(len(rows), np.int64)
    for column in rows.T:
        if codes.max(initial=0) >> 31:
            codes = np.unique(codes, return_inverse=True)[1]
        codes = codes * (int(column.max(initial=0)) + 1) + column
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first, inverse


def _at_once(
    constraint: Constraint,
    domains: Domains,
    known: dict[int, np.ndarray],
    cases: int,
    shape: list[int],
) -> np.ndarray | None:
    """The constraint's answers for each known case with each new combination, if NumPy can."""
    if not is_integer_logic(constraint.holds, [domains[axis] for axis in constraint.axes]):
        return None
    case, *new = np.indices([cases, *shape], sparse=True)
    positions = [known[axis][case] if axis in known else new.pop(0) for axis in constraint.axes]
    columns = [
        np.array(domains[a], np.int64)[at] for a, at in zip(constraint.axes, positions, strict=True)
    ]
    holds = answers(constraint.holds, columns)
    return None if holds is None else np.broadcast_to(holds, [cases, *shape])


def _one_by_one(
    constraint: Constraint,
    domains: Domains,
    known: dict[int, np.ndarray],
    cases: int,
    shape: list[int],
) -> Iterator[Any]:
    """The same answers, from calls with the user's own values."""

    def values(axis: int, positions: np.ndarray) -> list[Any]:
        return np.fromiter(domains[axis], object, len(domains[axis]))[positions].tolist()

    size = math.prod(shape)
    if size >= _WORTH_A_PRODUCT or not known:
        choices = [
            zip(values(axis, known[axis])) if axis in known else [domains[axis]] * cases
            for axis in constraint.axes
        ]
        products = itertools.starmap(itertools.product, zip(*choices, strict=True))
        calls = itertools.chain.from_iterable(products) if choices else [()] * cases
        return itertools.starmap(constraint.holds, calls)
    grid = iter(np.indices(shape).reshape(len(shape), size))
    columns = [
        values(axis, np.repeat(known[axis], size))
        if axis in known
        else itertools.cycle(values(axis, next(grid)))
        for axis in constraint.axes
    ]
    return map(constraint.holds, *columns)
