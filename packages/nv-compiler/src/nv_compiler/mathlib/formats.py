"""The layouts of IEEE 754's binary formats."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from math import frexp

from nv_compiler.ir.types import F16, F32, F64, I32, I64, Type


@dataclass(frozen=True)
class Format:
    type: Type
    #: The integer type in which its bits are handled.
    word: Type
    #: Significant bits, the implicit one included.
    precision: int
    bias: int

    @property
    def fraction_bits(self) -> int:
        return self.precision - 1

    @property
    def top_fraction_bits(self) -> int:
        """How many bits lie below the exponent in the most significant 32."""
        return self.fraction_bits % 32

    @property
    def infinite_exponent(self) -> int:
        return 2 * self.bias + 1

    @property
    def infinity(self) -> int:
        return self.infinite_exponent << self.fraction_bits

    @property
    def quiet_nan(self) -> int:
        return self.infinity | 1 << (self.fraction_bits - 1)

    @property
    def sign(self) -> int:
        return 1 << (self.type.bits - 1)

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that in the lowest bits."""
        return 1.5 * 2.0**self.fraction_bits

    @property
    def negligible(self) -> float:
        """Below this, a number's square vanishes beside 1."""
        return 2.0 ** -(self.precision // 2 + 2)

    @property
    def least_exact(self) -> float:
        """Above this, no part of the rounding error of a product is subnormal."""
        return 2.0 ** (2 * self.precision + 5 - self.bias)

    def pieces(self, value: Fraction, count: int, spare: int = 0) -> list[float]:
        """Floats that add up to `value`. The first has `spare` bits free, for an exact product."""
        pieces = []
        for bits in [self.precision - spare] + [self.precision] * (count - 1):
            unit = Fraction(2) ** (frexp(value)[1] - bits)
            piece = round(value / unit) * unit
            pieces.append(float(piece))
            value -= piece
        return pieces


HALF, SINGLE, DOUBLE = (
    Format(F16, I32, 11, 15),
    Format(F32, I32, 24, 127),
    Format(F64, I64, 53, 1023),
)
FORMATS = {F32: SINGLE, F64: DOUBLE}
