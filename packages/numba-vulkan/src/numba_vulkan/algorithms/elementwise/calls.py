"""A call of one of NumPy's ufuncs, where what is computed depends on a number's value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numba_vulkan.algorithms.elementwise.expressions import E, Expression, Number, applied
from numba_vulkan.algorithms.elementwise.promotion import USUAL, Elementwise, Rules
from numba_vulkan.algorithms.elementwise.rules import COMPARISONS
from numba_vulkan.algorithms.elementwise.rules.integers import NEGATIVE_POWER

#: As in NumPy, these powers are computed by a quicker and more accurate function.
_POWERS: dict[object, np.ufunc] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal, 1: np.positive}


def called(
    operation: Elementwise,
    operands: Sequence[Expression | Number],
    kind: type[E],
    rules: Rules = USUAL,
) -> E:
    try:
        result = applied(operation, operands, kind, rules)
    except OverflowError:
        if not (isinstance(operation, np.ufunc) and operation.__name__ in COMPARISONS):
            raise
        return _beyond_range(operation, operands, kind)
    if operation is not np.power or isinstance(exponent := operands[1], Expression):
        return result
    dtype = result._form.dtype
    if dtype.kind == "i" and exponent < 0:  # type: ignore[operator]
        raise ValueError(NEGATIVE_POWER)
    if exponent in _POWERS and (dtype.kind in "fc" or exponent == 2):
        return applied(_POWERS[exponent], operands[:1], kind, Rules((dtype, dtype), "unsafe"))
    return result


def _beyond_range(compare: np.ufunc, operands: Sequence[Expression | Number], kind: type[E]) -> E:
    """An integer that the array's dtype cannot hold is above all its elements, or below them."""
    arrays = [x for x in operands if type(x) is not int]
    exact = np.array([x if type(x) is int else 0 for x in operands], object)
    verdict = bool(compare(*exact[:, None])[0])
    if not arrays:
        return applied(np.logical_or, (verdict, False), kind)
    if (
        np.dtype(x._form.dtype if isinstance(x := arrays[0], Expression) else type(x)).kind
        not in "biu"
    ):
        raise OverflowError("int too large to convert to float")
    return applied(np.equal if verdict else np.not_equal, arrays * 2, kind)
