"""Writing commands into a command buffer, each ordered after the one before."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import NULL, VK, ffi, struct
from nv_runtime.vulkan.pacing import PIECE_BYTES, SLOWEST_BYTES_A_SECOND, Cost

if TYPE_CHECKING:
    from nv_runtime.memory.pools import Pool, Region
    from nv_runtime.pipelines.pipeline import Pipeline

COMPUTE_STAGE = VK.PIPELINE_STAGE_COMPUTE_SHADER_BIT
ALL_STAGES = VK.PIPELINE_STAGE_ALL_COMMANDS_BIT
BIND_POINT = VK.PIPELINE_BIND_POINT_COMPUTE
#: The most that ``vkCmdUpdateBuffer`` takes.
MAX_UPDATE_BYTES = 65536

ANY_ACCESS = VK.ACCESS_MEMORY_READ_BIT | VK.ACCESS_MEMORY_WRITE_BIT


class Barrier:
    """A dependency between commands, as the arguments of either function that records one."""

    def __init__(self, stages: int, written: int, later_stages: int, accessed: int) -> None:
        masks = {"srcAccessMask": written, "dstAccessMask": accessed}
        memory = struct("MemoryBarrier", **masks)
        self.first = (stages, later_stages, 0, 1, memory, 0, NULL, 0, NULL)
        memory = struct("MemoryBarrier2", srcStageMask=stages, dstStageMask=later_stages, **masks)
        self.second = (struct("DependencyInfo", memoryBarrierCount=1, pMemoryBarriers=memory),)


_ANY_WRITE, _SHADER_WRITE = VK.ACCESS_MEMORY_WRITE_BIT, VK.ACCESS_SHADER_WRITE_BIT
_SHADER_ACCESS = VK.ACCESS_SHADER_READ_BIT | _SHADER_WRITE
# All that our commands do, except to read uniform buffers. A barrier that names every stage and
# access takes 1.7 µs longer on an H200.
_OUR_STAGES = COMPUTE_STAGE | VK.PIPELINE_STAGE_TRANSFER_BIT
_OUR_ACCESS = _SHADER_ACCESS | VK.ACCESS_TRANSFER_READ_BIT | VK.ACCESS_TRANSFER_WRITE_BIT

_BETWEEN_DISPATCHES = Barrier(COMPUTE_STAGE, _SHADER_WRITE, COMPUTE_STAGE, _SHADER_ACCESS)
_BETWEEN_ANY = Barrier(ALL_STAGES, _ANY_WRITE, _OUR_STAGES, _OUR_ACCESS)
_BEFORE_DESCRIPTORS = Barrier(ALL_STAGES, _ANY_WRITE, COMPUTE_STAGE, ANY_ACCESS)
#: A semaphore alone does not show the device's writes to the host.
_AFTER_BATCH = Barrier(
    ALL_STAGES,
    _ANY_WRITE,
    _OUR_STAGES | VK.PIPELINE_STAGE_HOST_BIT,
    _OUR_ACCESS | VK.ACCESS_HOST_READ_BIT | VK.ACCESS_HOST_WRITE_BIT,
)
_COPY = ffi.typeof("VkBufferCopy*")
_PRIMARY, _REUSABLE = VK.COMMAND_BUFFER_LEVEL_PRIMARY, struct("CommandBufferBeginInfo")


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
        barriers = _BETWEEN_DISPATCHES, _BETWEEN_ANY, _BEFORE_DESCRIPTORS, _AFTER_BATCH
        self._order, forms = self.barrier, [barrier.first for barrier in barriers]
        if context.features.synchronization2:
            suffix = "" if context.adapter.version >= (1, 3) else "KHR"
            self._order = getattr(context.vk, "vkCmdPipelineBarrier2" + suffix)
            forms = [barrier.second for barrier in barriers]
        self._dispatches, self._any, self._descriptors, self._batches_end = forms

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
        self.order_dispatches = functools.partial(self._order, commands, *self._dispatches)
        self.bound = None
        self.empty = True
        self.commands = commands

    def open(self) -> None:
        """Make `commands` ready for more, or raise."""
        raise NotImplementedError

    def recorded(self) -> None:
        """See to it that what has been recorded runs."""

    def weigh(self, cost: Cost) -> None:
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
            self._order(self.commands, *self._any)
        self.empty = False
        return self.commands

    def order_descriptors(self) -> None:
        """Show all earlier writes, in any batch, to the next dispatch's uniform buffers too."""
        self._order(self.commands, *self._descriptors)

    def bind(self, pipeline: Pipeline) -> None:
        # In this order, Ctrl-C after any step leaves `bound` truthful.
        self.keep(pipeline)
        self.bound = self.pushed = None
        self.context.vk.vkCmdBindPipeline(self.commands, BIND_POINT, pipeline._handle)
        self.bound = pipeline._handle

    def copy(self, target: Any, target_offset: int, source: Any, offset: int, nbytes: int) -> None:
        for start, size in self._pieces(nbytes) if self.paced else ((0, nbytes),):
            span = ffi.new(_COPY, (offset + start, target_offset + start, size))
            self.context.vk.vkCmdCopyBuffer(self.next(), source, target, 1, span)

    def fill(self, target: Any, offset: int, nbytes: int, word: int) -> None:
        """Repeat a word. Offset and size are multiples of 4."""
        for start, size in self._pieces(nbytes) if self.paced else ((0, nbytes),):
            self.context.vk.vkCmdFillBuffer(self.next(), target, offset + start, size, word)

    def _pieces(self, nbytes: int) -> Iterator[tuple[int, int]]:
        """The start and size of each piece of a transfer, which is weighed once it is recorded."""
        for start in range(0, nbytes, PIECE_BYTES):
            size = min(PIECE_BYTES, nbytes - start)
            yield start, size
            self.weigh(Cost(size / SLOWEST_BYTES_A_SECOND))

    def copier(
        self, spare: Any, target: Any, target_offset: int, source: Any, offset: int, nbytes: int
    ) -> Any:
        """A finished command buffer with this one copy, to end any number of batches in turn.

        `spare` is None, or an earlier one that is no longer needed.
        """
        vk, commands = self.context.vk, spare or self.new_command_buffer(_PRIMARY)
        if (result := vk.vkBeginCommandBuffer(commands, _REUSABLE)) >= 0:
            span = ffi.new(_COPY, (offset, target_offset, nbytes))
            vk.vkCmdCopyBuffer(commands, source, target, 1, span)
            self._order(commands, *self._batches_end)
            result = vk.vkEndCommandBuffer(commands)
        if result < 0:
            raise self.context.error(result, "recording a copy")
        return commands

    def update(self, target: Any, offset: int, data: bytes) -> None:
        """Write bytes that travel in the command buffer. Offset and size are multiples of 4."""
        self.context.vk.vkCmdUpdateBuffer(self.next(), target, offset, len(data), data)
