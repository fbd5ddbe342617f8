"""Copies between device arrays whose strides differ."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_vulkan.algorithms.elementwise import assign
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.kinds import INDEX_LIMIT
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.grid import global_id, global_size

_MOST_THREADS = 2**22
_GROUP = 128


def strided_copy(target: Any, source: Any) -> None:
    for i in range(global_id(0), target.size, global_size(0)):
        target.flat[i] = source.flat[i]


_narrow = kernel(strided_copy)
_wide = kernel(strided_copy, narrow=False)


def copy_strided(target: DeviceArray, source: DeviceArray, stream: Stream) -> None:
    """Elements move as words, so that a few kernels serve every dtype and alignment."""
    places = (target.address, source.address, *target.strides, *source.strides)
    word = math.gcd(4, target.itemsize, *places)
    # Neighbouring threads then write neighbouring cells.
    axes = layout.by_stride(target)
    walk = layout.merged(
        (*layout.pick(target.shape, axes), target.itemsize // word),
        (*layout.pick(target.strides, axes), word),
        (*layout.pick(source.strides, axes), word),
    )
    shape, written, read = zip(*walk or [(1, word, word)], strict=True)
    dtype, size = np.dtype(f"u{word}"), math.prod(shape)
    target, source = target._view(shape, written, dtype), source._view(shape, read, dtype)
    if target._storage.foreign or source._storage.foreign:
        # Only an ordinary launch brings a CUDA library's memory to the device and back.
        copy = _narrow if size < INDEX_LIMIT else _wide
        copy.forall(min(size, _MOST_THREADS), local_size=_GROUP, stream=stream)(target, source)
    else:
        assign(target, source, stream)
