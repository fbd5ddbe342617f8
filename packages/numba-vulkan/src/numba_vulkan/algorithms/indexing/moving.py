"""Gather and scatter. Elements move as words, whatever their dtype."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_vulkan.algorithms.indexing.visiting import Operand, Selection, offset, visit
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.words import WORDS
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import atomic

#: With this many cells for each index, clearing only those that are used beats clearing all.
_SPARSE = 16


@kernel(narrow=False)
def _copy(arrays: Any, walks: Any, place: Any, extras: Any) -> None:
    arrays[0][offset(walks[0], place)] = arrays[1][offset(walks[1], place)]


@kernel(narrow=False)
def _note_offset(arrays: Any, walks: Any, place: Any, extras: Any) -> None:
    arrays[0][offset(walks[0], place)] = offset(walks[1], place)


@kernel(narrow=False)
def _claim(arrays: Any, walks: Any, place: Any, extras: Any) -> None:
    atomic.max(arrays[0], offset(walks[0], place), offset(walks[1], place))


@kernel(narrow=False)
def _copy_if_last(arrays: Any, walks: Any, place: Any, extras: Any) -> None:
    if arrays[2][offset(walks[2], place)] == offset(walks[3], place):
        _copy(arrays, walks, place, extras)


@planned
def gather(selection: Selection, stream: Stream) -> DeviceArray:
    """The selected elements, as a new array in C order."""
    out = empty(selection.shape, selection.array.dtype, selection.array.device)
    in_words, selected, other = _as_words(selection, out, out.strides)
    visit(_copy, in_words, (other, selected), stream)
    return out


@planned
def scatter(
    selection: Selection, values: DeviceArray, stream: Stream, distinct: bool = False
) -> None:
    """Write `values`, of the array's dtype and broadcast, to the selected elements.

    Of several that go to one element the last stays, as in NumPy. Finding it takes another pass,
    which the promise that the selected elements are `distinct` spares.
    """
    selection, values = detached(selection, values, stream)
    strides = layout.broadcast_strides(values, selection.shape)
    selection, selected, other = _as_words(selection, values, strides)
    # Two places can meet in one element only along the axes that the array does not step along.
    meeting = [k for k, n in enumerate(selection.shape) if n > 1 and not selection.strides[k]]
    if distinct or 0 in selection.shape or not any(other.steps[axis] for axis in meeting):
        visit(_copy, selection, (selected, other), stream)
    else:
        claims = _last_claims(selection, meeting, stream)
        visit(_copy_if_last, selection, (selected, other, *claims), stream)


def offsets(selection: Selection, stream: Stream) -> DeviceArray:
    """For each selected element, how many elements it lies above the lowest that could be."""
    array = selection.array
    out = empty(selection.shape, WORDS[8], array.device)
    noted = Operand(out, out.dtype, selection.beside(out.strides))
    visit(_note_offset, selection, (noted, Operand(None, array.dtype, selection.steps)), stream)
    return out


def detached(
    selection: Selection, values: DeviceArray, stream: Stream
) -> tuple[Selection, DeviceArray]:
    """The same, with copies of whatever a write to the selected array could change."""
    array = selection.array
    if values.overlaps(array):
        values = values.copy("C", stream)
    indices = tuple(
        index.copied(selection.shape, stream) if index.values.overlaps(array) else index
        for index in selection.indices
    )
    return selection._replace(indices=indices), values


def _as_words(
    selection: Selection, other: DeviceArray, strides: Shape
) -> tuple[Selection, Operand, Operand]:
    """The selection with a last axis for an element's words, and the two arrays along it."""
    array, steps = selection.array, selection.steps
    word = WORDS[math.gcd(8, array.itemsize, array.address, other.address, *steps, *strides)]
    if count := array.itemsize // word.itemsize - 1:
        indices = tuple(index._replace(strides=(*index.strides, 0)) for index in selection.indices)
        shape, own = (*selection.shape, count + 1), (*selection.strides, word.itemsize)
        selection, strides = Selection(array, shape, own, indices), (*strides, word.itemsize)
        steps = selection.steps
    return selection, Operand(array, word, steps), Operand(other, word, selection.beside(strides))


def _last_claims(
    selection: Selection, meeting: list[int], stream: Stream
) -> tuple[Operand, Operand]:
    """A cell for each element that indices can pick, with the last turn that picks it; the turns.

    Elements that the indices do not tell apart, such as those of a row, share a cell.
    """
    shape, indices = selection.shape, selection.indices
    varied = [any(index.strides[axis] for index in indices) for axis in range(len(shape))]
    turns = tuple(n if axis in meeting else 1 for axis, n in enumerate(shape))
    cells = tuple(n if varied[axis] and axis not in meeting else 1 for axis, n in enumerate(shape))
    cells += tuple(index.extent for index in indices)
    dtype = WORDS[4 if math.prod(turns) <= 2**32 else 8]
    table = empty((math.prod(cells),), dtype, selection.array.device)
    cell = Operand(table, dtype, _packed_steps(cells, dtype))
    turn = Operand(None, dtype, selection.beside(_packed_steps(turns, dtype)))

    claiming = selection._replace(shape=tuple(map(max, turns, cells)))
    if table.size > _SPARSE * math.prod(claiming.shape):
        visit(_note_offset, claiming, (cell, turn), stream)
    else:
        table.fill(0, stream)
    visit(_claim, claiming, (cell, turn), stream)
    return cell, turn


def _packed_steps(shape: Shape, dtype: np.dtype) -> Shape:
    strides = layout.packed_strides(shape, dtype.itemsize)
    return tuple(step if extent > 1 else 0 for extent, step in zip(shape, strides, strict=True))
