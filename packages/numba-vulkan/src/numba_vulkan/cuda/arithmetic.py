"""The integer and floating-point intrinsics at the top of numba.cuda."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import Signature

from numba_vulkan.cuda.declaring import accepting
from numba_vulkan.frontend.intrinsics.declaring import call, intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


INTEGERS = sorted(types.integer_domain, key=str)
FLOATS = (types.float32, types.float64)

on_bits = accepting(*(integer(integer) for integer in INTEGERS))


def call_math(builder: KernelBuilder, name: str, *args: Any) -> Any:
    """Call the math library's function `name` in the width of the first argument."""
    return call(builder, f"nv.math.{name}.{args[0].type.intrinsic_name}", args[0].type, args)


def call_llvm(builder: KernelBuilder, name: str, *args: Any) -> Any:
    """Call LLVM's intrinsic `name` in the type of the first argument."""
    return call(builder, f"llvm.{name}.{args[0].type.intrinsic_name}", args[0].type, args)


def resize(builder: KernelBuilder, value: Any, width: int) -> Any:
    """An unsigned `value` in `width` bits."""
    convert = builder.zext if value.type.width < width else builder.trunc
    return convert(value, ir.IntType(width))


def first_set(builder: KernelBuilder, x: Any) -> Any:
    position = builder.add(builder.cttz(x, cgutils.false_bit), x.type(1))
    return resize(builder, builder.select(cgutils.is_null(builder, x), x, position), 32)


@on_bits
def popc(builder: KernelBuilder, x: Any) -> Any:
    """The number of bits that are set."""
    return builder.ctpop(x)


@on_bits
def clz(builder: KernelBuilder, x: Any) -> Any:
    """The number of zeros above the highest bit that is set."""
    return builder.ctlz(x, cgutils.false_bit)


@on_bits
def brev(builder: KernelBuilder, x: Any) -> Any:
    """`x` with its bits in reverse order."""
    return builder.bitreverse(x)


@accepting(*(types.uint32(integer) for integer in INTEGERS))
def ffs(builder: KernelBuilder, x: Any) -> Any:
    """The position of the lowest bit that is set, counted from 1, or 0 if there is none."""
    return first_set(builder, x)


@accepting(*(real(real, real, real) for real in FLOATS))
def fma(builder: KernelBuilder, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    return call_llvm(builder, "fma", a, b, c)


@accepting(*(real(real) for real in FLOATS))
def cbrt(builder: KernelBuilder, a: Any) -> Any:
    """The cube root."""
    return call_math(builder, "cbrt", a)


@intrinsic
def selp(typing_context: TypingContext, test: Any, a: Any, b: Any) -> Any:
    """`a` if `test` is true, or else `b`, with no branch."""
    common = typing_context.unify_pairs(types.unliteral(a), types.unliteral(b))
    if not isinstance(common, types.Number | types.Boolean):
        return None

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> Any:
        return builder.select(*args)

    return common(types.boolean, common, common), lower
