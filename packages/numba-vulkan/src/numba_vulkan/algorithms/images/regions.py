"""Connected regions, by rounds of hooking and shortcutting in a forest of elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numba_vulkan.algorithms.elementwise import assign
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.algorithms.stacks import bind
from numba_vulkan.arrays.array import DeviceArray, empty
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import atomic
from numba_vulkan.frontend.intrinsics.grid import global_id

_THREADS = 128
#: How far a thread climbs toward its root in one launch.
_CLIMB = 16


def find_roots(parents: DeviceArray, shape: Shape, steps: Sequence[Shape], stream: Stream) -> None:
    """Make each element name the first of its region. `steps` lead to an element's neighbours.

    `parents` is flat int32, and holds each element's own index, or -1 for the background.
    """
    changed = empty((1,), parents.dtype, parents.device)
    launch = bind(_hook, -(-parents.size // _THREADS), _THREADS, stream)
    while parents.size and steps:
        assign(changed, 0, stream)
        for step in steps:
            launch(parents, shape, step, changed)
        if not changed.copy_to_host(stream=stream)[0]:
            return


@kernel
def _hook(parents: np.ndarray, shape: Shape, step: Shape, changed: np.ndarray) -> None:
    """Parents only ever decrease, and stay in the region, so a stale one does no harm."""
    cell = global_id(0)
    if cell >= len(parents) or parents[cell] < 0:
        return
    parent = root = parents[cell]
    for _ in range(_CLIMB):
        root = parents[root]
    if root != parent:
        atomic.min(parents, cell, root)
        changed[0] = 1
    rest, neighbour, stride = cell, 0, 1
    for axis in range(len(shape) - 1, -1, -1):
        rest, index = divmod(rest, shape[axis])
        if not 0 <= index + step[axis] < shape[axis]:
            return
        neighbour, stride = neighbour + (index + step[axis]) * stride, stride * shape[axis]
    other = parents[neighbour]
    if other >= 0 and other != root:
        atomic.min(parents, max(root, other), min(root, other))
        changed[0] = 1
