"""Commands that are recorded once and replayed many times."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nv_runtime.errors import ArgumentError, ClosedError, VulkanError
from nv_runtime.memory.pools import Pool, Region
from nv_runtime.queues.commands import Commands
from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.encoder import Encoder
from nv_runtime.vulkan.loader import VK, ffi, struct
from nv_runtime.vulkan.pacing import Cost

if TYPE_CHECKING:
    from nv_runtime.devices.device import Device


class Tape(Encoder):
    """Secondary command buffers, so that a replay joins a stream's batch like a launch.

    There is one, unless submissions must be kept short: then each piece of work ends one, and a
    replay can be cut between any two.
    """

    def __init__(self, context: Context, pool: Pool) -> None:
        super().__init__(context, pool)
        self.kept: list[object] = []
        self.releases: list[Callable[[], object]] = [
            functools.partial(context.destroy, self.command_pool)
        ]
        #: Each command buffer that has been ended, as an array of one, and the cost of its work.
        self.pieces: list[tuple[Any, Cost | None]] = []
        self.sealed = False
        try:
            self._begin_piece()
        except VulkanError:
            context.destroy(self.command_pool)
            raise

    def _begin_piece(self) -> None:
        info = struct(
            "CommandBufferBeginInfo",
            flags=VK.COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
            pInheritanceInfo=struct("CommandBufferInheritanceInfo"),
        )
        self.begin(self.new_command_buffer(VK.COMMAND_BUFFER_LEVEL_SECONDARY), info)

    def weigh(self, cost: Cost) -> None:
        self._end_piece(cost)
        self._begin_piece()

    def open(self) -> None:
        self.context.require_usable()
        if self.commands is None:
            raise ArgumentError("the recording has been replayed, and can take no more commands.")

    def keep(self, item: object) -> None:
        self.kept.append(item)

    def release_later(self, release: Callable[[], object]) -> None:
        self.releases.append(release)

    def scratch(self, nbytes: int) -> Region:
        # A region of its own for each use: replays on two streams then write the same bytes.
        self.open()
        region = self.pool.take(nbytes)
        self.release_later(functools.partial(self.pool.give, region))
        return region

    def seal(self) -> None:
        self._end_piece(None)
        self.sealed = True

    def _end_piece(self, cost: Cost | None) -> None:
        self.context.require_usable()
        if self.commands is None:
            raise ClosedError("the driver could not finish this recording. Record it again.")
        commands, self.commands, self.context.hot = self.commands, None, None
        result = self.context.vk.vkEndCommandBuffer(commands)
        if result < 0:
            raise self.context.error(result, "vkEndCommandBuffer")
        self.pieces.append((ffi.new("VkCommandBuffer*", commands), cost))

    def discard(self) -> None:
        self.kept.clear()
        for release in self.releases:
            self.context.retire(release)


class Recording(Commands):
    """Launches, copies and fills that `Stream.replay` runs for the cost of one call.

    Arguments are fixed when they are recorded; the contents of buffers are read at each replay.
    The first replay ends the recording.
    """

    def __init__(self, device: Device) -> None:
        with device._context.lock:
            device._context.require_usable()
            device._context.collect()
            self._tape = Tape(device._context, device._memory.device)
        super().__init__(device, self._tape)

    def __del__(self) -> None:
        if hasattr(self, "_tape"):
            self._tape.discard()

    def keep(self, *objects: object) -> None:
        """Keep `objects` alive with the recording: the buffers that its launches use by address."""
        self._tape.keep(objects)
