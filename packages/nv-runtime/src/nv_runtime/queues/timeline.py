"""A stream's engine: batches of commands, numbered by a timeline semaphore."""

from __future__ import annotations

from collections import deque
from time import perf_counter
from typing import Any

from nv_runtime.errors import DeviceLostError, VulkanError
from nv_runtime.memory.pools import Pool, Region
from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.encoder import ALL_STAGES, MAX_UPDATE_BYTES, Encoder
from nv_runtime.vulkan.loader import NULL, VK, ffi, struct
from nv_runtime.vulkan.pacing import Cost, Pace

#: A submission costs as much as several launches, so launches that follow one gather for a while.
#: The while starts short, to keep the device fed, and doubles for as long as the burst lasts.
FIRST_WINDOW = 25e-6
LONGEST_WINDOW = 800e-6
#: A host that waits this soon after its first command gains nothing by starting that one alone,
#: and pays for a second submission. After so many such spells in a row, the first gathers too.
BRIEF_SPELL = 70e-6
BRIEF_SPELLS = 4
#: Waking from a blocking wait takes tens of microseconds, so short waits spin.
SPIN_SECONDS = 2e-3
#: Blocking waits return this often, so that Python can handle Ctrl-C.
SLICE_NANOSECONDS = 50_000_000
#: A host that is this many batches ahead waits, which bounds the memory of command buffers.
MAX_BATCHES = 128

_VALUE = ffi.typeof("uint64_t*")
_ONE_TIME = struct("CommandBufferBeginInfo", flags=VK.COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)


class Timeline(Encoder):
    """Batch *n* signals *n* when it ends, and ``completed <= submitted <= ticket``.

    A batch only waits for batches that were submitted before it, so timelines that share a
    queue cannot deadlock. Methods need the context's lock unless they say otherwise.
    """

    def __init__(self, context: Context, pool: Pool, queue_index: int) -> None:
        super().__init__(context, pool)
        queue = ffi.new("VkQueue*")
        context.vk.vkGetDeviceQueue(context.handle, context.adapter.family, queue_index, queue)
        self._queue = queue[0]
        kind = struct("SemaphoreTypeCreateInfo", semaphoreType=VK.SEMAPHORE_TYPE_TIMELINE)
        try:
            self.semaphore = context.create("Semaphore", struct("SemaphoreCreateInfo", pNext=kind))
        except VulkanError:
            context.destroy(self.command_pool)
            raise
        #: The value at which all that has been recorded will have ended.
        self.ticket = 0
        self.submitted = 0
        self.completed = 0
        #: A ticket whose last result the host has seen, though its signal may still be on its way.
        self.ending = 0
        #: Whether this is ordered against the default stream.
        self.blocking = False
        #: How many timers and batches want the open batch kept in one piece.
        self.held = 0
        self.deadline = 0.0
        self._window = FIRST_WINDOW
        #: When the first command since the last `wind_up` came, if one has, and its batch.
        self._spell: tuple[float, int] | None = None
        self._brief_spells = 0
        self._pace = Pace()
        self._batches: deque[tuple[int, Any]] = deque()
        self._scratch: Region | None = None
        #: The semaphores that the open batch waits for, and their values.
        self._waits: dict[Any, int] = {}
        #: How far into other timelines any batch has ever waited.
        self._followed: dict[Timeline, int] = {}
        self._spin = 0.0 if context.features.is_cpu else SPIN_SECONDS
        self._counter = context.vk.vkGetSemaphoreCounterValue
        self._signal = ffi.new(_VALUE)
        self._batch = ffi.new("VkCommandBuffer[2]")
        self._plain_submission = self._submission({})

    def _submission(self, waits: dict[Any, int]) -> Any:
        values = struct(
            "TimelineSemaphoreSubmitInfo",
            waitSemaphoreValueCount=len(waits),
            pWaitSemaphoreValues=ffi.new("uint64_t[]", list(waits.values())),
            signalSemaphoreValueCount=1,
            pSignalSemaphoreValues=self._signal,
        )
        return struct(
            "SubmitInfo",
            pNext=values,
            waitSemaphoreCount=len(waits),
            pWaitSemaphores=ffi.new("VkSemaphore[]", list(waits)),
            pWaitDstStageMask=ffi.new("VkPipelineStageFlags[]", [ALL_STAGES] * len(waits)),
            commandBufferCount=1,
            pCommandBuffers=self._batch,
            signalSemaphoreCount=1,
            pSignalSemaphores=ffi.new("VkSemaphore*", self.semaphore),
        )

    def open(self) -> None:
        context = self.context
        if context.failure is not None:
            context.require_usable()
        if len(context.timelines) > 1:
            self.follow_peers()
        self._extend()

    def _extend(self) -> None:
        if self.commands is None:
            self.prepare()
        self.ticket = self.submitted + 1
        if self._spell is None:
            self._spell = (now := perf_counter()), self.ticket
            if self._brief_spells >= BRIEF_SPELLS:
                self.deadline = now + BRIEF_SPELL

    def prepare(self) -> None:
        """Begin the next batch's command buffer."""
        if self._batches and self.reached(self._batches[0][0]):
            commands = self._batches.popleft()[1]
        else:
            commands = self.new_command_buffer(VK.COMMAND_BUFFER_LEVEL_PRIMARY)
        self.begin(commands, _ONE_TIME)

    def follow_peers(self) -> None:
        """Order what comes next between the default stream and the blocking streams."""
        default, *others = self.context.timelines
        if self is default:
            for other in others:
                if other.blocking:
                    self.follow(other, other.ticket)
        elif self.blocking:
            self.follow(default, default.ticket)

    def follow(self, other: Timeline, ticket: int) -> None:
        """Make what comes next wait, on the device, until `other` reaches `ticket`."""
        if other is self or ticket <= max(other.completed, self._followed.get(other, 0)):
            return
        if ticket > other.submitted:
            other.submit()
        self.wait_on(other.semaphore, ticket)
        self._followed[other] = ticket

    def wait_on(self, semaphore: Any, value: int) -> None:
        """Make what comes next wait for a value whose signal has been queued already."""
        # A wait holds up its whole batch, and what is already recorded has no need to wait.
        if not self.empty:
            self.submit()
        self._extend()
        self._waits[semaphore] = max(value, self._waits.get(semaphore, 0))

    def weigh(self, cost: Cost) -> None:
        if self._pace.wants_news:
            self._poll(0, 0.0)
        if self._pace.fills_batch(cost):
            self.submit()

    def recorded(self) -> None:
        if self.held:
            return
        flusher = self.context.flusher
        if perf_counter() >= self.deadline or not (flusher.armed or flusher.arm()):
            self.submit()

    def __enter__(self) -> None:
        """Keep what is recorded in one submission, until the block ends. Needs no lock."""
        with self.context.lock:
            self.held += 1

    def __exit__(self, *exception: object) -> None:
        with self.context.lock:
            self.held -= 1
            if not self.held and self.context.failure is None:
                self.submit()

    def submit(self, last: Any = None) -> int:
        """Hand the open batch to the device, and return the ticket of all work so far.

        `last` is a finished command buffer that ends the batch, or is one by itself.
        """
        ticket = self.ticket
        if ticket == self.submitted and last is None:
            return ticket
        context = self.context
        if context.failure is not None:
            context.require_usable()
        vk, commands = context.vk, self.commands if ticket > self.submitted else None
        submission = self._submission(self._waits) if self._waits else self._plain_submission
        self._batch[0], self._batch[1] = commands or last, last or NULL
        submission.commandBufferCount = 2 if commands and last else 1
        if commands:
            context.hot = None
            self._order(commands, *self._batches_end)
        # Ctrl-C can strike as any call returns. Once ended, the batch must still be submitted.
        end, submit, result = vk.vkEndCommandBuffer, vk.vkQueueSubmit, 0
        self._signal[0] = self.ticket = ticket = self.submitted + 1
        try:
            try:
                result = end(commands) if commands else 0
            finally:
                result = result or submit(self._queue, 1, submission, NULL)
        finally:
            self.submitted = ticket
            if commands:
                self.commands, self.empty, self._waits = None, True, {}
                self._batches.append((ticket, commands))
        if result:
            raise self._abandon(result)
        if self.paced:
            self._pace.submitted(ticket)
        now = perf_counter()
        in_burst = now < self.deadline + LONGEST_WINDOW
        self._window = min(2 * self._window, LONGEST_WINDOW) if in_burst else FIRST_WINDOW
        self.deadline = now + self._window
        return ticket

    def _abandon(self, result: int) -> VulkanError:
        """Fail the device: launches that have already returned will never run."""
        error = self.context.error(result, "a submission")
        if not isinstance(error, DeviceLostError):
            error = DeviceLostError(
                f"queued work was lost: {error} Close the device and open it again."
            )
            self.context.fail(error)
        return error

    def scratch(self, nbytes: int) -> Region:
        # One region serves every launch, since barriers keep them apart.
        if self._scratch is None:
            self._scratch = self.pool.take(MAX_UPDATE_BYTES)
        return self._scratch

    def throttle(self) -> None:
        if self.submitted - self.completed > MAX_BATCHES and not self._awaits_host():
            self.wait(self.submitted - MAX_BATCHES // 2)

    def _awaits_host(self) -> bool:
        """Whether the signal that holds the device up may be this thread's next step."""
        context = self.context
        with context.lock:
            context.require_usable()
            return any(each._needs_host_for(value) for each, value in context.awaited.items())

    def reached(self, ticket: int) -> bool:
        """Whether the work up to `ticket` has ended. Needs no lock."""
        if ticket <= self.completed:
            return True
        return ticket <= self.submitted and self._poll(ticket, 0.0)

    def _poll(self, ticket: int, until: float) -> bool:
        context = self.context
        lease = context.lease
        value = ffi.new(_VALUE)
        asked = perf_counter() if self.paced else 0.0
        while True:
            if context.failure is not None:
                context.require_usable()
            result = self._counter(context.handle, self.semaphore, value)
            count: int = value[0]
            # Some drivers release the waiters of a lost device by signalling the highest value.
            if result or count > self.ticket:
                call = "vkGetSemaphoreCounterValue"
                raise context.error(result or VK.ERROR_DEVICE_LOST, call)
            if count >= ticket or perf_counter() >= until:
                break
        del lease
        if count > self.completed:
            self.completed = count
        # This may run while the lock's holder waits for it, and a later look will do as well.
        if self.paced and context.lock.acquire(blocking=False):
            try:
                self._pace.observe(count, asked)
            finally:
                context.lock.release()
        return count >= ticket

    def wait(self, ticket: int) -> None:
        """Block until the work up to `ticket` has ended. Needs no lock."""
        if ticket <= self.completed:
            return
        context = self.context
        if ticket > self.submitted:
            with context.lock:
                self.submit()
        if self._spin and self._poll(ticket, perf_counter() + self._spin):
            return
        lease = context.lease
        info = struct(
            "SemaphoreWaitInfo",
            semaphoreCount=1,
            pSemaphores=ffi.new("VkSemaphore*", self.semaphore),
            pValues=ffi.new(_VALUE, ticket),
        )
        while not self.reached(ticket):
            context.call("vkWaitSemaphores", info, SLICE_NANOSECONDS)
        del lease

    def finish(self) -> None:
        """Submit, and block until all has ended. Needs no lock."""
        self.wait(self.wind_up())

    def wind_up(self, last: Any = None) -> int:
        """Submit for a host that is about to wait, and return the ticket. Needs no lock."""
        context = self.context
        with context.lock:
            if context.failure is not None:
                context.require_usable()
            if len(context.timelines) > 1 and (last or self is context.timelines[0]):
                self.follow_peers()
            ticket = self.submit(last)
            if (spell := self._spell) is not None:
                self._spell = None
                if perf_counter() - spell[0] > BRIEF_SPELL:
                    self._brief_spells = 0
                elif ticket > spell[1]:
                    self._brief_spells += 1
            # The next launch finds the device idle: it goes at once, into a command buffer that
            # was begun while the host had nothing else to do.
            self.deadline = 0.0
            if self.commands is None:
                self.prepare()
        return ticket
