"""Recognises constraints that NumPy can answer for all combinations at once, and exactly."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Sequence
from typing import Any

_OPERATORS = ("+", "-", "*", "//", "%")
_BOOKKEEPING = ("RESUME", "COPY_FREE_VARS")


def is_integer_comparison(function: Callable[..., Any], domains: Sequence[Sequence[Any]]) -> bool:
    """Whether `function` is one comparison of integer arithmetic that cannot overflow 64 bits.

    `domains` are the values of its positional parameters.
    """
    if not inspect.isfunction(function):
        return False
    steps = [step for step in dis.get_instructions(function) if step.opname not in _BOOKKEEPING]
    if [step.opname for step in steps[-2:]] != ["COMPARE_OP", "RETURN_VALUE"]:
        return False
    outer = inspect.getclosurevars(function)
    names = {name: [value] for name, value in {**outer.globals, **outer.nonlocals}.items()}
    values = names | dict(zip(function.__code__.co_varnames, domains, strict=False))
    # No sum, product or quotient of x and y is larger than (|x| + 1) * (|y| + 1).
    bound = 1
    for step in steps[:-2]:
        if step.opname == "BINARY_OP" and step.argrepr in _OPERATORS:
            continue
        if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            loaded = [[step.argval]]
        elif step.opname.startswith(("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF")):
            read = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            loaded = [list(values.get(name, [None])) for name in read]
        else:
            return False
        for possible in loaded:
            if any(type(value) is not int for value in possible):
                return False
            bound *= max(map(abs, possible)) + 1
    return bound < 2**63
