"""A transform along one axis, as a sequence of passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from numba_vulkan.algorithms.fft import general, roots, unrolled
from numba_vulkan.algorithms.fft.passes import Pass, Source, Target, read, write
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.stacks import Stack, bind, narrowing, new_stack, stack_of
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: Beyond this prime factor, sums of that many terms cost more than Bluestein's three transforms.
_LARGEST_PRIME = 127
#: From this many points on, a kernel is compiled for each radix.
UNROLLED_POINTS = 2**18
_PRECISIONS = {char: (np.dtype(char), np.dtype(char.upper())) for char in "fd"}


def transform(
    array: DeviceArray,
    axis: int,
    length: int,
    stream: Stream,
    *,
    half: Literal["source", "result"] | None = None,
    inverse: bool = False,
    scale: float = 1.0,
) -> DeviceArray:
    """The transform of `length` points, to which the axis is cut or padded. It is in C order.

    The elements are floats or complex numbers of single or double precision. `half` says which
    side holds just the first half of a symmetric spectrum; the other side is then real.
    """
    real, dtype = _PRECISIONS[array.dtype.char.lower()]
    rows = length // 2 + 1 if half == "result" else length
    before, given, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    result = empty((*before, rows, *after), real if half == "source" else dtype, array.device)
    if result.size:
        count, columns = math.prod(before), math.prod(after)
        # The inverse is the conjugate of the transform of the conjugate.
        stack = stack_of(array, (count, given, columns), stream)
        source = Source(stack, min(given, length), half == "source", inverse)
        stack = stack_of(result, (count, rows, columns), stream)
        target = Target(stack, rows, real.type(scale), inverse)
        smooth = max(roots.primes_of(length), default=1) <= _LARGEST_PRIME
        (_in_passes if smooth else _by_chirp)(
            source, target, (count, length, columns), dtype, stream
        )
    return result


def _in_passes(
    source: Source, target: Target, shape: tuple[int, int, int], dtype: np.dtype, stream: Stream
) -> None:
    for run, work, table, radix in _passes(shape, dtype, stream.device):
        is_last = work.done * radix == work.length
        into = target if is_last else _plain(new_stack(shape, table), work.length, target)
        run(source, into, work, table, radix, stream)
        source = Source(into.stack, work.length)


@functools.lru_cache(maxsize=256)
def _passes(
    shape: tuple[int, int, int], dtype: np.dtype, device: Device
) -> list[tuple[Callable[..., None], Pass, DeviceArray, int]]:
    count, length, columns = shape
    large = count * length * columns >= UNROLLED_POINTS
    room = unrolled.capacity(device, dtype.itemsize) if large else general.capacity(dtype.itemsize)
    # Lines whose points lie apart are taken several at a time, so that accesses are 32 bytes wide.
    if length * (min(columns, 32 // dtype.itemsize) if large else 1) <= room:
        radices: tuple[int, ...] = (length,)
    else:
        radices = roots.split(length, room * dtype.itemsize // 64 if large else room)
    if not all(_fits(radix, large, dtype) for radix in radices):
        radices = roots.split(length, general.capacity(dtype.itemsize) // 2)
    passes, done = [], 1
    for radix in radices:
        spacing = length // radix
        work = Pass(
            length, columns, spacing, count * spacing * columns, done, roots.fine_bits(length)
        )
        run = unrolled.run if large and _has_butterflies(radix) else general.run
        passes.append((run, work, roots.table(radix, length, dtype, device), radix))
        done *= radix
    return passes


def _has_butterflies(radix: int) -> bool:
    return max(roots.primes_of(radix), default=1) <= unrolled.LARGEST_PRIME


def _fits(radix: int, large: bool, dtype: np.dtype) -> bool:
    return (large and _has_butterflies(radix)) or radix <= general.capacity(dtype.itemsize)


def _plain(stack: Stack, rows: int, like: Target) -> Target:
    return Target(stack, rows, type(like.scale)(1))


def _by_chirp(
    source: Source, target: Target, shape: tuple[int, int, int], dtype: np.dtype, stream: Stream
) -> None:
    """As jk = (j² + k² - (k - j)²) / 2, a transform is a convolution between two products."""
    count, length, columns = shape
    chirp, spectrum = _chirp(length, dtype, stream.device)
    longer = count, len(spectrum), columns
    padded, spread = new_stack(shape, chirp), new_stack(longer, chirp)
    short, long = _plain(padded, length, target), _plain(spread, len(spectrum), target)
    _weigh(source, short, chirp, shape, stream)
    _in_passes(Source(padded, length), long, longer, dtype, stream)
    weighed = _plain(new_stack(longer, chirp), long.rows, target)
    _weigh(Source(spread, long.rows), weighed, spectrum, longer, stream)
    back = Source(weighed.stack, long.rows, conjugated=True)
    _in_passes(back, short._replace(conjugated=True), longer, dtype, stream)
    _weigh(Source(padded, length), target, chirp, shape, stream)


@functools.lru_cache(maxsize=8)
def _chirp(length: int, dtype: np.dtype, device: Device) -> tuple[DeviceArray, DeviceArray]:
    """The weights of the points, and those of the convolution's spectrum.

    These are constants of the length, so the host works them out, in double precision.
    """
    chirp = roots.roots(np.arange(length, dtype=np.int64) ** 2 % (2 * length), 2 * length)
    wrapped = np.zeros(1 << (2 * length - 2).bit_length(), np.complex128)
    wrapped[:length], wrapped[:-length:-1] = chirp.conj(), chirp[1:].conj()
    spectrum = np.fft.fft(wrapped, norm="forward")
    return roots.uploaded(chirp.astype(dtype), device), roots.uploaded(
        spectrum.astype(dtype), device
    )


def forget_tables() -> None:
    """Let go of the constants that are kept for the lengths last used."""
    _passes.cache_clear()
    roots.table.cache_clear()
    _chirp.cache_clear()


def _weigh(
    source: Source, target: Target, weights: DeviceArray, shape: tuple[int, int, int], on: Stream
) -> None:
    size = math.prod(shape)
    launch = bind(_weighing(narrowing(source.stack, target.stack)), -(-size // 128), 128, on)
    launch(source, target, weights, size, shape[2])


@functools.cache
def _weighing(narrow: bool | str) -> VulkanDispatcher:
    @kernel(narrow=narrow, fastmath={"contract"})
    def weigh(source: Source, target: Target, weights: np.ndarray, size: int, columns: int) -> None:
        if global_id(0) < size:
            rest, column = divmod(global_id(0), columns)
            matrix, row = divmod(rest, len(weights))
            value = read(source, len(weights), matrix, row, column)
            write(target, matrix, row, column, value * weights[row])

    return weigh
