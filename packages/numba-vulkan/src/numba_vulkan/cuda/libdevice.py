"""The functions of NVIDIA's libdevice that the math library or plain instructions can give.

Absent are the Bessel functions, erfcx, the inverses of erf, erfc and normcdf, remquo, and the
directed roundings whose result is a float.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types import float32, float64, int16, int32, int64

from numba_vulkan.cuda.arithmetic import call_llvm, call_math, first_set, resize
from numba_vulkan.cuda.declaring import accepting
from numba_vulkan.frontend.intrinsics.declaring import call

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder


_I32, _I64, _F32, _F64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()
_ROUNDINGS = {"rn": "roundeven", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_UNARY = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 lgamma log
    log10 log1p log2 logb rsqrt sin sinh tan tanh tgamma"""

Emit = Callable[..., Any]
__all__: list[str] = []


def _define(name: str, signature: Any, emit: Emit, *bound: Any) -> None:
    """Define `name`, for which ``emit(builder, *bound, *arguments)`` writes the IR."""

    def function(builder: KernelBuilder, *arguments: Any) -> Any:
        return emit(builder, *bound, *arguments)

    names = ("builder", "x", "y", "z")[: 1 + len(signature.args)]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    globals()[name] = accepting(signature, name=name)(function)
    __all__.append(name)


def _instruction(builder: KernelBuilder, name: str, *arguments: Any) -> Any:
    return getattr(builder, name)(*arguments)


def _cast(builder: KernelBuilder, name: str, result: Any, x: Any) -> Any:
    return getattr(builder, name)(x, result)


def _to_integer(builder: KernelBuilder, rounding: str, conversion: str, result: Any, x: Any) -> Any:
    return _cast(builder, conversion, result, call_llvm(builder, rounding, x))


def _approximate(builder: KernelBuilder, name: str, *arguments: Any) -> Any:
    result = builder.fdiv(*arguments) if name == "fdivide" else call_math(builder, name, *arguments)
    (result.flags.append if name == "fdivide" else result.fastmath.add)("afn")
    return result


def _pair(builder: KernelBuilder, emit: Emit, first: str, second: str, x: Any) -> Any:
    return cgutils.pack_array(builder, [emit(builder, first, x), emit(builder, second, x)])


def _of_half_turns(builder: KernelBuilder, name: str, x: Any) -> Any:
    """The sine or cosine of ``pi * x``, whose argument is reduced exactly."""
    real = x.type
    # fmod by 2 is exact, and keeps the number of quarter turns small.
    x = call_math(builder, "fmod", x, real(2))
    quarters = call_llvm(builder, "roundeven", builder.fmul(x, real(2)))
    angle = builder.fmul(builder.fsub(x, builder.fmul(quarters, real(0.5))), real(math.pi))
    quadrant = builder.add(builder.fptosi(quarters, _I32), _I32(int(name == "cos")))
    odd, negative = (builder.trunc(builder.lshr(quadrant, _I32(i)), cgutils.bool_t) for i in (0, 1))
    value = builder.select(odd, call_math(builder, "cos", angle), call_math(builder, "sin", angle))
    return builder.select(negative, builder.fsub(real(0), value), value)


def _normal_distribution(builder: KernelBuilder, x: Any) -> Any:
    tail = call_math(builder, "erfc", builder.fmul(x, x.type(-math.sqrt(0.5))))
    return builder.fmul(tail, x.type(0.5))


def _binary_exponent(builder: KernelBuilder, x: Any) -> Any:
    exponent = builder.fptosi(call_math(builder, "logb", x), _I32)
    return builder.select(builder.fcmp_unordered("uno", x, x), _I32(-(2**31)), exponent)


def _split_at_point(builder: KernelBuilder, x: Any) -> Any:
    whole = call_llvm(builder, "trunc", x)
    fraction = builder.select(
        builder.fcmp_ordered("==", x, whole), x.type(0), builder.fsub(x, whole)
    )
    return cgutils.pack_array(builder, [call_llvm(builder, "copysign", fraction, x), whole])


def _split_exponent(builder: KernelBuilder, x: Any) -> Any:
    exponent = call(builder, f"nv.math.frexp_exponent.{x.type.intrinsic_name}", _I32, [x])
    return cgutils.pack_struct(builder, [call_math(builder, "frexp_mantissa", x), exponent])


def _unfused(builder: KernelBuilder, name: str, x: Any, y: Any) -> Any:
    # The kernel's builder would add the flag that lets a product and a sum fuse.
    return getattr(ir.IRBuilder, name)(builder, x, y)


def _magnitude_is(builder: KernelBuilder, comparison: str, x: Any) -> Any:
    magnitude = call_llvm(builder, "fabs", x)
    return builder.zext(builder.fcmp_ordered(comparison, magnitude, x.type(math.inf)), _I32)


def _is_nan(builder: KernelBuilder, x: Any) -> Any:
    return builder.zext(builder.fcmp_unordered("uno", x, x), _I32)


def _sign_bit(builder: KernelBuilder, x: Any) -> Any:
    bits = builder.bitcast(x, _I32 if x.type == _F32 else _I64)
    return resize(builder, builder.lshr(bits, bits.type(bits.type.width - 1)), 32)


def _define_reals(real: Any, suffix: str, prefix: str) -> None:
    """The functions on one float type, whose names have `suffix` or `prefix`."""
    unary, binary, ternary = (real(*[real] * n) for n in (1, 2, 3))
    for name in _UNARY.split():
        _define(name + suffix, unary, call_math, name)
    for name in ("atan2", "fdim", "fmod", "hypot", "nextafter", "pow", "remainder"):
        _define(name + suffix, binary, call_math, name)
    for name in ("ceil", "fabs", "floor", "round", "sqrt", "trunc"):
        _define(name + suffix, unary, call_llvm, name)
    for name in ("rint", "nearbyint"):
        _define(name + suffix, unary, call_llvm, "roundeven")
    for name, llvm_name in ("copysign", "copysign"), ("fmax", "maxnum"), ("fmin", "minnum"):
        _define(name + suffix, binary, call_llvm, llvm_name)
    for name in ("ldexp", "scalbn"):
        _define(name + suffix, real(real, int32), call_math, "ldexp")
    for name in (f"fma{suffix}", f"fma{suffix}_rn"):
        _define(name, ternary, call_llvm, "fma")
    _define(f"powi{suffix}", real(real, int32), call_math, "powi")
    _define(f"rcbrt{suffix}", unary, lambda b, x: b.fdiv(x.type(1), call_math(b, "cbrt", x)))
    _define(f"normcdf{suffix}", unary, _normal_distribution)
    _define(f"ilogb{suffix}", int32(real), _binary_exponent)
    for name in ("sin", "cos"):
        _define(f"{name}pi{suffix}", unary, _of_half_turns, name)
    pair = types.UniTuple(real, 2)(real)
    _define(f"sincos{suffix}", pair, _pair, call_math, "sin", "cos")
    _define(f"sincospi{suffix}", pair, _pair, _of_half_turns, "sin", "cos")
    _define(f"modf{suffix}", pair, _split_at_point)
    _define(f"frexp{suffix}", types.Tuple((real, int32))(real), _split_exponent)

    _define(f"llrint{suffix}", int64(real), _to_integer, "roundeven", "fptosi", _I64)
    _define(f"llround{suffix}", int64(real), _to_integer, "round", "fptosi", _I64)
    _define(f"isinf{prefix}", int32(real), _magnitude_is, "==")
    _define("finitef" if suffix else "isfinited", int32(real), _magnitude_is, "<")
    _define(f"isnan{prefix}", int32(real), _is_nan)
    _define(f"signbit{prefix}", int32(real), _sign_bit)
    for name in ("add", "mul", "div", "sub"):
        _define(f"{prefix}{name}_rn", binary, _unfused, f"f{name}")
    _define(f"{prefix}rcp_rn", unary, lambda b, x: b.fdiv(x.type(1), x))
    _define(f"{prefix}sqrt_rn", unary, call_llvm, "sqrt")


def _define_conversions(real: Any, name: str, llvm_type: Any) -> None:
    # libdevice's integers are signed whatever they stand for, so those of "uint" and "ull" are.
    for integer, (c_name, u_name) in (int32, ("int", "uint")), (int64, ("ll", "ull")):
        bits = ir.IntType(integer.bitwidth)
        for mode, rounding in _ROUNDINGS.items():
            _define(f"{name}2{c_name}_{mode}", integer(real), _to_integer, rounding, "fptosi", bits)
            _define(f"{name}2{u_name}_{mode}", integer(real), _to_integer, rounding, "fptoui", bits)
        _define(f"{c_name}2{name}_rn", real(integer), _cast, "sitofp", llvm_type)
        _define(f"{u_name}2{name}_rn", real(integer), _cast, "uitofp", llvm_type)


def _high_word(builder: KernelBuilder, x: Any) -> Any:
    return builder.trunc(builder.lshr(x, _I64(32)), _I32)


def _join(builder: KernelBuilder, high: Any, low: Any) -> Any:
    return builder.or_(builder.shl(builder.zext(high, _I64), _I64(32)), builder.zext(low, _I64))


def _high_product(builder: KernelBuilder, extend: str, x: Any, y: Any) -> Any:
    if x.type == _I32:
        wide = getattr(builder, extend)
        return _high_word(builder, builder.mul(wide(x, _I64), wide(y, _I64)))
    # By halves, since no device has 128-bit integers.
    shift, low = _I64(32), _I64(2**32 - 1)
    down = builder.ashr if extend == "sext" else builder.lshr
    x0, x1, y0, y1 = builder.and_(x, low), down(x, shift), builder.and_(y, low), down(y, shift)
    first = builder.add(builder.mul(x1, y0), builder.lshr(builder.mul(x0, y0), shift))
    second = builder.add(builder.mul(x0, y1), builder.and_(first, low))
    return builder.add(builder.mul(x1, y1), builder.add(down(first, shift), down(second, shift)))


def _product24(builder: KernelBuilder, down: str, x: Any, y: Any) -> Any:
    return builder.mul(*(getattr(builder, down)(builder.shl(v, _I32(8)), _I32(8)) for v in (x, y)))


def _mean(builder: KernelBuilder, down: str, round_up: bool, x: Any, y: Any) -> Any:
    half = getattr(builder, down)(builder.xor(x, y), _I32(1))
    if round_up:
        return builder.sub(builder.or_(x, y), half)
    return builder.add(builder.and_(x, y), half)


def _add_distance(builder: KernelBuilder, sign: str, x: Any, y: Any, z: Any) -> Any:
    high, low = (call_llvm(builder, sign + name, x, y) for name in ("max", "min"))
    return builder.add(builder.sub(high, low), z)


def _permute_bytes(builder: KernelBuilder, x: Any, y: Any, selector: Any) -> Any:
    result = _I32(0)
    for i in range(4):
        choice = builder.and_(builder.lshr(selector, _I32(4 * i)), _I32(7))
        shift = builder.zext(builder.shl(choice, _I32(3)), _I64)
        byte = builder.and_(builder.lshr(_join(builder, y, x), shift), _I64(0xFF))
        result = builder.or_(result, builder.shl(builder.trunc(byte, _I32), _I32(8 * i)))
    return result


def _define_integers() -> None:
    for integer, ll in (int32, ""), (int64, "ll"):
        count, binary = int32(integer), integer(integer, integer)
        _define(f"{ll}abs", integer(integer), lambda b, x: call_llvm(b, "smax", x, b.neg(x)))
        _define(f"brev{ll}", integer(integer), _instruction, "bitreverse")
        _define(f"clz{ll}", count, lambda b, x: resize(b, b.ctlz(x, cgutils.false_bit), 32))
        _define(f"popc{ll}", count, lambda b, x: resize(b, b.ctpop(x), 32))
        _define(f"ffs{ll}", count, first_set)
        for name in ("min", "max"):
            _define(f"{ll}{name}", binary, call_llvm, f"s{name}")
            _define(f"u{ll}{name}", binary, call_llvm, f"u{name}")
    binary = int32(int32, int32)
    for u, extend, down in ("", "sext", "ashr"), ("u", "zext", "lshr"):
        _define(f"{u}mulhi", binary, _high_product, extend)
        _define(f"{u}mul64hi", int64(int64, int64), _high_product, extend)
        _define(f"{u}mul24", binary, _product24, down)
        _define(f"{u}hadd", binary, _mean, down, False)
        _define(f"{u}rhadd", binary, _mean, down, True)
        _define(f"{u}sad", int32(int32, int32, int32), _add_distance, u or "s")
    _define("byte_perm", int32(int32, int32, int32), _permute_bytes)


def _define_bit_casts() -> None:
    _define("float_as_int", int32(float32), _cast, "bitcast", _I32)
    _define("int_as_float", float32(int32), _cast, "bitcast", _F32)
    _define("double_as_longlong", int64(float64), _cast, "bitcast", _I64)
    _define("longlong_as_double", float64(int64), _cast, "bitcast", _F64)
    _define("double2hiint", int32(float64), lambda b, x: _high_word(b, b.bitcast(x, _I64)))
    _define("double2loint", int32(float64), lambda b, x: b.trunc(b.bitcast(x, _I64), _I32))
    _define(
        "hiloint2double", float64(int32, int32), lambda b, x, y: b.bitcast(_join(b, x, y), _F64)
    )
    _define("double2float_rn", float32(float64), _cast, "fptrunc", _F32)
    half, bits = ir.HalfType(), ir.IntType(16)
    _define("float2half_rn", int16(float32), lambda b, x: b.bitcast(b.fptrunc(x, half), bits))
    _define("half2float", float32(int16), lambda b, x: b.fpext(b.bitcast(x, half), _F32))


def _define_fast() -> None:
    for name in ("cos", "exp", "exp10", "log", "log10", "log2", "sin", "tan"):
        _define(f"fast_{name}f", float32(float32), _approximate, name)
    for name in ("fdivide", "pow"):
        _define(f"fast_{name}f", float32(float32, float32), _approximate, name)
    _define("fast_sincosf", types.UniTuple(float32, 2)(float32), _pair, _approximate, "sin", "cos")
    _define(
        "saturatef",
        float32(float32),
        lambda b, x: call_llvm(b, "minnum", call_llvm(b, "maxnum", x, _F32(0)), _F32(1)),
    )


_define_reals(float32, "f", "f")
_define_reals(float64, "", "d")
_define_conversions(float32, "float", _F32)
_define_conversions(float64, "double", _F64)
_define_integers()
_define_bit_casts()
_define_fast()
