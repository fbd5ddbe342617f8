"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and the plainest numbers from its bits.

The 128-bit counter is the number of the draw, the element's index (40 bits), and the turn of a
loop that needs more numbers for that element (24 bits). No thread has a state, so the result
depends neither on the device nor on the grid.
"""

from __future__ import annotations

import math

from numpy import float32, float64, uint32, uint64

from numba_vulkan.launch.dispatcher import jit

#: The key, the number of the draw, and the element's index.
Source = tuple[uint64, uint64, int]

_LOW = uint64(0xFFFFFFFF)
_HALF = uint64(32)
_WORD = float32(2**-32)
_MULTIPLIERS = uint64(0xD2511F53), uint64(0xCD9E8D57)
_KEY_STEPS = uint32(0x9E3779B9), uint32(0xBB67AE85)


@jit
def block(source: Source, turn: int) -> tuple[uint64, uint64]:
    """128 random bits."""
    key, draw, index = source
    k0, k1 = uint32(key), uint32(key >> _HALF)
    c0, c1 = uint32(index), uint32(uint64(index) >> _HALF | uint64(turn) << uint64(8))
    c2, c3 = uint32(draw), uint32(draw >> _HALF)
    for _ in range(10):
        p, q = _MULTIPLIERS[0] * uint64(c0), _MULTIPLIERS[1] * uint64(c2)
        c0, c1 = uint32(uint32(q >> _HALF) ^ c1 ^ k0), uint32(q)
        c2, c3 = uint32(uint32(p >> _HALF) ^ c3 ^ k1), uint32(p)
        k0, k1 = uint32(k0 + _KEY_STEPS[0]), uint32(k1 + _KEY_STEPS[1])
    return uint64(c0) << _HALF | uint64(c1), uint64(c2) << _HALF | uint64(c3)


@jit
def uniforms(source: Source, turn: int) -> tuple[float64, float64]:
    """Two numbers strictly between 0 and 1, so that each has a logarithm."""
    a, b = block(source, turn)
    return (
        float64(a >> uint64(11) | uint64(1)) * 2.0**-53,
        float64(b >> uint64(11) | uint64(1)) * 2.0**-53,
    )


@jit
def _high_product(a: uint64, b: uint64) -> uint64:
    a0, a1, b0, b1 = a & _LOW, a >> _HALF, b & _LOW, b >> _HALF
    middle = a1 * b0 + (a0 * b0 >> _HALF)
    return a1 * b1 + (middle >> _HALF) + (a0 * b1 + (middle & _LOW) >> _HALF)


def bits(key: uint64, draw: uint64, index: int) -> uint64:
    return block((key, draw, index), 0)[0]


def uniform32(key: uint64, draw: uint64, index: int, odd: uint64) -> float32:
    """From 0 up to 1, which is left out; so is 0 if `odd` is 1. Exact, so all devices agree."""
    return float32(uint32(block((key, draw, index), 0)[0] >> uint64(40) | odd)) * float32(2**-24)


def uniform64(key: uint64, draw: uint64, index: int, odd: uint64) -> float64:
    return float64(block((key, draw, index), 0)[0] >> uint64(11) | odd) * 2.0**-53


def normal32(key: uint64, draw: uint64, index: int) -> float:
    """Box and Muller's transform. The radius takes 64 bits, or the tail would end at 5.8."""
    radius, phase = block((key, draw, index), 0)
    fraction = float32(uint32(radius >> _HALF)) + float32(uint32(radius | uint64(1))) * _WORD
    angle = float32(uint32(phase)) * _WORD * float32(2 * math.pi)
    return math.sqrt(float32(-2) * math.log(fraction * _WORD)) * math.cos(angle)


@jit
def normal(source: Source, turn: int) -> float:
    radius, phase = uniforms(source, turn)
    return math.sqrt(-2 * math.log(radius)) * math.cos(2 * math.pi * phase)


def normal64(key: uint64, draw: uint64, index: int) -> float64:
    return normal((key, draw, index), 0)


def up_to(key: uint64, draw: uint64, index: int, most: uint64) -> uint64:
    """An integer from 0 to `most`: a fraction of 128 bits, scaled. Its bias is under 2**-64."""
    high, low = block((key, draw, index), 0)
    count = most + uint64(1)
    if count == uint64(0):
        return high
    middle = high * count
    return _high_product(high, count) + uint64(middle + _high_product(low, count) < middle)
