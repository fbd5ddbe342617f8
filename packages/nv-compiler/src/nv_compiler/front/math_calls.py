"""Calls of float functions, under C's names, LLVM's and our own."""

from __future__ import annotations

from nv_compiler import mathlib
from nv_compiler.ir.builder import Builder
from nv_compiler.ir.nodes import FALSE, Const, Instr, Value, constant
from nv_compiler.ir.operations import NATIVE, TO_WHOLE, Access
from nv_compiler.ir.types import F16, F32, I32, PTR, VOID, Type, integer

_OPERATIONS = {
    "fabs": "fabs", "floor": "floor", "ceil": "ceil", "trunc": "ftrunc",
    "rint": "rint", "nearbyint": "rint", "roundeven": "rint",
}  # fmt: skip
_ALIASES = {
    "minnum": "fmin", "maxnum": "fmax", "minimumnum": "fmin", "maximumnum": "fmax",
    "scalbn": "ldexp",
}  # fmt: skip
_BINARY = frozenset({
    "div", "fmod", "remainder", "fmin", "fmax", "minimum", "maximum", "copysign", "nextafter",
    "atan2", "pow", "hypot", "fdim", "nmin", "nmax",
})  # fmt: skip
_SCALED = frozenset({"ldexp", "powi"})
_WRITE_THROUGH_POINTER = frozenset({"frexp", "modf"})
_SMALLEST_NORMAL = {16: 1 << 10, 32: 1 << 23, 64: 1 << 52}


def _canonical(name: str) -> str:
    if name.startswith("nv.math."):
        name = name.split(".")[2]
    name = name.removeprefix("llvm.")
    for candidate in (name, name.removesuffix("f")):
        candidate = _ALIASES.get(candidate, candidate)
        if candidate in _OPERATIONS or candidate in mathlib.NAMES:
            return candidate
        if candidate in _WRITE_THROUGH_POINTER:
            return candidate
    return name


def is_pure_math(name: str) -> bool:
    canonical = _canonical(name)
    return canonical in _OPERATIONS or canonical in mathlib.NAMES or name.startswith("nv.native.")


def _fits(name: str, args: list[Value]) -> bool:
    types = [arg.type for arg in args]
    if name in _SCALED:
        return types[1:] == [I32]
    if name.startswith("complex_"):
        return types == types[:1] * (4 if name.split("_")[1] in _BINARY else 2)
    return types == types[:1] * (3 if name == "fma" else 2 if name in _BINARY else 1)


def lower_math(
    b: Builder, name: str, args: list[Value], results: list[Type], flags: frozenset[str]
) -> list[Value] | None:
    """The results of the call, or None if there is no such function."""
    if not args or not results or not args[0].type.is_float:
        return None
    x, result = args[0], results[0]
    if name.startswith("nv.native."):
        native = name.split(".")[2]
        known = native in NATIVE and _fits(native, args) and x.type is not F16
        return (
            [b.native(native, *args)] if known and (x.type is F32 or _any_width(native)) else None
        )
    name = _canonical(name)
    if name in _OPERATIONS:
        return [b.emit(_OPERATIONS[name], x.type, x)]
    if name in mathlib.NAMES and _fits(name, args):
        if product := mathlib.multiply_out(b, name, args):
            return [product]
        fits = result is (I32 if name == "frexp_exponent" else x.type)
        return [b.emit("math", result, *args, attr=name, flags=flags)] if fits else None
    if name in _WRITE_THROUGH_POINTER:
        first, second = _split(b, name, x)
        if len(args) == 1:
            return [first, second]
        if args[1].type is PTR:
            b.emit("store", VOID, args[1], second, attr=Access(second.type.bytes))
            return [first]
    if name == "fmuladd" and _fits("fma", args):
        flags |= {"contract"}
        product = b.emit("fmul", x.type, x, args[1], flags=flags)
        return [b.emit("fadd", x.type, product, args[2], flags=flags)]
    if name == "canonicalize":
        return [x]
    if name == "is.fpclass" and isinstance(args[-1], Const):
        return [_has_class(b, x, args[-1].bits)]
    if name in ("fptosi.sat", "fptoui.sat") and result.is_int:
        return [_saturate(b, x, result, name == "fptosi.sat")]
    if name in ("lrint", "llrint", "lround", "llround") and result.is_int:
        rounded = lower_math(b, name.lstrip("l"), [x], [x.type], flags)
        return rounded and [_saturate(b, rounded[0], result, True)]
    return None


def _any_width(native: str) -> bool:
    return native in ("div", "sqrt", "rsqrt", "fma", "ldexp", "nmin", "nmax")


def _split(b: Builder, name: str, x: Value) -> tuple[Value, Value]:
    if name == "frexp":
        mantissa = b.emit("math", x.type, x, attr="frexp_mantissa")
        return mantissa, b.emit("math", I32, x, attr="frexp_exponent")
    whole = b.emit("ftrunc", x.type, x)
    fraction = b.select(b.fcmp("une", whole, x), b.fsub(x, whole), 0.0)
    return b.emit("math", x.type, fraction, x, attr="copysign"), whole


def _has_class(b: Builder, x: Value, classes: int) -> Value:
    """Each of LLVM's ten classes is an interval of bit patterns."""
    type = integer(x.type.bits)
    bits, sign = b.bitcast(x, type), 1 << (type.bits - 1)
    normal, infinity = _SMALLEST_NORMAL[type.bits], constant(x.type, float("inf")).bits
    quiet = infinity + normal // 2
    magnitudes = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    intervals = [
        (b.and_(bits, sign - 1), infinity + 1, quiet),
        (b.and_(bits, sign - 1), quiet, sign),
        *((bits, sign + start, sign + end) for start, end in reversed(magnitudes)),
        *((bits, start, end) for start, end in magnitudes),
    ]
    found: Value = FALSE
    for index, (value, start, end) in enumerate(intervals):
        if classes >> index & 1:
            found = b.or_(found, b.icmp("ult", b.sub(value, start), end - start))
    return found


def _saturate(b: Builder, x: Value, type: Type, signed: bool) -> Value:
    if x.type is F16:
        x = b.emit("fpext", F32, x)
    end = 1 << (type.bits - signed)
    start = -end if signed else 0
    result = b.emit("fptosi" if signed else "fptoui", type, x)
    # Floats as large as the limits are whole. If the tests look past a rounding, a GPU's conversion
    # does that rounding too.
    if isinstance(x, Instr) and x.op in TO_WHOLE and type.bits >= x.type.bits:
        x = x.args[0]
    result = b.select(b.fcmp("oge", x, float(end)), Const(type, end - 1), result)
    result = b.select(b.fcmp("ole", x, float(start)), Const(type, start), result)
    return b.select(b.fcmp("uno", x, x), Const(type, 0), result)
