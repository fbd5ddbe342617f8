"""float16. Numba alone would compute in float32 and keep the result so; here each step rounds."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate
from numba.np import ufunc_db

from numba_vulkan.frontend.target.descriptor import (
    lowering_registry,
    typing_registry,
    vulkan_target,
)

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


_HALF, _SINGLE = types.float16, types.float32
#: What NumPy combines with a float16 to give a float16.
_ABSORBED = {_HALF, types.int8, types.uint8, types.boolean}

_UNARY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 log10"
_UNARY += " log1p sqrt fabs erf erfc gamma lgamma cbrt degrees radians"
_ARITHMETIC = "add sub mul truediv floordiv mod pow"

_FUNCTIONS: dict[Any, int] = {
    **{getattr(math, name): 1 for name in _UNARY.split()},
    **dict.fromkeys((abs, operator.neg, operator.pos), 1),
    **{getattr(operator, i + name): 2 for name in _ARITHMETIC.split() for i in ("", "i")},
    **dict.fromkeys((math.atan2, math.hypot, math.copysign, math.pow, math.fmod), 2),
    **{f: f.nin for f in ufunc_db.get_ufuncs() if "e" * f.nin + "->e" in f.types},
}
_PREDICATES = {f: f.nin for f in ufunc_db.get_ufuncs() if "e" * f.nin + "->?" in f.types}


def _declare(function: Any, arity: int) -> None:
    class Template(AbstractTemplate):
        key = function
        metadata = {"target": vulkan_target.name}  # noqa: RUF012

        def generic(self, args: Any, kws: Any) -> Any:
            if len(args) != arity or kws or _HALF not in args:
                return None
            if function not in _PREDICATES and _ABSORBED.issuperset(args):
                return _HALF(*[_HALF] * arity)
            if not isinstance(function, np.ufunc) or any(isinstance(a, types.Array) for a in args):
                return None
            # Numba would type this for float16, and then not lower it.
            widened = tuple(_SINGLE if arg == _HALF else arg for arg in args)
            return self.context.resolve_function_type(function, widened, {})

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        # float32 has over twice the digits, so rounding twice gives the same as rounding once.
        single = context.get_function(function, _SINGLE(*[_SINGLE] * arity))
        result = single(builder, [builder.fpext(x, ir.FloatType()) for x in args])
        return builder.fptrunc(result, ir.HalfType())

    typing_registry.register_global(function, types.Function(Template))
    lowering_registry.lower(function, *[_HALF] * arity)(lower)


for _function, _arity in (_FUNCTIONS | _PREDICATES).items():
    _declare(_function, _arity)


@lowering_registry.lower_constant(_HALF)
def _constant(context: TargetContext, builder: KernelBuilder, ty: Any, value: Any) -> ir.Value:
    return ir.HalfType()(float(value))
