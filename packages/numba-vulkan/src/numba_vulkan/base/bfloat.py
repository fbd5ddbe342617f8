"""Numba's type for the bfloat16 of ml_dtypes, which is never imported here."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.core import types
from numba.core.typeconv import Conversion

#: What NumPy combines with a float of 16 bits to give the same type.
ABSORBED = (types.boolean, types.int8, types.uint8)


class BFloat16(types.Number):
    """It is no `types.Float`, or Numba would compute with its bits as with a float16's."""

    bitwidth = 16

    def can_convert_to(self, typingctx: Any, other: types.Type) -> Conversion | None:
        if other == types.float16:
            return Conversion.unsafe
        if other == types.float32:
            return Conversion.promote
        return typingctx.can_convert(types.float32, other)

    def can_convert_from(self, typingctx: Any, other: types.Type) -> Conversion | None:
        is_real = isinstance(other, types.Boolean | types.Integer | types.Float)
        return Conversion.unsafe if is_real else None

    def unify(self, typingctx: Any, other: types.Type) -> types.Type | None:
        return self if other in ABSORBED else typingctx.unify_pairs(types.float32, other)

    def cast_python_value(self, value: Any) -> Any:
        return np.dtype("bfloat16").type(value)


bfloat16 = BFloat16("bfloat16")


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16"
