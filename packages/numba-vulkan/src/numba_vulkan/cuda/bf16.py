"""Functions of bfloat16 values, by the names that numba-cuda gives them.

A conversion's suffix says how it rounds: ``_rn`` to nearest even, ``_rz`` toward zero, ``_rd`` down
and ``_ru`` up. Those to integers saturate, and give 0 for NaN.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, float64, types, uint16, uint64

from numba_vulkan.base.bfloat import bfloat16
from numba_vulkan.cuda import libdevice
from numba_vulkan.cuda.arithmetic import clz, fma
from numba_vulkan.cuda.declaring import accepting
from numba_vulkan.cuda.dispatcher import jit

__all__ = ["bfloat16"]

_MODES = ("rn", "rz", "rd", "ru")
_INTEGERS = {
    "short": types.int16, "ushort": types.uint16, "int": types.int32, "uint": types.uint32,
    "ll": types.int64, "ull": types.uint64,
}  # fmt: skip
_ZERO, _ONE = np.float32(0), np.float32(1)
_callee = jit(device=True)
_as_int, _as_float = (getattr(libdevice, name) for name in ("float_as_int", "int_as_float"))
_bits_of = accepting(uint16(bfloat16), name="bits_of")(lambda builder, x: x)
_from_bits = accepting(bfloat16(uint16), name="from_bits")(lambda builder, x: x)


def _define(names: str, function: Callable[..., Any]) -> None:
    function.__name__ = function.__qualname__ = names.split()[0]
    globals().update(dict.fromkeys(names.split(), _callee(function)))
    __all__.extend(names.split())


def _unary(names: str, f: Any) -> None:
    _define(names, lambda a: bfloat16(f(float32(bfloat16(a)))))


def _binary(names: str, f: Any, result: Any = bfloat16) -> None:
    """float32 has more than twice the digits, so rounding twice does no harm."""
    _define(names, lambda a, b: result(f(float32(bfloat16(a)), float32(bfloat16(b)))))


@_callee
def _rounded_to_odd(near: Any, error: Any) -> Any:
    """The float32 `near`, with a last bit that remembers `error` for a second rounding."""
    bits = _as_int(near)
    odd = _as_float(bits - ((error < 0) != (bits < 0)) | 1)
    return odd if error < 0 or error > 0 else near


@_callee
def _fused(a: Any, b: Any, c: Any) -> Any:
    x, y, z = float32(bfloat16(a)), float32(bfloat16(b)), float32(bfloat16(c))
    product, total = x * y, fma(x, y, z)
    taken = total - product
    return bfloat16(_rounded_to_odd(total, (product - (total - taken)) + (z - taken)))


@_callee
def _saturated(x: Any) -> Any:
    return min(float32(x), _ONE) if x > 0 else _ZERO


def _define_arithmetic() -> None:
    for name in ("add", "sub", "mul"):
        _binary(f"h{name} h{name}_rn", getattr(operator, name))
        _binary(f"h{name}_sat", _then_saturated(getattr(operator, name)))
    _binary("hdiv", operator.truediv)
    _define("hfma", lambda a, b, c: _fused(a, b, c))
    _define("hfma_sat", lambda a, b, c: bfloat16(_saturated(_fused(a, b, c))))
    _define("hfma_relu", lambda a, b, c: bfloat16(np.maximum(float32(_fused(a, b, c)), _ZERO)))
    for name, choose in ("max", np.maximum), ("min", np.minimum):
        _binary(f"h{name}", getattr(libdevice, f"f{name}f"))
        _binary(f"h{name}_nan", choose)
    for name in ("trunc", "ceil", "floor", "rint", "sqrt", "rsqrt", "sin", "cos", "tanh"):
        _unary(f"h{name} htanh_approx" if name == "tanh" else f"h{name}", _single(name))
    for name in ("log", "log2", "log10", "exp", "exp2", "exp10"):
        _unary(f"h{name}", _single(name))
    _unary("habs", abs)
    _unary("hneg", operator.neg)
    _unary("hrcp", _callee(lambda x: _ONE / x))


def _single(name: str) -> Any:
    return getattr(libdevice, f"{name}f")


def _then_saturated(f: Any) -> Any:
    return _callee(lambda x, y: _saturated(f(x, y)))


def _define_comparison(name: str) -> None:
    f = getattr(operator, name)
    _binary(f"h{name}", _callee(lambda x, y: f(x, y) and x == x and y == y), types.boolean)
    _binary(f"h{name}u", _callee(lambda x, y: f(x, y) or x != x or y != y), types.boolean)


def _define_from_float(mode: str) -> None:
    down, up = mode == "rd", mode == "ru"

    def convert(value: Any) -> Any:
        x = float32(value)
        bits = _as_int(x)
        away = bits & 0xFFFF != 0 and (down if bits < 0 else up)
        return bfloat16(x) if x != x else _from_bits(uint16((bits >> 16) + away))

    _define(f"float2bfloat16_{mode} float32_to_bfloat16_{mode}", convert)


def _define_from_integer(name: str, integer: Any, mode: str) -> None:
    nearest, down, up = mode == "rn", mode == "rd", mode == "ru"

    def convert(value: Any) -> Any:
        n = integer(value)
        size = uint64(0) - uint64(n) if n < 0 else uint64(n)
        dropped = uint64(max(56 - types.int32(clz(size)), 0))
        kept, unit = size >> dropped, uint64(1) << dropped
        twice_rest = (size - (kept << dropped)) << uint64(1)
        if nearest:
            away = twice_rest + (kept & uint64(1)) > unit
        else:
            away = twice_rest != 0 and (down if n < 0 else up)
        result = float32(kept + uint64(away)) * float32(unit)
        return bfloat16(-result if n < 0 else result)

    _define(f"{name}2bfloat16_{mode} {integer}_to_bfloat16_{mode}", convert)


def _define_to_integer(name: str, integer: Any, mode: str) -> None:
    whole = _single({"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}[mode])
    least, most = (np.dtype(integer.name).type(n) for n in (integer.minval, integer.maxval))
    lowest, beyond = np.float32(least), np.float32(integer.maxval + 1)

    def convert(value: Any) -> Any:
        x = whole(float32(bfloat16(value)))
        if x != x:
            return integer(0)
        return least if x <= lowest else most if x >= beyond else integer(x)

    _define(f"bfloat162{name}_{mode} bfloat16_to_{integer}_{mode}", convert)


def _from_double(value: Any) -> Any:
    near = float32(value)
    return bfloat16(_rounded_to_odd(near, float64(value) - float64(near)))


def _define_conversions() -> None:
    _define("bfloat162float bfloat16_to_float32", lambda a: float32(bfloat16(a)))
    nearest = "float2bfloat16 float2bfloat16_rn float32_to_bfloat16 float32_to_bfloat16_rn"
    _define(nearest, lambda a: bfloat16(float32(a)))
    _define("double2bfloat16 float64_to_bfloat16", _from_double)
    for mode in _MODES:
        if mode != "rn":
            _define_from_float(mode)
        for name, integer in _INTEGERS.items():
            _define_from_integer(name, integer, mode)
            _define_to_integer(name, integer, mode)
    _define_to_integer("char", types.int8, "rz")
    _define_to_integer("uchar", types.uint8, "rz")
    _define("bfloat16_as_short bfloat16_as_int16", lambda a: types.int16(_bits_of(a)))
    _define("bfloat16_as_ushort bfloat16_as_uint16", lambda a: _bits_of(a))
    from_bits = "short_as_bfloat16 int16_as_bfloat16 ushort_as_bfloat16 uint16_as_bfloat16"
    _define(from_bits, lambda a: _from_bits(uint16(a)))


_define_arithmetic()
_define_conversions()
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _define_comparison(_name)
_define("hisnan", lambda a: math.isnan(float32(a)))
_define("hisinf", lambda a: types.int32(math.isinf(float32(a)) * (1 if a > 0 else -1)))
