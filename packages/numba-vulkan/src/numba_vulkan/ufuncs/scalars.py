"""What a kernel calls to apply one of NumPy's ufuncs to single elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.extending import register_jitable
from numba.core.typing import Signature
from numba.np.ufunc_db import get_ufuncs

from numba_vulkan.frontend.intrinsics.declaring import intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


@register_jitable(target="vulkan")
def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else x if x != x else type(x)(x > 0)


@register_jitable(target="vulkan")
def fmod(x: Any, y: Any) -> Any:
    remainder = np.remainder(x, y)
    return type(x)(remainder - y if remainder != 0 and (x < 0) != (y < 0) else remainder)


@register_jitable(target="vulkan")
def sign(x: Any) -> Any:
    return type(x)(x != 0)


@register_jitable(target="vulkan")
def power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    result = one = type(base)(1)
    while exponent:
        if exponent & one:
            result = np.multiply(result, base)
        base, exponent = np.multiply(base, base), np.right_shift(exponent, one)
    return result


@register_jitable(target="vulkan")
def floor_divide(x: Any, y: Any) -> Any:
    if y == 0:
        return x / y
    remainder = np.fmod(x, y)
    quotient = np.rint((x - remainder) / y)
    if remainder != 0 and (remainder < 0) != (y < 0):
        quotient -= type(x)(1)
    return quotient if quotient != 0 else np.copysign(quotient, x / y)


@intrinsic
def bitwise_count(typing_context: TypingContext, x: Any) -> Any:
    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> Any:
        (bits,) = args
        if x.signed:
            negative = builder.icmp_signed("<", bits, bits.type(0))
            bits = builder.select(negative, builder.neg(bits), bits)
        return context.cast(builder, builder.ctpop(bits), x, types.uint8)

    return types.uint8(x), lower


#: Where Numba's loop for a kind of dtype needs the host, or gives other values than NumPy's.
_CORRECTIONS = {
    (np.float_power, "c"): operator.pow,
    (np.floor_divide, "f"): floor_divide,
    (np.fmod, "i"): fmod,
    (np.power, "c"): operator.pow,
    (np.power, "i"): power,
    (np.power, "u"): power,
    (np.sign, "u"): sign,
}
#: Where Numba has no loop. They go by name, since older versions of NumPy lack some.
_SUBSTITUTES = {
    "bitwise_count": bitwise_count,
    "divmod": divmod,
    "frexp": math.frexp,
    "heaviside": heaviside,
    "modf": math.modf,
}


def absent(name: str) -> TypeError:
    return TypeError(f"{name} does not run on the device. Apply it to copy_to_host() instead.")


def scalar_function(ufunc: np.ufunc, dtype: np.dtype) -> Any:
    """The function that does the work of `ufunc` on a first operand of `dtype`."""
    name = ufunc.__name__
    if ufunc in (np.nextafter, np.spacing) and dtype == np.float16:  # It is widened to float32.
        raise absent(f"{name} of float16")
    if name in _SUBSTITUTES and ufunc is getattr(np, name, None):
        return _SUBSTITUTES[name]
    if ufunc not in get_ufuncs():
        raise absent(name)
    return _CORRECTIONS.get((ufunc, dtype.kind), ufunc)
