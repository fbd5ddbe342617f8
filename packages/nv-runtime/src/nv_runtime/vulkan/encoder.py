"""Writing commands into a command buffer, each ordered after the one before."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import NULL, VK, ffi, struct
from nv_runtime.vulkan.pacing import Workload

if TYPE_CHECKING:
    from nv_runtime.memory.pools import Pool, Region
    from nv_runtime.pipelines.pipeline import Pipeline

COMPUTE_STAGE = VK.PIPELINE_STAGE_COMPUTE_SHADER_BIT
ALL_STAGES = VK.PIPELINE_STAGE_ALL_COMMANDS_BIT
BIND_POINT = VK.PIPELINE_BIND_POINT_COMPUTE
#: The most that ``vkCmdUpdateBuffer`` takes.
MAX_UPDATE_BYTES = 65536

ANY_ACCESS = VK.ACCESS_MEMORY_READ_BIT | VK.ACCESS_MEMORY_WRITE_BIT


def _barrier(stages: int, written: int, later_stages: int, accessed: int) -> tuple[Any, ...]:
    memory = struct("MemoryBarrier", srcAccessMask=written, dstAccessMask=accessed)
    return (stages, later_stages, 0, 1, memory, 0, NULL, 0, NULL)


_SHADER_WRITE = VK.ACCESS_SHADER_WRITE_BIT
_SHADER_ACCESS = VK.ACCESS_SHADER_READ_BIT | _SHADER_WRITE
_DISPATCH_DEPENDENCY = struct(
    "DependencyInfo",
    memoryBarrierCount=1,
    pMemoryBarriers=struct(
        "MemoryBarrier2",
        srcStageMask=COMPUTE_STAGE,
        srcAccessMask=_SHADER_WRITE,
        dstStageMask=COMPUTE_STAGE,
        dstAccessMask=_SHADER_ACCESS,
    ),
)

#: Arguments of ``vkCmdPipelineBarrier``.
BETWEEN_DISPATCHES = _barrier(COMPUTE_STAGE, _SHADER_WRITE, COMPUTE_STAGE, _SHADER_ACCESS)
BETWEEN_ANY = _barrier(ALL_STAGES, VK.ACCESS_MEMORY_WRITE_BIT, ALL_STAGES, ANY_ACCESS)
#: A semaphore alone does not show the device's writes to the host.
AFTER_BATCH = _barrier(
    ALL_STAGES,
    VK.ACCESS_MEMORY_WRITE_BIT,
    ALL_STAGES | VK.PIPELINE_STAGE_HOST_BIT,
    ANY_ACCESS | VK.ACCESS_HOST_READ_BIT | VK.ACCESS_HOST_WRITE_BIT,
)


class Encoder:
    """A command pool and its open command buffer. Every method needs the context's lock."""

    def __init__(self, context: Context, pool: Pool) -> None:
        self.context = context
        self.pool = pool
        self.command_pool = context.create(
            "CommandPool",
            struct(
                "CommandPoolCreateInfo",
                flags=VK.COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                queueFamilyIndex=context.adapter.family,
            ),
        )
        self.commands: Any = None
        self.empty = True
        #: Whether `weigh` must hear of each launch, copy and fill.
        self.paced = context.features.has_watchdog
        #: The handle of the pipeline that is bound, and the push constants it has, where known.
        self.bound: Any = None
        self.pushed: bytes | None = None
        #: When, by `time.perf_counter`, the commands should go to the device.
        self.deadline = math.inf
        self.push = context.vk.vkCmdPushConstants
        self.dispatch = context.vk.vkCmdDispatch
        self.barrier = context.vk.vkCmdPipelineBarrier
        #: Records the barrier between two dispatches.
        self.order_dispatches: Any = None
        self._ordering = (self.barrier, BETWEEN_DISPATCHES)
        if context.features.synchronization2:
            suffix = "" if context.adapter.version >= (1, 3) else "KHR"
            barrier = getattr(context.vk, "vkCmdPipelineBarrier2" + suffix)
            self._ordering = (barrier, (_DISPATCH_DEPENDENCY,))

    def new_command_buffer(self, level: int) -> Any:
        info = struct(
            "CommandBufferAllocateInfo",
            commandPool=self.command_pool,
            level=level,
            commandBufferCount=1,
        )
        handle = ffi.new("VkCommandBuffer*")
        self.context.call("vkAllocateCommandBuffers", info, handle)
        return handle[0]

    def begin(self, commands: Any, info: Any) -> None:
        result = self.context.vk.vkBeginCommandBuffer(commands, info)
        if result < 0:
            raise self.context.error(result, "vkBeginCommandBuffer")
        barrier, arguments = self._ordering
        self.order_dispatches = functools.partial(barrier, commands, *arguments)
        self.bound = None
        self.empty = True
        self.commands = commands

    def open(self) -> None:
        """Make `commands` ready for more, or raise."""
        raise NotImplementedError

    def recorded(self) -> None:
        """See to it that what has been recorded runs."""

    def weigh(self, work: Workload, size: int) -> None:
        """Note the command just recorded, so that no submission grows too long."""
        raise NotImplementedError

    def throttle(self) -> None:
        """Hold the caller back if the device is far behind. This one runs without the lock."""

    def keep(self, item: object) -> None:
        """Keep `item` alive for as long as the commands may run again."""

    def release_later(self, release: Callable[[], object]) -> None:
        """Call `release` once the commands so far will not run again."""
        self.context.retire(release)

    def scratch(self, nbytes: int) -> Region:
        """Device memory for the use of the next few commands."""
        raise NotImplementedError

    def next(self) -> Any:
        """The command buffer, ready for a command that must follow all earlier ones."""
        self.open()
        self.context.hot = None
        if not self.empty:
            self.barrier(self.commands, *BETWEEN_ANY)
        self.empty = False
        return self.commands

    def bind(self, pipeline: Pipeline) -> None:
        # In this order, Ctrl-C after any step leaves `bound` truthful.
        self.keep(pipeline)
        self.bound = self.pushed = None
        self.context.vk.vkCmdBindPipeline(self.commands, BIND_POINT, pipeline._handle)
        self.bound = pipeline._handle

    def copy(self, target: Any, target_offset: int, source: Any, offset: int, nbytes: int) -> None:
        span = ffi.new("VkBufferCopy*", (offset, target_offset, nbytes))
        self.context.vk.vkCmdCopyBuffer(self.next(), source, target, 1, span)
        self.moved(nbytes)

    def moved(self, nbytes: int) -> None:
        if self.paced:
            self.weigh(self.context.transfers, nbytes)

    def update(self, target: Any, offset: int, data: bytes) -> None:
        """Write bytes that travel in the command buffer. Offset and size are multiples of 4."""
        self.context.vk.vkCmdUpdateBuffer(self.next(), target, offset, len(data), data)
