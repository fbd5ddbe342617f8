"""How each of NumPy's operations is computed, by the kind of its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from numba_vulkan.algorithms.elementwise.rules import common, complexes, floats, integers, times
from numba_vulkan.algorithms.elementwise.rules.casts import cast
from numba_vulkan.algorithms.elementwise.rules.common import COMPARISONS
from numba_vulkan.algorithms.elementwise.terms import F32, Term, Value, is_short_float, parts, where
from numba_vulkan.base.bfloat import is_bfloat16

__all__ = ["COMPARISONS", "cast", "compute", "find"]

_BY_KIND = {
    "b": integers.RULES | integers.BOOLEAN,
    "i": integers.RULES,
    "u": integers.RULES,
    "f": floats.RULES,
    "c": complexes.RULES,
}
#: As in NumPy, float16 is computed in float32 and rounded. These work on its own bits instead.
_OF_HALVES = ("where", "nextafter", "spacing")


def find(name: str, dtypes: Sequence[np.dtype]) -> Callable[..., Value] | None:
    if is_bfloat16(dtypes[0]):
        return None if name in _OF_HALVES else find(name, [F32])
    timed = any(dtype.kind in "mM" for dtype in dtypes)
    return common.RULES.get(name) or (times.RULES if timed else _BY_KIND[dtypes[0].kind]).get(name)


def compute(name: str, operands: Sequence[Value], dtype: np.dtype) -> Value:
    if name == "cast":
        return cast(operands[0], dtype)
    if name not in _OF_HALVES:
        operands = [
            x.to(F32) if isinstance(x, Term) and is_short_float(x.dtype) else x for x in operands
        ]
    kinds = [x.dtype if isinstance(x, Term) else np.dtype(complex) for x in operands]
    rule = find(name, kinds)
    assert rule is not None, "promotion lets only known operations through"
    result = rule(*operands)
    if name == "sign" and kinds[0].kind == "m" and dtype.kind == "f":  # Since NumPy 2.5.
        return where(times.isnat(*parts(operands[0])), math.nan, parts(result)[0].to(dtype))
    return parts(result)[0].to(dtype) if dtype.kind != "c" else result
