"""When two results count as the same."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

_CHUNK = 1 << 20
_SAMPLE = 1 << 14


@dataclass(frozen=True)
class Tolerance:
    """Floats agree if ``|found - expected| <= atol + rtol * |expected|``, or both are NaN.

    `rtol` defaults to the square root of the type's epsilon, so half of the digits must agree.
    `atol` defaults to ``rtol / 16`` times the median magnitude of the expected values that are
    not zero, since a sum that cancels carries as much rounding as its neighbours. Integers must
    be equal, or within `atol` if that is given.
    """

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not value >= 0:
                raise ValueError(f"{name} must not be negative, but is {value!r}")

    def for_epsilon(self, epsilon: float) -> Tolerance:
        """This tolerance, with the default `rtol` of a type whose epsilon is given."""
        return self if self.rtol is not None else Tolerance(math.sqrt(epsilon), self.atol)

    def difference(self, found: np.ndarray, expected: np.ndarray) -> str | None:
        """Says how two host arrays differ, or returns None if they agree."""
        if found.shape != expected.shape:
            return f"has shape {found.shape}, not {expected.shape}"
        if found.dtype.names != expected.dtype.names:
            return f"has type {found.dtype}, not {expected.dtype}"
        if found.dtype.names:
            fields = ((f, self.difference(found[f], expected[f])) for f in found.dtype.names)
            return next((f"{how}, in field {field!r}" for field, how in fields if how), None)
        if np.array_equal(found, expected):
            return None
        wrong = ~self._agreeing(found.reshape(-1), expected.reshape(-1))
        if not wrong.any():
            return None
        at = np.unravel_index(wrong.argmax(), found.shape)
        values = f"is {found[at]!s}, not {expected[at]!s}"
        if not at:
            return values
        return f"differs in {wrong.sum()} of {wrong.size} elements: {list(map(int, at))} {values}"

    def _agreeing(self, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
        inexact = [a.dtype for a in (found, expected) if a.dtype.kind in "fc"]
        if not inexact:
            if self.atol and found.dtype.kind in "iu":
                distance = np.maximum(found, expected) - np.minimum(found, expected)
                return (distance >= 0) & (distance <= self.atol)
            return (found == expected) | ((found != found) & (expected != expected))
        rtol = self.for_epsilon(max(float(np.finfo(dtype).eps) for dtype in inexact)).rtol
        assert rtol is not None
        atol = rtol / 16 * _typical_magnitude(expected) if self.atol is None else self.atol
        wide = np.result_type(found, expected, np.float64)
        agreeing = np.empty(found.size, bool)
        with np.errstate(all="ignore"):
            for start in range(0, found.size, _CHUNK):
                part = slice(start, start + _CHUNK)
                x, y = found[part].astype(wide), expected[part].astype(wide)
                agreeing[part] = np.isclose(x, y, rtol, atol, equal_nan=True)
        return agreeing


def _typical_magnitude(values: np.ndarray) -> float:
    # A median, since one huge sentinel would make a mean excuse every other element.
    sample = np.abs(values[:: values.size // _SAMPLE | 1])
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.quantile(sample, 0.5, method="lower")) if sample.size else 0.0
