"""The kernel that copies between device arrays whose strides differ."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.kinds import INDEX_LIMIT
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics.grid import global_id, global_size
from numba_vulkan.launch.dispatcher import jit

_MOST_THREADS = 2**22
_GROUP = 128


def strided_copy(target: Any, source: Any) -> None:
    for i in range(global_id(0), target.size, global_size(0)):
        target.flat[i] = source.flat[i]


_narrow = jit(strided_copy, narrow="ints")
_wide = jit(strided_copy, narrow=False)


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
    kernel = _narrow if size < INDEX_LIMIT else _wide
    launch = kernel.forall(min(size, _MOST_THREADS), local_size=_GROUP, stream=stream)
    launch(target._view(shape, written, dtype), source._view(shape, read, dtype))
