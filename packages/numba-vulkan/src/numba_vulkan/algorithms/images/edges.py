"""What lies beyond the ends of an axis."""

from __future__ import annotations

from numba_vulkan.launch.dispatcher import jit

#: For an axis ``abc``: a given value; ``aa|abc|cc``; ``ba|abc|cb``; ``cb|abc|ba``; ``bc|abc|ab``.
CONSTANT, NEAREST, REFLECT, MIRROR, WRAP = range(5)


@jit
def inside(index: int, extent: int, edge: int) -> int:
    """The index of the element that stands at `index`, or -1 for the given value."""
    if 0 <= index < extent:
        return index
    if edge == CONSTANT:
        return -1
    if edge == NEAREST or extent == 1:
        return min(max(index, 0), extent - 1)
    period = extent if edge == WRAP else 2 * extent - 2 * (edge == MIRROR)
    index %= period
    return index if index < extent else period - index - (edge == REFLECT)
