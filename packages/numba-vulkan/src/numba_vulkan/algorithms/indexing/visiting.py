"""The one kernel that visits selected elements, and does an action at each.

A thread has a place: its coordinates in the selection's shape, followed by the indices that it
has loaded and checked. Each array is passed flat, with a walk: a step for each part of a place,
and then the offset of the place of zeros. So strides and broadcasting cost no compilation.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numba_vulkan.algorithms.indexing.bounds import IndexingDispatcher, calling_line
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.words import GROUP, groups_for
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import local
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher


class Index(NamedTuple):
    """An array of signed integers that picks along one axis."""

    values: DeviceArray
    #: Its strides along the selection's axes.
    strides: Shape
    #: The extent and stride of the axis that it picks along, and its number in an error.
    extent: int
    stride: int
    axis: int

    def copied(self, shape: Shape, stream: Stream) -> Index:
        """The same in new memory without gaps, for a selection of this shape."""
        stored = tuple(n if step else 1 for n, step in zip(shape, self.strides, strict=True))
        copy = self.values._view(stored, self.strides).copy("C", stream)
        return self._replace(values=copy, strides=layout.broadcast_strides(copy, shape))


class Selection(NamedTuple):
    """Elements of `array`, arranged in `shape`. All the indices have one dtype."""

    array: DeviceArray
    shape: Shape
    #: The array's strides along the selection's axes: 0 where only indices lead through it.
    strides: Shape
    indices: tuple[Index, ...]

    @property
    def arrays(self) -> list[DeviceArray]:
        return [self.array, *[index.values for index in self.indices]]

    @property
    def pattern(self) -> Hashable:
        """All that a visit depends on, but for the arrays."""
        return calling_line(), self.shape, self.strides, *[index[1:] for index in self.indices]

    @property
    def steps(self) -> Shape:
        """The array's bytes for each part of a place."""
        return self.strides + tuple(index.stride for index in self.indices)

    def beside(self, strides: Shape) -> Shape:
        """The same for another array, of the selection's shape."""
        return strides + (0,) * len(self.indices)


class Operand(NamedTuple):
    """What an action reads or writes: memory from `array`'s first element on, seen as `dtype`."""

    array: DeviceArray | None
    dtype: np.dtype
    #: Bytes for each part of a place. With no array, the action uses the offset as a number.
    steps: Shape


def visit(
    action: VulkanDispatcher,
    selection: Selection,
    operands: Sequence[Operand],
    stream: Stream,
    *extras: object,
) -> None:
    """Run ``action(arrays, walks, place, extras)`` for each selected element.

    `arrays` has the operands that have an array, and `walks` all of them. An index out of bounds
    raises `IndexError` by the next wait, and its action is not run.
    """
    if 0 in selection.shape:
        _only_check(selection, stream)
        return
    indices = list(selection.indices)
    for k, index in enumerate(indices):
        if not index.extent:
            raise IndexError(f"cannot take from axis {index.axis}, whose size is 0")
        # A walk counts whole elements, and the steps of a packed record's field may not be such.
        if math.gcd(*index.strides) % index.values.itemsize:
            indices[k] = index.copied(selection.shape, stream)
    bounds = tuple((index.extent, index.axis) for index in indices)
    every = [*operands]
    every += [Operand(i.values, i.values.dtype, selection.beside(i.strides)) for i in indices]
    units = tuple((operand.dtype.itemsize, operand.steps) for operand in every)
    size, shape, walks, spans = _plan(selection.shape, bounds, units)
    views = [
        _spanning(array, dtype, *span)
        for (array, dtype, _), span in zip(every, spans, strict=True)
        if array is not None
    ]
    count = len(indices)
    launch = _visitor(action, len(shape), count, size < 2**32)[groups_for(size), GROUP, stream]
    arrays, index_arrays = tuple(views[:-count]), tuple(views[-count:])
    own, line = walks[:-count], calling_line()
    launch(arrays, own, index_arrays, walks[-count:], bounds, shape, size, line, extras)


@kernel(narrow=False)
def _nothing(arrays: Any, walks: Any, place: Any, extras: Any) -> None:
    pass


def _only_check(selection: Selection, stream: Stream) -> None:
    """No element is selected, and yet an index out of bounds is an error, as in NumPy."""
    if all(index.values.size for index in selection.indices):
        visit(
            _nothing, selection._replace(shape=tuple(n or 1 for n in selection.shape)), (), stream
        )


def _spanning(array: DeviceArray, dtype: np.dtype, start: int, count: int) -> DeviceArray:
    unit = dtype.itemsize
    if not start and array.shape == (count,) and array.strides == (unit,) and array.dtype == dtype:
        return array
    return array._view((count,), (unit,), dtype, start * unit)


@functools.lru_cache(maxsize=1024)
def _plan(
    shape: Shape, bounds: tuple[tuple[int, int], ...], operands: tuple[tuple[int, Shape], ...]
) -> tuple[int, Shape, tuple[Shape, ...], list[tuple[int, int]]]:
    """The size, the fewest axes that serve, and each operand's walk and span of elements."""
    ndim = len(shape)
    axes = layout.merged(shape, *(steps[:ndim] for _, steps in operands))
    extents, *strides = zip(*axes or [(1,) + (0,) * len(operands)], strict=True)
    limits = (*extents, *(extent for extent, _ in bounds))
    walks, spans = [], []
    for (unit, given), along_axes in zip(operands, strides, strict=True):
        steps = [step // unit for step in (*along_axes, *given[ndim:])]
        reaches = [step * (limit - 1) for step, limit in zip(steps, limits, strict=True)]
        start = sum(reach for reach in reaches if reach < 0)
        walks.append((*steps, -start))
        spans.append((start, sum(map(abs, reaches)) + 1))
    return math.prod(extents), extents, tuple(walks), spans


@kernel(narrow=False)
def offset(walk: Any, place: Any) -> Any:
    total = walk[-1]
    for k in range(len(walk) - 1):
        total += walk[k] * place[k]
    return np.uint64(total)


@functools.cache
def _visitor(action: VulkanDispatcher, ndim: int, count: int, small: bool) -> VulkanDispatcher:
    unsigned = np.uint32 if small else np.uint64

    @kernel(narrow=False)
    def index_with_arrays(
        arrays: Any, walks: Any, indices: Any, index_walks: Any, bounds: Any, shape: Any, size: Any,
        line: Any, extras: Any,
    ) -> None:  # fmt: skip
        if global_id(0) >= size:
            return
        place, rest = local.array(ndim + count, np.int64), unsigned(global_id(0))
        for axis in range(ndim - 1, 0, -1):
            extent = unsigned(shape[axis])
            outer = unsigned(rest // extent)
            place[axis], rest = unsigned(rest - outer * extent), outer
        place[0] = rest
        for k in range(count):
            place[ndim + k] = 0
        for k in range(count):
            (limit, number), given = bounds[k], np.int64(indices[k][offset(index_walks[k], place)])
            index = given + limit if given < 0 else given
            if np.uint64(index) >= np.uint64(limit):
                raise IndexError(given, number, limit, line)
            place[ndim + k] = index
        action(arrays, walks, place, extras)

    return IndexingDispatcher(index_with_arrays.py_func, index_with_arrays.targetoptions)
