"""Real and complex functions that Numba takes from C helpers or compiles from Python each time."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature
from numba.cpython import numbers

from numba_vulkan.frontend.target.builder import call
from numba_vulkan.frontend.target.descriptor import lowering_registry as registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


I32 = ir.IntType(32)


@registry.lower(math.hypot, types.Float, types.Float)
def _hypot(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.math("hypot", *args)


@registry.lower(math.isfinite, types.Float)
def _isfinite(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    # Numba tests x - x, which fastmath would fold to 0.
    return builder.fcmp_ordered("<", builder.math("fabs", args[0]), args[0].type(math.inf))


@registry.lower(math.frexp, types.Float)
def _frexp(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    real = args[0].type
    mantissa = call(builder, f"nv.math.frexp_mantissa.{real.intrinsic_name}", real, args)
    exponent = call(builder, f"nv.math.frexp_exponent.{real.intrinsic_name}", I32, args)
    return cgutils.make_anonymous_struct(builder, [mantissa, exponent])


@registry.lower(operator.mul, types.Complex, types.Complex)
@registry.lower(operator.imul, types.Complex, types.Complex)
def _multiply(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    (a, b), (c, d) = (cgutils.unpack_tuple(builder, z, 2) for z in args)
    real = builder.fsub(builder.fmul(a, c), builder.fmul(b, d))
    imag = builder.fadd(builder.fmul(a, d), builder.fmul(b, c))
    return cgutils.make_anonymous_struct(builder, [real, imag])


@registry.lower(abs, types.Complex)
def _magnitude(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return builder.math("hypot", *cgutils.unpack_tuple(builder, args[0], 2))


def _numpy_quotient(z: complex, w: complex) -> complex:
    if w == 0:
        return complex(z.real / abs(w.real), z.imag / abs(w.real))
    # Dividing through by the larger part keeps the squares from overflowing.
    if abs(w.real) >= abs(w.imag):
        slope = w.imag / w.real
        scale = w.real + w.imag * slope
        return complex((z.real + z.imag * slope) / scale, (z.imag - z.real * slope) / scale)
    slope = w.real / w.imag
    scale = w.real * slope + w.imag
    return complex((z.real * slope + z.imag) / scale, (z.imag * slope - z.real) / scale)


@registry.lower(operator.truediv, types.Complex, types.Complex)
@registry.lower(operator.itruediv, types.Complex, types.Complex)
def _divide(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    if context.error_model.raise_on_fp_zero_division:
        return numbers.complex_div_impl(context, builder, signature, args)
    return context.compile_internal(builder, _numpy_quotient, signature, args)


def _power(z: complex, w: complex) -> complex:
    one = type(z)(1)
    if w.imag == 0 and abs(w.real) <= 100 and w.real == int(w.real):
        result, count = one, abs(int(w.real))
        while count:
            if count & 1:
                result *= z
            z *= z
            count >>= 1
        return one / result if w.real < 0 else result
    if z == 0:
        return z if w.imag == 0 and w.real > 0 else one / z
    radius, angle = abs(z), cmath.phase(z)
    length = radius**w.real
    turn = angle * w.real
    if w.imag != 0:
        length /= math.exp(angle * w.imag)
        turn += w.imag * math.log(radius)
    return complex(length * math.cos(turn), length * math.sin(turn))


@registry.lower(operator.pow, types.Complex, types.Complex)
@registry.lower(operator.ipow, types.Complex, types.Complex)
@registry.lower(pow, types.Complex, types.Complex)
def _complex_power(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    return context.compile_internal(builder, _power, signature, args)
