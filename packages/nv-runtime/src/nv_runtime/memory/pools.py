"""Pools that cut regions out of a few large allocations."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from nv_runtime.errors import OutOfMemoryError
from nv_runtime.memory.allocation import ON_DEVICE, ON_HOST, STAGING, UNIFIED, Allocation, Placement
from nv_runtime.memory.ranges import Ranges
from nv_runtime.memory.spares import Spares
from nv_runtime.vulkan.context import Context

#: No device's ``minStorageBufferOffsetAlignment`` or ``nonCoherentAtomSize`` is larger.
ALIGNMENT = 256
#: A new block is as large as the pool already is, within these bounds, or as the request needs.
SMALLEST_BLOCK = 2 << 20
LARGEST_BLOCK = 256 << 20


class Region(NamedTuple):
    allocation: Allocation
    block: int
    offset: int
    size: int


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


class Pool:
    """Memory of one placement. Methods need the context's lock unless they say otherwise."""

    def __init__(self, memory: Memory, placement: Placement, *, exportable: bool = False) -> None:
        self.memory = memory
        self.placement = placement
        self.exportable = exportable
        self.blocks: dict[int, tuple[Allocation, int]] = {}
        #: The bytes that the pool has from the driver, and those that it has given out.
        self.reserved = 0
        self.used = 0
        #: The part of `used` that has been dropped, and waits for the device.
        self.retired = 0
        self._ranges = Ranges()
        self._numbers = itertools.count()

    def take(self, nbytes: int) -> Region:
        """A region of at least `nbytes`, tried again after all that is idle has been let go."""
        memory, context = self.memory, self.memory.context
        context.require_usable()
        features = context.features
        size = round_up(max(nbytes, 1), ALIGNMENT)
        context.collect()
        if size > min(features.max_allocation_bytes, self._capacity()):
            raise memory.refusal(nbytes)
        # A small region in a huge block would keep the whole from ever being released.
        if region := self._cut(size, max(2 * size, LARGEST_BLOCK)):
            return region
        if self is memory.device and memory.spares.clear():
            return self.take(nbytes)
        # A loop that drops what it allocates must not run ever further ahead of the device.
        if self.retired > memory.idle_limit:
            memory.release_retired()
            if region := self._cut(size, max(2 * size, LARGEST_BLOCK)):
                return region
        if self.reserved - self.used > memory.idle_limit:
            self.trim()
        step = min(max(self.reserved, SMALLEST_BLOCK), LARGEST_BLOCK, features.memory_bytes // 8)
        roomy = max(round_up(size, SMALLEST_BLOCK), round_up(step, ALIGNMENT))
        try:
            return self._grow(size, min(roomy, features.max_allocation_bytes))
        except OutOfMemoryError:
            memory.release_retired()
        if region := self._cut(size, self.reserved):
            return region
        memory.trim()
        try:
            return self._grow(size, size)
        except OutOfMemoryError:
            raise memory.refusal(nbytes) from None

    def _capacity(self) -> int:
        context = self.memory.context
        if self is self.memory.device:
            return context.features.memory_bytes
        return max(context.adapter.heap_sizes)

    def _cut(self, size: int, largest: int) -> Region | None:
        place = self._ranges.take(size, largest)
        if place is None:
            return None
        self.used += size
        return Region(self.blocks[place[0]][0], *place, size)

    def _grow(self, size: int, block_size: int) -> Region:
        context = self.memory.context
        # Not every driver enforces its own figures, and none enforces a mask's.
        if (
            self.reserved + block_size > self._capacity()
            or self.memory.allocations() >= context.features.max_allocations
        ):
            raise OutOfMemoryError
        allocation = Allocation(context, block_size, self.placement, exportable=self.exportable)
        block = next(self._numbers)
        self.blocks[block] = (allocation, block_size)
        self.reserved += block_size
        self.used += size
        self._ranges.add_block(block, block_size, size)
        return Region(allocation, block, 0, size)

    def give(self, region: Region) -> None:
        """Take back a region that the device no longer uses."""
        self.used -= region.size
        self._ranges.give(region.block, region.offset)

    def retire(self, region: Region) -> None:
        """Take back a region when the work that is queued now has ended. Needs no lock."""

        def release() -> None:
            self.retired -= region.size
            self.give(region)

        self.retired += region.size
        self.memory.context.retire(release)

    def trim(self) -> None:
        """Hand the empty blocks back to the driver."""
        for block, (allocation, size) in list(self.blocks.items()):
            if self._ranges.drop_if_empty(block):
                del self.blocks[block]
                self.reserved -= size
                allocation._free()


class Memory:
    """A device's pools. Every method needs the context's lock."""

    def __init__(self, context: Context) -> None:
        features = context.features
        self.context = context
        self.device = Pool(
            self,
            UNIFIED if features.unified_memory else ON_DEVICE,
            exportable=features.external_memory,
        )
        self.host = Pool(self, ON_HOST)
        self.staging = Pool(self, ON_HOST if features.cached_coherent_memory else STAGING)
        self.pools = (self.device, self.host, self.staging)
        self.imported: set[Allocation] = set()
        #: How much memory may lie unused, or wait for the device to let go of it, before the
        #: pools stop growing and do something about it.
        self.idle_limit = features.memory_bytes // (64 if features.unified_memory else 16)
        self.spares = Spares(context, self.idle_limit)

    def allocations(self) -> int:
        return len(self.imported) + sum(len(pool.blocks) for pool in self.pools)

    def unpin(self, allocation: Allocation) -> None:
        self.imported.remove(allocation)
        allocation._free()

    def release_retired(self) -> None:
        context = self.context
        self.spares.clear()
        if context.retired:
            for timeline, ticket in context.retired[-1][0]:
                timeline.wait(ticket)
            context.collect()

    def trim(self) -> None:
        for pool in self.pools:
            pool.trim()

    def free_bytes(self) -> int:
        context, pool = self.context, self.device
        unreserved = context.features.memory_bytes - pool.reserved
        reported = context.adapter.free_bytes()
        if reported is not None:
            unreserved = min(unreserved, reported)
        return unreserved + pool.reserved - pool.used

    def refusal(self, nbytes: int) -> OutOfMemoryError:
        features = self.context.features
        if features.max_allocation_bytes < nbytes:
            advice = f"One buffer holds at most {features.max_allocation_bytes:,}: split the data."
        elif self.allocations() >= features.max_allocations:
            advice = f"All {features.max_allocations:,} allocations that it allows are in use."
        else:
            advice = "Free some buffers, or work in smaller pieces."
        return OutOfMemoryError(
            f"cannot allocate {nbytes:,} bytes on {self.context.adapter.name}: "
            f"{self.free_bytes():,} of {features.memory_bytes:,} are free. {advice}"
        )

    def close(self) -> None:
        """Free every block that no array on the host still shows."""
        self.spares.clear()
        pooled = [allocation for pool in self.pools for allocation, _ in pool.blocks.values()]
        for allocation in (*pooled, *self.imported):
            if not allocation._mappings:
                allocation._free()
