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
from numba_vulkan.frontend.intrinsics.vectors import mat2, mat3, mat4, vec2, vec3, vec4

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
    "mat2",
    "mat3",
    "mat4",
    "matrix",
    "num_groups",
    "shared",
    "subgroup",
    "vec2",
    "vec3",
    "vec4",
]
