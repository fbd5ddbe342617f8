"""What a driver's compiler says of the code that it made: registers, spills and the like."""

from __future__ import annotations

from typing import Any

from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import NULL, VK, ffi, struct, text

CAPTURE = VK.PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
#: The member of a statistic's value, by ``VkPipelineExecutableStatisticFormatKHR``.
_MEMBERS = ("b32", "i64", "u64", "f64")


def statistics_of(context: Context, pipeline: Any) -> dict[str, float]:
    """By the driver's own names, for a ``VkPipeline`` that was built with `CAPTURE`."""
    count = ffi.new("uint32_t*")
    whole = struct("PipelineInfoKHR", pipeline=pipeline)
    context.call("vkGetPipelineExecutablePropertiesKHR", whole, count, NULL)
    if not count[0]:  # Mali's driver makes no code of a kernel that does nothing.
        return {}
    which = struct("PipelineExecutableInfoKHR", pipeline=pipeline)
    context.call("vkGetPipelineExecutableStatisticsKHR", which, count, NULL)
    rows = ffi.new("VkPipelineExecutableStatisticKHR[]", count[0])
    for row in rows:
        row.sType = VK.STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR
    context.call("vkGetPipelineExecutableStatisticsKHR", which, count, rows)
    return {text(row.name): getattr(row.value, _MEMBERS[row.format]) for row in rows}
