"""Random numbers in kernels: xoroshiro128+, in the same streams as numba.cuda's.

Each thread owns one state of an array. The states lie 2**64 steps apart in one sequence, whose
start SplitMix64 makes from the seed. The functions that take a state also run on the host.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import float32, float64, from_dtype, njit, uint64

from numba_vulkan.arrays import DeviceArray, device_array

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


__all__ = [
    "create_xoroshiro128p_states",
    "init_xoroshiro128p_state",
    "init_xoroshiro128p_states",
    "init_xoroshiro128p_states_cpu",
    "uint64_to_unit_float32",
    "uint64_to_unit_float64",
    "xoroshiro128p_dtype",
    "xoroshiro128p_jump",
    "xoroshiro128p_next",
    "xoroshiro128p_normal_float32",
    "xoroshiro128p_normal_float64",
    "xoroshiro128p_type",
    "xoroshiro128p_uniform_float32",
    "xoroshiro128p_uniform_float64",
]

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = from_dtype(xoroshiro128p_dtype)
_BELOW_ONE: Any = np.float32(1 - 2.0**-24)

# x**(2**64) modulo the generator's characteristic polynomial, low word first.
_JUMP = (np.uint64(0xBEAC0467EBA5FACB), np.uint64(0xD86B048B86AA9922))


@njit
def _step(s0: Any, s1: Any) -> tuple[Any, Any]:
    mixed = s0 ^ s1
    rotated = (s0 << np.uint64(55)) | (s0 >> np.uint64(9))
    return (
        rotated ^ mixed ^ (mixed << np.uint64(14)),
        (mixed << np.uint64(36)) | (mixed >> np.uint64(28)),
    )


@njit
def _splitmix64(seed: Any) -> Any:
    z = seed + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@njit
def init_xoroshiro128p_state(states: Any, index: int, seed: int) -> None:
    """Start ``states[index]`` from a 64-bit seed."""
    state = states[index]
    state["s0"] = state["s1"] = _splitmix64(uint64(seed))


@njit
def xoroshiro128p_next(states: Any, index: int) -> int:
    """Return 64 random bits, and advance ``states[index]``."""
    state = states[index]
    s0, s1 = state["s0"], state["s1"]
    state["s0"], state["s1"] = _step(s0, s1)
    return s0 + s1


@njit
def xoroshiro128p_jump(states: Any, index: int) -> None:
    """Advance ``states[index]`` by 2**64 steps."""
    state = states[index]
    s0, s1 = state["s0"], state["s1"]
    t0 = t1 = uint64(0)
    for word in _JUMP:
        for bit in range(64):
            if (word >> uint64(bit)) & uint64(1):
                t0, t1 = t0 ^ s0, t1 ^ s1
            s0, s1 = _step(s0, s1)
    state["s0"], state["s1"] = t0, t1


@njit
def uint64_to_unit_float64(x: int) -> float:
    """The top 53 bits of `x` as a fraction."""
    fraction = float64(uint64(x) >> uint64(11)) * 2.0**-53
    # It reaches 1 only in a kernel whose floats are narrowed.
    return fraction if fraction < 1 else float64(_BELOW_ONE)


@njit
def uint64_to_unit_float32(x: int) -> float:
    """The top 53 bits of `x` as a fraction, rounded to float32, but never up to 1."""
    # Scaling is exact, so this rounds as a detour through float64 would, and needs none.
    return min(float32(uint64(x) >> uint64(11)) * float32(2.0**-53), _BELOW_ONE)


@njit
def xoroshiro128p_uniform_float32(states: Any, index: int) -> float:
    """Return a float32 between 0 and 1, and advance ``states[index]``."""
    return uint64_to_unit_float32(xoroshiro128p_next(states, index))


@njit
def xoroshiro128p_uniform_float64(states: Any, index: int) -> float:
    """Return a float64 between 0 and 1, and advance ``states[index]``."""
    return uint64_to_unit_float64(xoroshiro128p_next(states, index))


@njit
def xoroshiro128p_normal_float32(states: Any, index: int) -> float:
    """Return a standard normal float32, and advance ``states[index]`` twice."""
    radius = math.sqrt(float32(-2) * math.log(xoroshiro128p_uniform_float32(states, index)))
    return radius * math.cos(float32(2 * math.pi) * xoroshiro128p_uniform_float32(states, index))


@njit
def xoroshiro128p_normal_float64(states: Any, index: int) -> float:
    """Return a standard normal float64, and advance ``states[index]`` twice."""
    # numba.cuda's stream is made from float32 fractions here too.
    radius = math.sqrt(-2.0 * math.log(xoroshiro128p_uniform_float32(states, index)))
    return radius * math.cos(2 * math.pi * xoroshiro128p_uniform_float32(states, index))


# A step is linear over GF(2), so any number of them is a 128 by 128 matrix of bits. It is held
# as the states, two words a row, to which it takes the 128 states that have one bit set.


def _apply(matrix: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Take each row of `states` through `matrix`, with a table for each of its 16 bytes."""
    tables = np.zeros((16, 256, 2), np.uint64)
    for bit, images in enumerate(matrix.reshape(16, 8, 1, 2).swapaxes(0, 1)):
        tables[:, 1 << bit : 2 << bit] = tables[:, : 1 << bit] ^ images
    result = np.zeros_like(states)
    for table, byte in zip(tables, states.astype("<u8", copy=False).view(np.uint8).T, strict=True):
        result ^= table.take(byte, axis=0)
    return result


@functools.cache
def _jumps(power: int) -> np.ndarray:
    """The matrix of 2**`power` jumps."""
    if power == -64:
        bits = np.packbits(np.eye(128, dtype=bool), axis=1, bitorder="little").view("<u8")
        return np.stack(_step.py_func(*bits.T), axis=1)
    return _apply(_jumps(power - 1), _jumps(power - 1))


def init_xoroshiro128p_states_cpu(states: np.ndarray, seed: int, subsequence_start: int) -> None:
    """Fill a host array with the states of consecutive subsequences."""
    start = int(subsequence_start)
    if start < 0:
        raise ValueError(f"subsequence_start must not be negative, got {start}")
    words = np.empty((len(states), 2), np.uint64)
    words[:1] = _splitmix64.py_func(np.array([int(seed) % 2**64], np.uint64))
    for power in range(start.bit_length()):
        if start >> power & 1:
            words[:1] = _apply(_jumps(power), words[:1])
    for power in range(len(words).bit_length()):
        later = words[1 << power : 2 << power]
        later[...] = _apply(_jumps(power), words[: len(later)])
    states["s0"], states["s1"] = words.T


def init_xoroshiro128p_states(
    states: DeviceArray, seed: int, subsequence_start: int = 0, stream: StreamLike = 0
) -> None:
    """Fill a device array with the states of the subsequences from `subsequence_start` on."""
    host = np.empty(states.shape, xoroshiro128p_dtype)
    init_xoroshiro128p_states_cpu(host, seed, subsequence_start)
    states.copy_to_device(host, stream=stream)


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: StreamLike = 0
) -> DeviceArray:
    """Return a device array of `n` states that do not meet within 2**64 steps."""
    states = device_array(n, dtype=xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states
