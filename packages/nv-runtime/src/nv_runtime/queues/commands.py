"""The commands that a stream and a recording both take."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from nv_runtime.errors import ArgumentError, LimitError
from nv_runtime.memory.buffer import Buffer, span_of
from nv_runtime.pipelines.descriptors import Buffers, bind_descriptors, match_buffers
from nv_runtime.pipelines.pipeline import Pipeline
from nv_runtime.vulkan.encoder import Encoder
from nv_runtime.vulkan.loader import VK

if TYPE_CHECKING:
    from nv_runtime.devices.device import Device

_COMPUTE = VK.SHADER_STAGE_COMPUTE_BIT
#: Overlapping copies go through scratch memory in pieces of this size.
_BOUNCE_BYTES = 16 << 20


class Commands:
    """Each command sees all that the earlier ones wrote."""

    def __init__(self, device: Device, encoder: Encoder) -> None:
        self.device = device
        self._context = encoder.context
        self._encoder = encoder
        self._max_groups = encoder.context.features.max_groups

    def launch(
        self,
        pipeline: Pipeline,
        groups: int | Sequence[int],
        arguments: bytes = b"",
        buffers: Buffers | None = None,
    ) -> None:
        """Run `groups` workgroups of `pipeline`, on up to three axes.

        `arguments` are the push constants, `Pipeline.argument_bytes` long. `buffers` go to the
        module's descriptors: a sequence in the order of `Pipeline.bindings`, or a mapping by name.
        Buffers that the module reaches by address need not be named.
        """
        context = self._context
        max_x, max_y, max_z = self._max_groups
        try:
            x, y, z = groups  # type: ignore[misc]
            plain = (
                pipeline._plain_on is context
                and type(arguments) is bytes
                and len(arguments) == pipeline.argument_bytes
                and type(x) is type(y) is type(z) is int
                and 0 < x <= max_x
                and 0 < y <= max_y
                and 0 < z <= max_z
            )
        except (TypeError, ValueError, AttributeError):
            plain = False
        if not plain or buffers:
            self._launch_any(pipeline, groups, arguments, buffers)
            return
        encoder = self._encoder
        with context.lock:
            if context.hot is encoder:
                commands = encoder.commands
                encoder.order_dispatches()
            else:
                commands = encoder.next()
                context.hot = encoder
            if encoder.bound is not pipeline._handle:
                encoder.bind(pipeline)
            if arguments != encoder.pushed:
                encoder.pushed = None
                encoder.push(commands, pipeline._layout, _COMPUTE, 0, len(arguments), arguments)
                encoder.pushed = arguments
            encoder.dispatch(commands, x, y, z)
            if encoder.paced:
                encoder.weigh(pipeline._workload.cost(arguments, x * y * z))
            elif context.flusher.armed and perf_counter() < encoder.deadline:
                return
            encoder.recorded()
        encoder.throttle()

    def _launch_any(self, pipeline: Pipeline, groups: Any, arguments: Any, buffers: Any) -> None:
        context, encoder = self._context, self._encoder
        if not isinstance(pipeline, Pipeline):
            raise ArgumentError(f"expected a Pipeline, not {type(pipeline).__name__}.")
        if pipeline.device is not self.device:
            raise ArgumentError(
                f"the pipeline belongs to another device ({pipeline.device.name}) than the one it "
                f"is launched on ({self.device.name}). Build one for each device."
            )
        counts = self._group_counts(groups)
        block = whole = pipeline._block(arguments)
        bound = match_buffers(context, pipeline.bindings, buffers)
        with context.lock:
            context.require_usable()
            if 0 in counts:
                return
            room = pipeline._room
            if len(block) > room:
                rest = block[room - 8 :]
                spill = encoder.scratch(len(rest))
                encoder.update(spill.allocation._buffer, spill.offset, rest)
                address = spill.allocation._address + spill.offset
                block = block[: room - 8] + address.to_bytes(8, "little")
            commands = encoder.next()
            encoder.bind(pipeline)
            if bound:
                encoder.order_descriptors()
                bind_descriptors(encoder, pipeline, bound)
            if block:
                encoder.push(commands, pipeline._layout, _COMPUTE, 0, len(block), block)
            encoder.dispatch(commands, *counts)
            if encoder.paced:
                sizes = math.prod(counts), *(buffer.nbytes for buffer in bound)
                encoder.weigh(pipeline._workload.cost(whole, *sizes))
            encoder.recorded()
        encoder.throttle()

    def _group_counts(self, groups: Any) -> tuple[int, ...]:
        try:
            counts = [
                operator.index(n) for n in (groups if hasattr(groups, "__len__") else [groups])
            ]
        except TypeError:
            counts = []
        if not 1 <= len(counts) <= 3 or min(counts) < 0:
            raise ArgumentError(f"groups must be one to three counts, not {groups!r}.")
        for axis, count, limit in zip("xyz", counts, self._max_groups, strict=False):
            if count > limit:
                raise LimitError(
                    f"the launch has {count:,} groups along {axis}; {self.device.name} allows "
                    f"{limit:,}. Use larger workgroups, another axis or several launches."
                )
        return (*counts, 1, 1)[:3]

    def copy(
        self,
        dst: Buffer,
        src: Buffer,
        nbytes: int | None = None,
        dst_offset: int = 0,
        src_offset: int = 0,
    ) -> None:
        """Copy `nbytes`, by default the rest of `src`, on the device. The ranges may overlap."""
        context, encoder = self._context, self._encoder
        read, nbytes = span_of(src, context, src_offset, nbytes)
        written, _ = span_of(dst, context, dst_offset, nbytes)
        target, source = dst.allocation._buffer, src.allocation._buffer
        with context.lock:
            context.require_usable()
            if target is source and abs(written - read) < nbytes:
                # vkCmdCopyBuffer forbids overlap.
                bounce = self.device.allocate(min(nbytes, _BOUNCE_BYTES))
                starts = range(0, nbytes, _BOUNCE_BYTES)
                for start in reversed(starts) if written > read else starts:
                    size = min(_BOUNCE_BYTES, nbytes - start)
                    self._copy_via(bounce, target, written + start, read + start, size)
                encoder.keep(bounce)
            elif nbytes:
                encoder.copy(target, written, source, read, nbytes)
            encoder.keep((dst, src))
            encoder.recorded()
        encoder.throttle()

    def _copy_via(self, bounce: Buffer, handle: Any, written: int, read: int, size: int) -> None:
        self._encoder.copy(bounce.allocation._buffer, bounce.offset, handle, read, size)
        self._encoder.copy(handle, written, bounce.allocation._buffer, bounce.offset, size)

    def fill(
        self, buffer: Buffer, pattern: int | bytes = 0, offset: int = 0, nbytes: int | None = None
    ) -> None:
        """Fill a range with a byte, or with 1, 2 or 4 bytes repeated from its start."""
        context, encoder = self._context, self._encoder
        start, nbytes = span_of(buffer, context, offset, nbytes)
        if isinstance(pattern, int) and 0 <= pattern < 256:
            pattern = bytes([pattern])
        if not isinstance(pattern, bytes) or len(pattern) not in (1, 2, 4):
            raise ArgumentError(f"a pattern is a byte's value or 1, 2 or 4 bytes, not {pattern!r}.")
        repeated = pattern * (12 // len(pattern))
        # vkCmdFillBuffer writes aligned words. The bytes on either side are copied in.
        head = min(-start % 4, nbytes)
        tail = (nbytes - head) % 4
        word = repeated[head : head + 4]
        handle = buffer.allocation._buffer
        with context.lock:
            context.require_usable()
            if body := nbytes - head - tail:
                encoder.fill(handle, start + head, body, int.from_bytes(word, "little"))
            if head or tail:
                ends = encoder.scratch(8)
                source = ends.allocation._buffer
                encoder.update(source, ends.offset, repeated[:4] + word)
                if head:
                    encoder.copy(handle, start, source, ends.offset, head)
                if tail:
                    encoder.copy(handle, start + nbytes - tail, source, ends.offset + 4, tail)
            encoder.keep(buffer)
            encoder.recorded()
        encoder.throttle()
