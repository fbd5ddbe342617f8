"""The bfloat16 of ml_dtypes, which is never imported here. Kernels hold it as its bits."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typeconv import Conversion

#: What NumPy combines with a float of 16 bits to give the same type.
ABSORBED = (types.boolean, types.int8, types.uint8)
_I16, _I32 = ir.IntType(16), ir.IntType(32)
_SIGN, _QUIET_NAN = 0x8000, 0x7FC0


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


def widened(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """The float32 whose upper half these are."""
    return builder.bitcast(builder.shl(builder.zext(bits, _I32), _I32(16)), ir.FloatType())


def rounded(builder: ir.IRBuilder, single: ir.Value) -> ir.Value:
    """The bits of the bfloat16 nearest to a float32, and of the even one between two."""
    bits = builder.bitcast(single, _I32)
    upper = builder.lshr(bits, _I32(16))
    bias = builder.add(builder.and_(upper, _I32(1)), _I32(0x7FFF))
    nearest = builder.lshr(builder.add(bits, bias), _I32(16))
    nan = builder.or_(builder.and_(upper, _I32(_SIGN)), _I32(_QUIET_NAN))
    is_nan = builder.fcmp_unordered("uno", single, single)
    return builder.trunc(builder.select(is_nan, nan, nearest), _I16)
