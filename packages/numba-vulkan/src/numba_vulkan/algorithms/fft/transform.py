"""A transform along one axis, as a sequence of passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Literal, NamedTuple

import numpy as np

from numba_vulkan.algorithms.fft import general, roots, unrolled
from numba_vulkan.algorithms.fft.passes import Pass, Source, Target, read, write
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.stacks import Stack, bind, narrowing, new_stack, stack_of
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher

Half = Literal["source", "result"] | None

#: Beyond this prime factor, sums of that many terms cost more than Bluestein's three transforms.
_LARGEST_PRIME = 127
#: From this many points on, a kernel is compiled for each radix.
UNROLLED_POINTS = 2**18
_PRECISIONS = {char: (np.dtype(char), np.dtype(char.upper())) for char in "fd"}


class _Step(NamedTuple):
    run: Callable[..., None]
    work: Pass
    table: DeviceArray
    radix: int


class _Route(NamedTuple):
    """How ``(matrices, length, columns)`` points are transformed."""

    shape: tuple[int, int, int]
    steps: tuple[_Step, ...]
    #: Under Bluestein's method, the weights of the points and those of the longer spectrum.
    chirp: tuple[DeviceArray, ...]

    @property
    def arrays(self) -> list[DeviceArray]:
        return [*(step.table for step in self.steps), *self.chirp]

    @property
    def pattern(self) -> Hashable:
        return self.shape, self.steps[0].run


def transform(
    array: DeviceArray,
    axis: int,
    length: int,
    stream: Stream,
    *,
    half: Half = None,
    inverse: bool = False,
    scale: float = 1.0,
) -> DeviceArray:
    """The transform of `length` points, to which the axis is cut or padded. It is in C order.

    The elements are floats or complex numbers of single or double precision. `half` says which
    side holds just the first half of a symmetric spectrum; the other side is then real.
    """
    shape = math.prod(array.shape[:axis]), length, math.prod(array.shape[axis + 1 :])
    dtype = _PRECISIONS[array.dtype.char.lower()][1]
    # The tables of Bluestein's method are as large as the data, so few of them are kept.
    if _largest_prime(length) <= _LARGEST_PRIME:
        route = _Route(shape, _steps(shape, dtype, stream.device), ())
    else:
        chirp = _chirp(length, dtype, stream.device)
        route = _Route(
            shape, _steps((shape[0], len(chirp[1]), shape[2]), dtype, stream.device), chirp
        )
    return _follow(route, array, axis, half, inverse, scale, stream)


@planned
def _follow(
    route: _Route,
    array: DeviceArray,
    axis: int,
    half: Half,
    inverse: bool,
    scale: float,
    on: Stream,
) -> DeviceArray:
    (count, length, columns), given = route.shape, array.shape[axis]
    real, dtype = _PRECISIONS[array.dtype.char.lower()]
    rows = length // 2 + 1 if half == "result" else length
    shape = (*array.shape[:axis], rows, *array.shape[axis + 1 :])
    result = empty(shape, real if half == "source" else dtype, array.device)
    if result.size:
        # The inverse is the conjugate of the transform of the conjugate.
        stack = stack_of(array, (count, given, columns), on)
        source = Source(stack, min(given, length), half == "source", inverse)
        target = Target(
            stack_of(result, (count, rows, columns), on), rows, real.type(scale), inverse
        )
        (_by_chirp if route.chirp else _in_passes)(source, target, route, on)
    return result


def _in_passes(source: Source, target: Target, route: _Route, stream: Stream) -> None:
    for run, work, table, radix in route.steps:
        into = target
        if work.done * radix < work.length:
            stack = new_stack((route.shape[0], work.length, work.columns), table)
            into = _plain(stack, work.length, target)
        run(source, into, work, table, radix, stream)
        source = Source(into.stack, work.length)


@functools.lru_cache(maxsize=256)
def _steps(shape: tuple[int, int, int], dtype: np.dtype, device: Device) -> tuple[_Step, ...]:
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
    steps, done = [], 1
    for radix in radices:
        spacing = length // radix
        work = Pass(
            length, columns, spacing, count * spacing * columns, done, roots.fine_bits(length)
        )
        run = unrolled.run if large and _has_butterflies(radix) else general.run
        steps.append(_Step(run, work, roots.table(radix, length, dtype, device), radix))
        done *= radix
    return tuple(steps)


def _largest_prime(number: int) -> int:
    return max(roots.primes_of(number), default=1)


def _has_butterflies(radix: int) -> bool:
    return _largest_prime(radix) <= unrolled.LARGEST_PRIME


def _fits(radix: int, large: bool, dtype: np.dtype) -> bool:
    return (large and _has_butterflies(radix)) or radix <= general.capacity(dtype.itemsize)


def _plain(stack: Stack, rows: int, like: Target) -> Target:
    return Target(stack, rows, type(like.scale)(1))


def _by_chirp(source: Source, target: Target, route: _Route, stream: Stream) -> None:
    """As jk = (j² + k² - (k - j)²) / 2, a transform is a convolution between two products."""
    (count, length, columns), shape, (chirp, spectrum) = route.shape, route.shape, route.chirp
    longer = count, len(spectrum), columns
    padded, spread = new_stack(shape, chirp), new_stack(longer, chirp)
    short, long = _plain(padded, length, target), _plain(spread, len(spectrum), target)
    _weigh(source, short, chirp, shape, stream)
    _in_passes(Source(padded, length), long, route, stream)
    weighed = _plain(new_stack(longer, chirp), long.rows, target)
    _weigh(Source(spread, long.rows), weighed, spectrum, longer, stream)
    back = Source(weighed.stack, long.rows, conjugated=True)
    _in_passes(back, short._replace(conjugated=True), route, stream)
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
    _steps.cache_clear()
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
