"""``cupy.random``. CuPy's bit generators all stand for the one that is here."""

from __future__ import annotations

from numba_vulkan.numpy import random as _ours
from numba_vulkan.numpy.random import *  # noqa: F403

BitGenerator = MRG32k3a = Philox4x3210 = XORWOW = _ours.Philox


def get_random_state() -> _ours.RandomState:
    """The generator behind the module's functions."""
    return _ours._shared


def set_random_state(rs: _ours.RandomState) -> None:
    _ours._shared.bit_generator = rs.bit_generator


__all__ = [
    "XORWOW",
    "BitGenerator",
    "MRG32k3a",
    "Philox4x3210",
    "get_random_state",
    "set_random_state",
]
__all__ += _ours.__all__
