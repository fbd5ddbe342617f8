"""Roots of unity, and the factors of lengths."""

from __future__ import annotations

import functools

import numpy as np

from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.devices import Device


@functools.lru_cache(maxsize=1024)
def primes_of(number: int) -> tuple[int, ...]:
    """The prime factors, from the smallest."""
    primes, trial = [], 2
    while trial * trial <= number:
        if number % trial:
            trial += 1
        else:
            primes.append(trial)
            number //= trial
    return (*primes, number) if number > 1 else tuple(primes)


@functools.lru_cache(maxsize=1024)
def split(number: int, limit: int) -> tuple[int, ...]:
    """A few factors of about one size, from the largest. Only a prime is over `limit`."""
    primes, count = primes_of(number), 1
    while True:
        factors = [1] * count
        for prime in reversed(primes):
            factors[factors.index(min(factors))] *= prime
        if all(factor <= limit or factor in primes for factor in factors):
            return tuple(sorted(factors, reverse=True))
        count += 1


def roots(powers: np.ndarray, order: int) -> np.ndarray:
    """``exp(-2j * pi * powers / order)``. Quarter turns are taken out first, and so are exact."""
    quarters, rest = np.divmod(8 * powers + order, 2 * order)
    return (
        np.exp(-0.25j * np.pi * ((rest - order) / order)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    )


def fine_bits(length: int) -> int:
    return length.bit_length() // 2


def convolved(length: int) -> int:
    """The length of the convolution by which Bluestein's method makes a transform."""
    return 1 << (2 * length - 2).bit_length()


def chirp(length: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the points under Bluestein's method, and those of the longer spectrum.

    As jk = (j² + k² - (k - j)²) / 2, a transform is a convolution between two products.
    """
    weights = roots(np.arange(length, dtype=np.int64) ** 2 % (2 * length), 2 * length)
    wrapped = np.zeros(convolved(length), np.complex128)
    wrapped[:length], wrapped[:-length:-1] = weights.conj(), weights[1:].conj()
    return weights, np.fft.fft(wrapped, norm="forward")


@functools.lru_cache(maxsize=256)
def table(radix: int, points: int, length: int, dtype: np.dtype, device: Device) -> DeviceArray:
    """The roots that a pass needs: those of order `points`, and then those of order `length`.

    The latter would be as many as the data. So a power is cut in two, at `fine_bits`, and its root
    is the product of a fine and a coarse one. If a line takes more `points` than its `radix`, its
    `chirp` follows.
    """
    fine = 1 << fine_bits(length)
    powers = np.concatenate([np.arange(fine), np.arange(0, length, fine)])
    parts = [roots(np.arange(points), points), roots(powers, length)]
    parts += chirp(radix) if points > radix else ()
    return uploaded(np.concatenate(parts).astype(dtype), device)


def uploaded(values: np.ndarray, device: Device) -> DeviceArray:
    """A constant that any stream may read from now on. It is no part of a recording."""
    array = empty(values.shape, values.dtype, device)
    # That stream may still have work queued on this memory, and every other one follows it.
    device.default_stream.raw.upload(array._storage.buffer, values, array._offset)
    return array
