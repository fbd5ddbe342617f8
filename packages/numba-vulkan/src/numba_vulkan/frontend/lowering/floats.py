"""Real functions that Numba takes from C helpers, or that fastmath would spoil."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature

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
