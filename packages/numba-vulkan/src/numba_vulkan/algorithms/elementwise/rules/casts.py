"""Conversions between dtypes."""

from __future__ import annotations

import numpy as np

from numba_vulkan.algorithms.elementwise.rules import times
from numba_vulkan.algorithms.elementwise.rules.common import truth
from numba_vulkan.algorithms.elementwise.terms import F16, F32, I32, I64, U64, Complex, Term, Value
from numba_vulkan.algorithms.elementwise.terms import where as select
from numba_vulkan.base.bfloat import is_bfloat16


def cast(x: Value, dtype: np.dtype) -> Value:
    if isinstance(x, Term) and is_bfloat16(x.dtype) and x.dtype != dtype:
        x = x.to(F32)
    if dtype.kind == "b":
        return truth(x)
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        if isinstance(x, Complex):
            return Complex(x.real.to(part), x.imag.to(part))
        return Complex(x.to(part), x.b.term(0, part))
    x = x.real if isinstance(x, Complex) else x
    if dtype.kind in "mM" and x.dtype.kind in "mMf":
        return times.of_float(x).to(dtype) if x.dtype.kind == "f" else times.rescaled(x, dtype)
    if dtype.kind in "iu" and x.dtype.kind == "f":
        return _truncated(x.to(F32) if x.dtype == F16 else x, dtype)
    return x.to(dtype)


def _truncated(x: Term, dtype: np.dtype) -> Term:
    """A float that does not fit is undefined in NumPy. Small ones wrap, there and here."""

    def saturated(into: np.dtype) -> Term:
        name = f"llvm.fpto{'s' if into.kind == 'i' else 'u'}i.sat.i{8 * into.itemsize}.f{x.bits}"
        return x.b.intrinsic(name, into, x)

    if dtype == U64:
        return select(x < 0, saturated(I64).to(U64), saturated(U64))
    return saturated(I32 if np.can_cast(dtype, I32) else I64).to(dtype)
