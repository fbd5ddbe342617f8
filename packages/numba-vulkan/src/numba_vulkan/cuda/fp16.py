"""Functions of float16 values, by CUDA's names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import types

from numba_vulkan.cuda.arithmetic import call_llvm, call_math
from numba_vulkan.cuda.declaring import accepting

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder


__all__ = [
    "habs", "hadd", "hceil", "hcos", "hdiv", "heq", "hexp", "hexp2", "hexp10", "hfloor", "hfma",
    "hge", "hgt", "hle", "hlog", "hlog2", "hlog10", "hlt", "hmax", "hmin", "hmul", "hne", "hneg",
    "hrcp", "hrint", "hrsqrt", "hsin", "hsqrt", "hsub", "htrunc",
]  # fmt: skip

_HALF = types.float16
_unary, _binary = _HALF(_HALF), _HALF(_HALF, _HALF)


def _in_single(name: str, emit: Any, operation: str, arity: int) -> Any:
    """A function that is evaluated in float32, which has more than twice the digits."""

    def rounded(builder: KernelBuilder, *args: Any) -> Any:
        singles = (builder.fpext(arg, ir.FloatType()) for arg in args)
        return builder.fptrunc(emit(builder, operation, *singles), ir.HalfType())

    if arity == 1:
        return accepting(_unary, name=name)(lambda builder, a: rounded(builder, a))
    return accepting(_binary, name=name)(lambda builder, a, b: rounded(builder, a, b))


def _instruction(builder: KernelBuilder, name: str, *args: Any) -> Any:
    return getattr(builder, name)(*args)


def _reciprocal(builder: KernelBuilder, instruction: str, a: Any) -> Any:
    return _instruction(builder, instruction, a.type(1), a)


def _comparison(name: str, predicate: str) -> Any:
    def compare(builder: KernelBuilder, a: Any, b: Any) -> Any:
        return builder.fcmp_ordered(predicate, a, b)

    return accepting(types.boolean(_HALF, _HALF), name=name)(compare)


hadd = _in_single("hadd", _instruction, "fadd", 2)
hsub = _in_single("hsub", _instruction, "fsub", 2)
hmul = _in_single("hmul", _instruction, "fmul", 2)
hdiv = _in_single("hdiv", _instruction, "fdiv", 2)
hmax = _in_single("hmax", call_llvm, "maxnum", 2)
hmin = _in_single("hmin", call_llvm, "minnum", 2)

hneg = _in_single("hneg", _instruction, "fneg", 1)
habs = _in_single("habs", call_llvm, "fabs", 1)
hceil = _in_single("hceil", call_llvm, "ceil", 1)
hfloor = _in_single("hfloor", call_llvm, "floor", 1)
htrunc = _in_single("htrunc", call_llvm, "trunc", 1)
hrint = _in_single("hrint", call_llvm, "roundeven", 1)
hsqrt = _in_single("hsqrt", call_llvm, "sqrt", 1)
hrsqrt = _in_single("hrsqrt", call_math, "rsqrt", 1)
hrcp = _in_single("hrcp", _reciprocal, "fdiv", 1)

hsin = _in_single("hsin", call_math, "sin", 1)
hcos = _in_single("hcos", call_math, "cos", 1)
hexp = _in_single("hexp", call_math, "exp", 1)
hexp2 = _in_single("hexp2", call_math, "exp2", 1)
hexp10 = _in_single("hexp10", call_math, "exp10", 1)
hlog = _in_single("hlog", call_math, "log", 1)
hlog2 = _in_single("hlog2", call_math, "log2", 1)
hlog10 = _in_single("hlog10", call_math, "log10", 1)

heq = _comparison("heq", "==")
hne = _comparison("hne", "!=")
hlt = _comparison("hlt", "<")
hle = _comparison("hle", "<=")
hgt = _comparison("hgt", ">")
hge = _comparison("hge", ">=")


@accepting(_HALF(_HALF, _HALF, _HALF))
def hfma(builder: KernelBuilder, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    return call_llvm(builder, "fma", a, b, c)
