"""A transform along one axis, as a sequence of passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from numba_vulkan.algorithms.choices import Choice
from numba_vulkan.algorithms.fft import general, roots, unrolled
from numba_vulkan.algorithms.fft.passes import Pass, Source, Target, read, write
from numba_vulkan.algorithms.fft.unrolled import Workgroup
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.planning import planned, unchanging
from numba_vulkan.algorithms.stacks import Stack, bind, narrowing, new_stack, stack_of
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.arrays.creation import to_device
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher
from nv_autotune.forks import autotune
from nv_compiler import Features

Half = Literal["source", "result"] | None

#: Beyond this many terms in all, a prime factor's plain sums cost more than Bluestein's method.
_MOST_TERMS = 2**25
#: From this many points on, a kernel is compiled for each radix.
UNROLLED_POINTS = 2**18
_PRECISIONS = {char: (np.dtype(char), np.dtype(char.upper())) for char in "fd"}


class _Step(NamedTuple):
    work: Pass
    table: DeviceArray


class _Route(NamedTuple):
    """How ``(matrices, length, columns)`` points are transformed."""

    shape: tuple[int, int, int]
    #: It is None for a small array, which takes the general kernel.
    group: Workgroup | None
    steps: tuple[_Step, ...]
    #: Under Bluestein's method, the weights of the points and those of the longer spectrum.
    chirp: tuple[DeviceArray, ...] = ()


def _workgroups(features: Features, itemsize: int) -> Workgroup | None:
    usual = Workgroup(min(256, features.max_invocations), 16)
    group = usual if features.is_cpu else autotune(usual, Workgroup(128, 16), Workgroup(512, 8))
    return group if group.threads <= features.max_invocations else None


def _trial(stream: Stream, itemsize: int) -> Callable[[Workgroup], DeviceArray]:
    plane = np.random.default_rng(0).standard_normal((4096, 4096), np.float32)
    a = to_device(plane.astype(f"c{itemsize}"), stream)

    def run(group: Workgroup) -> DeviceArray:
        rows = transform(a, 1, 4096, stream, group=group)
        return transform(rows, 0, 4096, stream, scale=2**-12, group=group)[::512]

    return run


WORKGROUP = Choice("fft", _workgroups, _trial, cases=[(8,), (16,)])


@planned
def transform(
    array: DeviceArray,
    axis: int,
    length: int,
    stream: Stream,
    half: Half = None,
    inverse: bool = False,
    scale: float = 1.0,
    group: Workgroup | None = None,
) -> DeviceArray:
    """The transform of `length` points, to which the axis is cut or padded. It is in C order.

    The elements are floats or complex numbers of single or double precision. `half` says which
    side holds just the first half of a symmetric spectrum; the other side is then real.
    """
    shape = math.prod(array.shape[:axis]), length, math.prod(array.shape[axis + 1 :])
    real, dtype = _PRECISIONS[array.dtype.char.lower()]
    group = group or WORKGROUP.pick(stream.device, dtype.itemsize)
    if (route := _direct(shape, dtype, stream.device, group)) is None:
        # These tables are as large as the data, so few of them are kept.
        chirp = _chirp(length, dtype, stream.device)
        longer = _direct((shape[0], len(chirp[1]), shape[2]), dtype, stream.device, group)
        assert longer, "a power of 2 has a route"
        route = longer._replace(shape=shape, chirp=chirp)
    (count, _, columns), given = shape, array.shape[axis]
    rows = length // 2 + 1 if half == "result" else length
    whole = (*array.shape[:axis], rows, *array.shape[axis + 1 :])
    result = empty(whole, real if half == "source" else dtype, array.device)
    if result.size:
        # The inverse is the conjugate of the transform of the conjugate.
        stack = stack_of(array, (count, given, columns), stream)
        source = Source(stack, min(given, length), half == "source", inverse)
        target = Target(
            stack_of(result, (count, rows, columns), stream), rows, real.type(scale), inverse
        )
        (_by_chirp if route.chirp else _in_passes)(source, target, route, stream)
    return result


def _in_passes(source: Source, target: Target, route: _Route, stream: Stream) -> None:
    run = functools.partial(unrolled.run, route.group) if route.group else general.run
    for work, table in route.steps:
        into = target
        if work.done * work.radix < work.length:
            stack = new_stack((route.shape[0], work.length, work.columns), table)
            into = _plain(stack, work.length, target)
        run(source, into, work, unchanging(table), stream)
        source = Source(into.stack, work.length)


@functools.lru_cache(maxsize=256)
def _direct(
    shape: tuple[int, int, int], dtype: np.dtype, device: Device, group: Workgroup
) -> _Route | None:
    """It is None if a prime factor of the length is too large for a workgroup."""
    count, length, columns = shape
    size, prime = math.prod(shape), max(roots.primes_of(length), default=1)
    if large := size >= UNROLLED_POINTS:
        room = group.capacity(device, dtype.itemsize)
        # Lines whose points lie apart are taken several at a time, so that accesses are wide.
        at_once = unrolled.points_for(length) * min(columns, 32 // dtype.itemsize) <= room
        radices = (length,) if at_once else roots.split(length, room * dtype.itemsize // 64)
    else:
        room = general.capacity(dtype.itemsize)
        radices = roots.split(length, room)
    points = tuple(map(unrolled.points_for, radices)) if large else radices
    if max(points) > room or (not large and size * prime > _MOST_TERMS):
        return None
    steps, done = [], 1
    for radix, held in zip(radices, points, strict=True):
        spacing, bits = length // radix, roots.fine_bits(length)
        work = Pass(length, columns, radix, spacing, count * spacing * columns, done, bits)
        steps.append(_Step(work, roots.table(radix, held, length, dtype, device)))
        done *= radix
    return _Route(shape, group if large else None, tuple(steps))


def _plain(stack: Stack, rows: int, like: Target) -> Target:
    return Target(stack, rows, type(like.scale)(1))


def _by_chirp(source: Source, target: Target, route: _Route, stream: Stream) -> None:
    """Bluestein's method, for a length that no workgroup can convolve."""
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
def _chirp(length: int, dtype: np.dtype, device: Device) -> tuple[DeviceArray, ...]:
    """These are constants of the length, so the host works them out, in double precision."""
    return tuple(roots.uploaded(part.astype(dtype), device) for part in roots.chirp(length))


def forget_tables() -> None:
    """Let go of the constants that are kept for the lengths last used."""
    _direct.cache_clear()
    roots.table.cache_clear()
    _chirp.cache_clear()


def _weigh(
    source: Source, target: Target, weights: DeviceArray, shape: tuple[int, int, int], on: Stream
) -> None:
    size = math.prod(shape)
    launch = bind(_weighing(narrowing(source.stack, target.stack)), -(-size // 128), 128, on)
    launch(source, target, unchanging(weights), size, shape[2])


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
