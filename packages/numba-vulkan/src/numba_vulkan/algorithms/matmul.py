"""Matrix products: which kernel and which tile a product takes, and its launches.

A long inner dimension is cut into parts that are summed apart. That fills the device when the
result is small, and keeps rounding errors from piling up.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from numba_vulkan.algorithms.choices import Choice
from numba_vulkan.algorithms.elementwise import assign
from numba_vulkan.algorithms.half_products import multiply_halves, suits_cores
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.stacks import Stack, bind, narrowing, new_stack, stack_of
from numba_vulkan.algorithms.tiled_products import (
    ACROSS,
    ADD,
    ALONG,
    ANYHOW,
    SET,
    parts_kernel,
    product_kernel,
)
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.arrays.creation import to_device
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream
from nv_autotune.forks import autotune
from nv_compiler import Features

#: The most terms that a thread adds one after another. A processor's driver may cap its loops.
_LONGEST_SUM, _LONGEST_SUM_ON_CPU = 4096, 512
_MOST_PARTS = 256
#: About this many workgroups keep a large GPU busy.
_ENOUGH_GROUPS = 256


class Sizes(NamedTuple):
    """So many products of `rows` x `terms` by `terms` x `columns`."""

    matrices: int
    rows: int
    columns: int
    terms: int


class Tile(NamedTuple):
    """A workgroup is `down` x `across` threads, of which each sums `rows` x `columns` results."""

    rows: int
    columns: int
    down: int
    across: int
    #: How many terms a slab holds.
    depth: int
    #: It is compiled for each layout of the operands, so that it can load 16 bytes at once.
    wide: bool = False
    #: How a thread goes through its sums, and how many terms it reads ahead of them: 0 or 1. These
    #: change no result, but the driver's use of registers, and with that the time by a tenth.
    order: str = "winding rows"
    ahead: int = 0

    def groups(self, sizes: Sizes) -> int:
        down = -(-sizes.rows // (self.rows * self.down))
        return sizes.matrices * down * -(-sizes.columns // (self.columns * self.across))

    def fits(self, features: Features, itemsize: int) -> bool:
        sides = self.rows * self.down + self.columns * self.across
        nbytes, threads = 2 * self.depth * (sides * itemsize + 32), self.down * self.across
        return nbytes <= features.max_shared_bytes and threads <= features.max_invocations


#: By the size of an element: the tiles for large results and for middling ones, and the one for
#: small results, which fits every device.
_LARGE, _MIDDLING = 4096, 1024
_TILES = {
    (4, _LARGE): (Tile(8, 16, 16, 8, 8, True), Tile(8, 8, 16, 16, 16, True)),
    (4, _MIDDLING): (Tile(8, 4, 8, 16, 16), Tile(4, 4, 16, 16, 8)),
    (8, _LARGE): (Tile(8, 8, 8, 16, 8, True), Tile(4, 8, 16, 8, 8, True)),
    (8, _MIDDLING): (Tile(4, 8, 16, 8, 8), Tile(4, 4, 16, 16, 8)),
    (16, _LARGE): (Tile(4, 4, 16, 16, 8),),
    (16, _MIDDLING): (Tile(4, 4, 8, 16, 4),),
}
_SMALL_TILES = {4: Tile(2, 4, 16, 8, 16), 8: Tile(2, 4, 16, 8, 8), 16: Tile(2, 4, 16, 8, 4)}
#: For a result of few rows, and for one of few columns. Memory bounds such a product, so it takes
#: many small workgroups, which keep many loads in flight.
_THIN, _ENOUGH_THIN_GROUPS = 16, 2048
#: Fewer multiplications than this are not worth the compiling of another tile.
_THIN_FROM = 2**20
_THIN_TILES = {
    itemsize: (Tile(2, 4, 4, 16, depth), Tile(8, 1, 8, 8, depth))
    for itemsize, depth in {4: 16, 8: 8, 16: 8}.items()
}


def _tiles(features: Features, itemsize: int, side: int) -> Tile | None:
    larger = () if features.is_cpu else _TILES[itemsize, side]
    tile = autotune(*larger, _SMALL_TILES[itemsize])
    if tile.wide and tile == larger[0]:
        orders = "winding rows", "rows", "winding columns", "columns"
        tile = tile._replace(order=autotune(*orders), ahead=autotune(1, 0))
    return tile if tile.fits(features, itemsize) else None


def _trial(stream: Stream, itemsize: int, side: int) -> Callable[[Tile], DeviceArray]:
    side = side // (16 if stream.device.features.is_cpu else itemsize // 4)
    a = to_device(np.random.default_rng(0).random((side, side)).astype(f"f{itemsize}"), stream)
    sizes, stack = Sizes(1, side, side, side), stack_of(a, (1, side, side), stream)

    def run(tile: Tile) -> DeviceArray:
        c = new_stack((1, side, side), a)
        multiply(c, stack, stack, sizes, stream, tile=tile)
        return c.data[:: side + 1]

    return run


TILE = Choice("matmul", _tiles, _trial, cases=[case for case in _TILES if case[0] < 16])


@planned
def matmul(a: DeviceArray, b: DeviceArray, stream: Stream) -> DeviceArray:
    """``a @ b`` for arrays of one dtype and two axes or more, whose shapes agree."""
    (rows, terms), columns = a.shape[-2:], b.shape[-1]
    batch = a.shape[:-2]
    if batch != b.shape[:-2]:
        batch = np.broadcast_shapes(batch, b.shape[:-2])
    result = empty((*batch, rows, columns), a.dtype, a.device)
    if not (terms and result.size):
        assign(result, False, stream)
        return result
    if suits_cores(a, b):
        count = math.prod(batch)
        left = stack_of(_spread(a, batch), (count, rows, terms), stream)
        right = stack_of(_spread(b, batch), (count, terms, columns), stream)
        if multiply_halves(result.reshape(count, rows, columns), left, right, terms, stream):
            return result
    working = _working_type(a.dtype)
    a, b = _converted(a, working, stream), _converted(b, working, stream)
    summed = _converted(result, working, None)
    count = math.prod(batch)
    if count > 1 and math.prod(b.shape[:-2]) == 1:
        count, rows, batch = 1, count * rows, None  # type: ignore[assignment]
    if batch:
        a, b = _spread(a, batch), _spread(b, batch)
    multiply(
        stack_of(summed, (count, rows, columns), stream),
        stack_of(a, (count, rows, terms), stream),
        stack_of(b, (count, terms, columns), stream),
        Sizes(count, rows, columns, terms),
        stream,
    )
    if summed._storage is not result._storage:
        assign(result, summed, stream)
    return result


@functools.cache
def _working_type(dtype: np.dtype) -> np.dtype:
    """Integers wrap alike whatever their sign and width. A sum of floats never wraps to False."""
    if dtype.kind in "iu":
        return np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)
    return np.promote_types(dtype, np.float32)


def _converted(array: DeviceArray, dtype: np.dtype, stream: Stream | None) -> DeviceArray:
    """With no stream, the values are not needed."""
    if array.itemsize == dtype.itemsize:
        return array if array.dtype == dtype else array.view(dtype)
    made = empty(array.shape, dtype, array.device)
    if stream is not None:
        assign(made, array, stream)
    return made


def _spread(array: DeviceArray, batch: layout.Shape) -> DeviceArray:
    shape = (*batch, *array.shape[-2:])
    return array._view(shape, layout.broadcast_strides(array, shape))


def multiply(
    c: Stack,
    a: Stack,
    b: Stack,
    sizes: Sizes,
    stream: Stream,
    how: int = SET,
    conjugate: int = 0,
    tile: Tile | None = None,
) -> None:
    """Put ``a @ b`` into `c`. `conjugate` is 1 to conjugate `a` first, and 2 for `b`."""
    count, rows, columns, terms = sizes
    b = b.transposed()
    if abs(c.row) < abs(c.column):  # Neighbouring threads write neighbouring columns.
        c, a, b, rows, columns = c.transposed(), b, a, columns, rows
        sizes, conjugate = Sizes(count, rows, columns, terms), -conjugate % 3
    device, narrow = stream.device, narrowing(c, a, b)
    tile = tile or _tile(sizes, device, c.data.itemsize)
    groups, parts, each = _cut(sizes, tile, device, c.data.itemsize)
    threads = tile.down * tile.across
    for start in range(0, terms, parts * each):
        left = min(terms - start, parts * each)
        used = -(-left // each)
        target = c if used == 1 else new_stack((count * used, rows, columns), c.data)
        lies = [ANYHOW] * 3
        if tile.wide:
            lies = [_lie(a, rows, terms), _lie(b, columns, terms), _lie(target, rows, columns)]
        run, own_how = max(16 // c.data.itemsize, 1), how if used == 1 else SET
        product = product_kernel(*tile[:5], tile.order, tile.ahead, run, *lies, own_how, narrow)
        bind(product, groups * used, threads, stream)(
            target, a, b, rows, columns, left, used, each, conjugate
        )
        if used > 1:
            total = count * rows * columns
            launch = bind(parts_kernel(narrow), -(-total // 128), 128, stream)
            launch(c, target, total, rows, columns, used, how)
        if left < terms - start:
            a, b, how = a.at(0, left), b.at(0, left), how or ADD


def _cut(sizes: Sizes, tile: Tile, device: Device, itemsize: int) -> tuple[int, int, int]:
    """How many tiles cover the result, the parts of a launch, and the terms of a part."""
    groups = tile.groups(sizes)
    # A second launch, to add the parts, costs the host as long as a thread takes for 512 terms.
    most = min(sizes.terms // 128, _MOST_PARTS) if sizes.terms > 512 else 1
    enough = _ENOUGH_THIN_GROUPS if tile in _THIN_TILES[itemsize] else _ENOUGH_GROUPS
    parts = max(min(enough // groups, most), 1)
    longest = _LONGEST_SUM_ON_CPU if device.features.is_cpu else _LONGEST_SUM
    return groups, parts, min(-(-sizes.terms // (parts * tile.depth)) * tile.depth, longest)


def _tile(sizes: Sizes, device: Device, itemsize: int) -> Tile:
    """The largest that fills the device, and lies mostly within the result."""
    results = sizes.matrices * sizes.rows * sizes.columns
    fewer, more = sorted(sizes[1:3])
    if fewer <= _THIN < more and fewer * more * sizes.terms >= _THIN_FROM:
        tile = _THIN_TILES[itemsize][sizes.rows > sizes.columns]
        if tile.fits(device.features, itemsize):
            return tile
    # A few terms leave a large tile's threads waiting for memory at its start and its end.
    for side in (_LARGE, _MIDDLING) if sizes.terms >= 128 else (_MIDDLING,):
        tile = TILE.pick(device, itemsize, side)
        groups = tile.groups(sizes)
        covered = groups * tile.rows * tile.down * tile.columns * tile.across
        if groups * max(sizes.terms // side, 1) >= _ENOUGH_GROUPS // 2 and covered <= 1.3 * results:
            return tile
    return _SMALL_TILES[itemsize]


def _lie(stack: Stack, rows: int, columns: int) -> int:
    lie, step, extent = (ALONG, stack.row, columns)
    if stack.column != 1:
        lie, step, extent = (ACROSS if stack.row == 1 else ANYHOW), stack.column, rows
    common = math.gcd(stack.start, stack.matrix, step, extent) * stack.data.itemsize
    return lie if math.gcd(16, stack.data.address, common) == 16 else ANYHOW
