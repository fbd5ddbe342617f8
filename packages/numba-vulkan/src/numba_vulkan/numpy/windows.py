"""Window functions."""

from __future__ import annotations

import math

from numba_vulkan.numpy import ufuncs
from numba_vulkan.numpy.array import ndarray
from numba_vulkan.numpy.mathematics import i0
from numba_vulkan.numpy.ranges import arange

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


def _places(count: int) -> ndarray:
    """That many points from -1 to 1, or the centre alone."""
    return arange(1 - count, count, 2) / max(count - 1, 1)


def bartlett(M: int) -> ndarray:
    return 1 - abs(_places(M))


def blackman(M: int) -> ndarray:
    phase = math.pi * _places(M)
    return 0.42 + 0.5 * ufuncs.cos(phase) + 0.08 * ufuncs.cos(2 * phase)


def hamming(M: int) -> ndarray:
    return 0.54 + 0.46 * ufuncs.cos(math.pi * _places(M))


def hanning(M: int) -> ndarray:
    return 0.5 + 0.5 * ufuncs.cos(math.pi * _places(M))


def kaiser(M: int, beta: float) -> ndarray:
    return i0(beta * ufuncs.sqrt(1 - _places(M) ** 2)) / i0(beta)
