"""Answers a constraint of plain integer arithmetic for all combinations at once, and exactly."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nv_autotune import forks

_OPERATORS = ("+", "-", "*", "//", "%")
#: Instructions that make no number larger than those that they are given.
_HARMLESS = (
    "RESUME",
    "COPY_FREE_VARS",
    "COPY",
    "SWAP",
    "POP_TOP",
    "TO_BOOL",
    "NOT_TAKEN",
    "JUMP_FORWARD",
    "RETURN_VALUE",
)
#: Each branch may double the number of passes over the combinations.
_MOST_BRANCHES = 4


def is_integer_logic(function: Callable[..., Any], domains: Sequence[Sequence[Any]]) -> bool:
    """Whether `function` only compares and combines integers that cannot overflow 64 bits.

    `domains` are the values of its positional parameters.
    """
    if not inspect.isfunction(function) or not all(map(_fit, domains)):
        return False
    outer = inspect.getclosurevars(function)
    names = {name: [value] for name, value in {**outer.globals, **outer.nonlocals}.items()}
    values = names | dict(zip(function.__code__.co_varnames, domains, strict=False))
    # No sum, product or quotient of x and y is larger than (|x| + 1) * (|y| + 1).
    bound, branches = 1, 0
    for step in dis.get_instructions(function):
        name = step.opname
        loaded: list[list[Any]] = []
        if name in ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"):
            loaded = [[step.argval]]
        elif name.startswith(("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")):
            read = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            loaded = [list(values.get(variable, [None])) for variable in read]
        elif name in ("COMPARE_OP", "UNARY_NOT"):
            loaded, branches = [[1]], branches + (name == "UNARY_NOT")
        elif "_IF_TRUE" in name or "_IF_FALSE" in name:
            branches += 1 if step.argval > step.offset else _MOST_BRANCHES + 1
        elif name not in _HARMLESS and (name != "BINARY_OP" or step.argrepr not in _OPERATORS):
            return False
        for possible in loaded:
            if not _fit(possible):
                return False
            bound *= max(map(abs, possible)) + 1
    return bound < 2**63 and branches <= _MOST_BRANCHES


def _fit(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, bool) and abs(value) < 2**63 for value in values)


def answers(function: Callable[..., Any], columns: Sequence[np.ndarray]) -> np.ndarray | None:
    """Whether `function` holds for each combination of `columns`, which broadcast together.

    None if some combination divides by zero: Python must say whether that one gets so far.
    """

    def one_way() -> np.ndarray:
        taking = [np.array(True)]
        result = function(*(_Column(column, taking) for column in columns))
        return taking[0] & np.asarray(getattr(result, "values", result), bool)

    try:
        with np.errstate(all="raise"):
            return functools.reduce(np.logical_or, forks.elaborate(one_way))
    except (FloatingPointError, ZeroDivisionError):
        return None


class _Column(NDArrayOperatorsMixin):
    """An integer's value in every combination. A branch on it forks, and goes both ways.

    `taking` holds the mask of the combinations that really go the way being followed.
    """

    def __init__(self, values: np.ndarray, taking: list[np.ndarray]) -> None:
        self.values, self._taking = values, taking

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # As integers, since NumPy adds truth values by `or`.
        operands = (np.asarray(getattr(x, "values", x), np.int64) for x in inputs)
        return _Column(ufunc(*operands), self._taking)

    def __bool__(self) -> bool:
        way = forks.autotune(True, False)
        self._taking[0] = self._taking[0] & (np.asarray(self.values, bool) == way)
        return way
