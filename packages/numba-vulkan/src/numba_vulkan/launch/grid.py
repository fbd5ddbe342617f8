"""A launch's geometry: reading it, checking it against a device, and what it says of the kernel."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import nv_runtime
from numba_vulkan.arrays.kinds import INDEX_LIMIT
from nv_compiler.options import CUDA_LOCAL_SIZE, CUDA_THREADS

Triple = tuple[int, int, int]

#: With this many threads a GPU stays full when each invocation takes on several.
DENSE_THREADS = 2**20
#: With fewer than this many, its multiprocessors have too few to hide their latency.
SPARSE_THREADS = 2**16
#: A large GPU holds this many at once. Up to there, invocations that idle delay no others.
_RESIDENT_THREADS = 2**18


def axes(name: str, value: Any, least: int) -> tuple[int, ...]:
    """One to three integers, from an integer or a sequence."""
    if getattr(value, "ndim", 0) > 1 or math.prod(getattr(value, "shape", ())) > 3:
        raise TypeError(
            f"{name} must be 1, 2 or 3 integers, got an array of shape {value.shape}. The grid "
            "comes before the arguments: kernel.forall(n)(...) or kernel[groups, local](...)."
        )
    given = list(value) if getattr(value, "ndim", isinstance(value, tuple | list)) else [value]
    if not 1 <= len(given) <= 3:
        raise ValueError(f"{name} must be a sequence of 1, 2 or 3 integers, got {given}")
    try:
        counts = tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(
            f"{name} must be a sequence of integers, got {given}. To divide and round up, write "
            "(n + size - 1) // size."
        ) from None
    if min(counts) < least:
        raise ValueError(f"{name} must be at least {least} along each axis, got {given}")
    return counts


def triple(counts: tuple[int, ...]) -> Triple:
    x, y, z, *_ = *counts, 1, 1
    return x, y, z


class Shaping(NamedTuple):
    """What a grid decides of a kernel's compilation. Most grids of one workgroup size agree."""

    local_size: Triple
    shared: int
    small: bool
    split_grid: bool
    merge: int | None
    sparse_grid: bool
    span: int
    #: The workgroup of a module that would serve other sizes too, or 0 if the grid needs its own.
    capacity: int


def shaping(
    groups: Triple, local_size: Triple, shared: int, merge: int | None, device: nv_runtime.Features
) -> Shaping:
    extents = [count * size for count, size in zip(groups, local_size, strict=True)]
    threads = math.prod(extents)
    shareable = merge is None and threads < DENSE_THREADS
    if merge is None and (device.is_cpu or threads < DENSE_THREADS):
        merge = 1
    # Groups along x may share a workgroup, as long as few workgroups lie at the ends of a row,
    # where threads idle or part ways.
    spans = (span for span in (16, 8, 4, 2, 1) if span * 6 <= groups[0] or span == 1)
    return Shaping(
        local_size=local_size,
        shared=shared,
        small=max(extents) < INDEX_LIMIT,
        split_grid=any(map(operator.gt, groups, device.max_groups)),
        merge=merge,
        sparse_grid=threads < SPARSE_THREADS and not device.is_cpu,
        span=next(spans) if merge is None else 16,
        capacity=_capacity(math.prod(groups), math.prod(local_size), device) if shareable else 0,
    )


def _capacity(groups: int, threads: int, device: nv_runtime.Features) -> int:
    """The threads of a group in whole warps, or in fours of them where that costs little."""
    tight, roomy = (-(-threads // step) * step for step in (32, 128))
    is_cheap = not device.is_cpu and (groups * roomy <= _RESIDENT_THREADS or 3 * roomy <= 4 * tight)
    capacity = roomy if is_cheap else tight
    return capacity if capacity <= min(device.max_invocations, device.max_local_size[0]) else 0


def excess(
    groups: Triple, local_size: Triple, device: nv_runtime.Device, cuda_sizes: bool
) -> str | None:
    """What the grid has too much of, and what to do about it."""
    most, by_axis = device.features.max_invocations, device.features.max_local_size
    threads = math.prod(local_size)
    if cuda_sizes and threads <= CUDA_THREADS and local_size[2] <= CUDA_LOCAL_SIZE[2]:
        most, by_axis = CUDA_THREADS, CUDA_LOCAL_SIZE
    if threads > most:
        return f"{threads:,} threads in a group; {device.name} allows {most:,}. Use smaller groups."
    for axis, size, limit in zip("xyz", local_size, by_axis, strict=True):
        if size > limit:
            return (
                f"groups of {size:,} threads along {axis}; {device.name} allows {limit:,}. "
                "Use smaller groups, or another axis."
            )
    for axis, count in zip("xyz", groups, strict=True):
        if count >= INDEX_LIMIT:
            return (
                f"{count:,} groups along {axis}; the limit is {INDEX_LIMIT - 1:,}. "
                "Use larger groups, or let each thread loop."
            )
    return None


def at_most(count: int, workgroups: Triple) -> Triple:
    """The extents of a part of the grid that has no more than `count` workgroups."""
    x = min(workgroups[0], count)
    y = min(workgroups[1], count // x)
    return x, y, min(workgroups[2], count // (x * y))
