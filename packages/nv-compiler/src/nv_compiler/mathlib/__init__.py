"""The math library: C's functions in float32 and float64, built straight into the IR.

Vulkan's own functions are too inexact, and float64 has none. docs/numerics.md gives the accuracy
of these. A float32 routine uses no 64-bit type.
"""

from nv_compiler.mathlib.routines import NAMES, expand, multiply_out, round_double
from nv_compiler.mathlib.speculation import speculate

__all__ = ["NAMES", "expand", "multiply_out", "round_double", "speculate"]
