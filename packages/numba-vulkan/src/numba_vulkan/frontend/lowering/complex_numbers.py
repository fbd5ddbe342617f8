"""Complex operators, `cmath` and NumPy's complex loops, all from the compiler's math library.

Numba's own overflow, or lose a small part, long before the result would.
"""

from __future__ import annotations

import cmath
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature

from numba_vulkan.frontend.lowering.more_math import declare_cases
from numba_vulkan.frontend.target.builder import F32, F64, call
from numba_vulkan.frontend.target.descriptor import lowering_registry as registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext

_IN_CMATH = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_ONLY_IN_NUMPY = "exp2 expm1 log2 log1p reciprocal sign"
#: `narrow_math` leaves these alone, as it does their real counterparts.
_ALGEBRAIC = ("div", "reciprocal", "sign", "sqrt")


def _parts(builder: KernelBuilder, numbers: Sequence[ir.Value]) -> list[ir.Value]:
    return [part for z in numbers for part in cgutils.unpack_tuple(builder, z, 2)]


def _routine(
    name: str,
    context: TargetContext,
    builder: KernelBuilder,
    signature: Signature,
    args: Sequence[ir.Value],
) -> ir.Value:
    given = zip(args, signature.args, strict=True)
    parts = _parts(builder, [context.cast(builder, *z, signature.return_type) for z in given])
    wanted = real = parts[0].type
    if real == F64 and builder.options.narrow_math and name not in _ALGEBRAIC:
        real, parts = F32, [builder.fptrunc(part, F32) for part in parts]
    symbols = (f"nv.math.complex_{name}_{part}.{real.intrinsic_name}" for part in ("real", "imag"))
    results = [builder.fpext(call(builder, symbol, real, parts), wanted) for symbol in symbols]
    return cgutils.make_anonymous_struct(builder, results)


def _is_nonzero(builder: KernelBuilder, *parts: ir.Value) -> ir.Value:
    return builder.or_(*(builder.fcmp_unordered("!=", part, part.type(0)) for part in parts))


@registry.lower(operator.mul, types.Complex, types.Complex)
@registry.lower(operator.imul, types.Complex, types.Complex)
def _multiply(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    a, b, c, d = _parts(builder, args)
    real = builder.fsub(builder.fmul(a, c), builder.fmul(b, d))
    imag = builder.fadd(builder.fmul(a, d), builder.fmul(b, c))
    return cgutils.make_anonymous_struct(builder, [real, imag])


@registry.lower(abs, types.Complex)
def _magnitude(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.math("hypot", *_parts(builder, args))


@registry.lower(operator.truediv, types.Complex, types.Complex)
@registry.lower(operator.itruediv, types.Complex, types.Complex)
def _divide(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    if context.error_model.raise_on_fp_zero_division:
        defined = _is_nonzero(builder, *_parts(builder, args[1:]))
        context.call_conv.require(builder, defined, ZeroDivisionError, "complex division by zero")
    return _routine("div", context, builder, signature, args)


@registry.lower(operator.pow, types.Complex, types.Complex)
@registry.lower(operator.ipow, types.Complex, types.Complex)
@registry.lower(pow, types.Complex, types.Complex)
def _power(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    if context.error_model.raise_on_fp_zero_division:
        x, y, u, v = _parts(builder, args)
        plain = builder.and_(
            builder.fcmp_unordered(">=", u, u.type(0)), builder.fcmp_ordered("==", v, v.type(0))
        )
        defined = builder.or_(plain, _is_nonzero(builder, x, y))
        message = "zero to a negative or complex power"
        context.call_conv.require(builder, defined, ZeroDivisionError, message)
    return _routine("pow", context, builder, signature, args)


def _loops(pattern: str, lower: Callable[..., ir.Value]) -> dict[str, Callable[..., ir.Value]]:
    return {pattern: lower, pattern.replace("F", "D").replace("f", "d"): lower}


#: What replaces entries of Numba's table of ufuncs.
UFUNC_LOOPS = {
    np.absolute: _loops("F->f", _magnitude),
    np.true_divide: _loops("FF->F", partial(_routine, "div")),
    np.power: _loops("FF->F", partial(_routine, "pow")),
    np.float_power: _loops("FF->F", partial(_routine, "pow")),
    **{
        getattr(np, f"arc{name[1:]}" if name[0] == "a" else name): _loops(
            "F->F", partial(_routine, name)
        )
        for name in f"{_IN_CMATH} {_ONLY_IN_NUMPY}".split()
    },
}

for _name in _IN_CMATH.split():
    registry.lower(getattr(cmath, _name), types.Complex)(partial(_routine, _name))
# Numba has these as overloads, which no lowering replaces.
for _function in (cmath.acosh, cmath.cosh, cmath.log10, cmath.sinh, cmath.tanh):
    declare_cases(_function, types.complex128(types.complex128), types.complex64(types.complex64))
