"""The names that only mean something inside a kernel."""

from numba_vulkan.frontend.intrinsics import atomic, local, matrix, shared, subgroup
from numba_vulkan.frontend.intrinsics.grid import (
    global_id,
    global_size,
    group_id,
    local_id,
    local_size,
    num_groups,
)
from numba_vulkan.frontend.intrinsics.sync import barrier, fence, group_fence

__all__ = [
    "atomic",
    "barrier",
    "fence",
    "global_id",
    "global_size",
    "group_fence",
    "group_id",
    "local",
    "local_id",
    "local_size",
    "matrix",
    "num_groups",
    "shared",
    "subgroup",
]
