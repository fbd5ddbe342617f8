"""Stable sorting along the last axis, with NaN last."""

from __future__ import annotations

from numba_vulkan.algorithms.planning import planned
from numba_vulkan.algorithms.sorting import bitonic, radix
from numba_vulkan.algorithms.words import WORDS, absent, coding_of, flat
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.device.streams import Stream

#: Positions in a row are words of 32 bits.
_LONGEST_ROW = 2**32 - 1


@planned
def sort(array: DeviceArray, stream: Stream, descending: bool = False) -> DeviceArray:
    """The sorted rows of an array of booleans, integers or floats."""
    out = empty(array.shape, array.dtype, array.device)
    words = flat(out, stream, WORDS[array.itemsize])
    _sort(array, words, absent(words, WORDS[4]), stream, descending)
    return out


@planned
def argsort(
    array: DeviceArray, stream: Stream, descending: bool = False, bits: int | None = None
) -> DeviceArray:
    """uint32 positions that sort each row. With `bits`, all values are in ``[0, 2**bits)``."""
    out = empty(array.shape, WORDS[4], array.device)
    _sort(array, absent(out, WORDS[array.itemsize]), flat(out, stream), stream, descending, bits)
    return out


def _sort(
    array: DeviceArray,
    values: DeviceArray,
    positions: DeviceArray,
    stream: Stream,
    descending: bool,
    bits: int | None = None,
) -> None:
    """Fill the one of `values` and `positions` that is not empty."""
    coding, length = coding_of(array.dtype, descending), array.shape[-1]
    if not array.size:
        return
    if length > _LONGEST_ROW:
        raise ValueError(
            f"cannot sort an axis of {length:,} elements; the limit is {_LONGEST_ROW:,}. "
            "Split the values by size first, and sort each part."
        )
    keys = flat(array, stream, values.dtype)
    if length <= bitonic.TILE:
        bitonic.sort_rows(values, positions, keys, length, coding, stream)
    else:
        bits = bits or 8 * array.itemsize
        radix.sort_rows(values, positions, keys, length, coding, bits, stream)
