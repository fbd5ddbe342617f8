"""The state that all of an open device's objects share: its lock, its health and their handles."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from nv_runtime.errors import ClosedError, DeviceLostError, ForkError, VulkanError
from nv_runtime.features import Features
from nv_runtime.vulkan.adapter import NVIDIA, Adapter
from nv_runtime.vulkan.clocks import ClockHold
from nv_runtime.vulkan.flusher import Flusher
from nv_runtime.vulkan.instance import FORKED
from nv_runtime.vulkan.interrupts import keep_interrupts
from nv_runtime.vulkan.loader import NULL, Functions, error_for, ffi

if TYPE_CHECKING:
    from nv_runtime.queues.semaphores import Semaphore
    from nv_runtime.queues.timeline import Timeline
    from nv_runtime.vulkan.encoder import Encoder


class Handles:
    """A ``VkDevice`` and every object made from it. Nothing else destroys any of them."""

    def __init__(self, adapter: Adapter, features: Features) -> None:
        self.device = adapter.create_device(features)
        self.vk = Functions(adapter.instance.vk.vkGetDeviceProcAddr, self.device)
        self._creator = os.getpid()
        card = adapter.properties
        self._clocks = ClockHold(bytes(card.deviceUUID)) if card.vendorID == NVIDIA else None
        # Handles of different kinds may be equal, so the key is the cffi object's identity.
        self._live: dict[int, tuple[str, Any]] = {}
        #: Host memory that the device has imported, which must outlive the import.
        self.borrowed: dict[int, object] = {}

    def adopt(self, kind: str, handle: Any) -> Any:
        self._live[id(handle)] = (kind, handle)
        return handle

    def destroy(self, handle: Any) -> None:
        if entry := self._live.pop(id(handle), None):
            name = "vkFreeMemory" if entry[0] == "DeviceMemory" else f"vkDestroy{entry[0]}"
            getattr(self.vk, name)(self.device, handle, NULL)
            self.borrowed.pop(id(handle), None)

    def destroy_all(self) -> None:
        if os.getpid() != self._creator:
            return
        # Whether or not this fails, the device has stopped working on the objects.
        self.vk.vkDeviceWaitIdle(self.device)
        for _, handle in reversed(list(self._live.values())):
            self.destroy(handle)
        self.vk.vkDestroyDevice(self.device, NULL)
        if self._clocks:
            self._clocks.release()


class Lease:
    """While one is referenced, the device's handles and mapped memory stay valid, closed or not."""


class Context:
    """An open device, as its streams, pools and pipelines see it.

    `lock` guards the queues, the command buffers and the pools. Nothing waits for the device
    while holding it, except to close the device or when memory has run out.
    """

    def __init__(self, adapter: Adapter, features: Features) -> None:
        self.adapter = adapter
        self.features = features
        self.handles = Handles(adapter, features)
        self.vk = self.handles.vk
        self.handle = self.handles.device
        self.lease: Lease | None = Lease()
        weakref.finalize(self.lease, self.handles.destroy_all).atexit = False

        self.lock = threading.RLock()
        self.failure: VulkanError | None = None
        #: The default stream's comes first. Replaced whole, so reading it needs no lock.
        self.timelines: tuple[Timeline, ...] = ()
        #: The highest value that work has been told to wait for, of each of the user's semaphores.
        self.awaited: weakref.WeakKeyDictionary[Semaphore, int] = weakref.WeakKeyDictionary()
        #: The encoder whose next dispatch needs only a barrier: it recorded the device's latest
        #: command, which was a dispatch. Whatever else happens resets this, a failure included.
        self.hot: Encoder | None = None
        self.flusher = Flusher(self)
        self.retired: deque[tuple[list[tuple[Timeline, int]], Callable[[], object]]] = deque()
        _contexts.add(self)
        keep_interrupts()

    def require_usable(self) -> None:
        if self.failure is not None:
            raise type(self.failure)(*self.failure.args)

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        """Keep the handles valid for a call that is too slow to make under the lock."""
        lease = self.lease
        self.require_usable()
        yield
        del lease

    def fail(self, error: VulkanError) -> None:
        """Refuse all further use, with `error`."""
        if self.failure is None or isinstance(error, ClosedError | ForkError):
            # A copy, which holds no traceback and so keeps no frame's objects alive.
            self.failure = type(error)(*error.args)
        self.hot = None

    def error(self, result: int, call: str) -> VulkanError:
        """The exception for a failed call. A lost device stays lost."""
        error = error_for(result, call)
        if isinstance(error, DeviceLostError):
            self.fail(error)
        return error

    def call(self, name: str, *arguments: Any) -> None:
        """Call a command that takes the device first, and raise if it failed."""
        result = getattr(self.vk, name)(self.handle, *arguments)
        if result < 0:
            raise self.error(result, name)

    def create(self, kind: str, info: Any) -> Any:
        """Create a ``Vk<kind>``, which lives until `destroy` or the device's end."""
        handle = ffi.new(f"Vk{kind}*")
        name = "vkAllocateMemory" if kind == "DeviceMemory" else f"vkCreate{kind}"
        self.call(name, info, NULL, handle)
        return self.handles.adopt(kind, handle[0])

    def destroy(self, *handles: Any) -> None:
        for handle in handles:
            self.handles.destroy(handle)

    def retire(self, release: Callable[[], object]) -> None:
        """Have `release` called once the work that is queued now, on every stream, has ended.

        Finalizers call this at any point of any thread, so it takes no lock and calls no driver.
        """
        if self.failure is None:
            marks = [(line, line.ticket) for line in self.timelines if line.ticket > line.completed]
            self.retired.append((marks, release))

    def collect(self) -> None:
        """Release what has been retired and is no longer in use. The lock must be held."""
        retired = self.retired
        while retired:
            for timeline, ticket in retired[0][0]:
                if not timeline.reached(ticket):
                    return
            retired.popleft()[1]()

    def wait_idle(self) -> None:
        """Wait for the work that is queued now, on every stream."""
        with self.lock:
            self.require_usable()
            marks = [(timeline, timeline.submit()) for timeline in self.timelines]
        for timeline, ticket in marks:
            timeline.wait(ticket)

    def close(self) -> None:
        """Destroy the handles, as soon as no other lease is left."""
        self.flusher.stop()
        self.retired.clear()
        self.lease = None


_contexts: weakref.WeakSet[Context] = weakref.WeakSet()


@atexit.register
def _quiesce() -> None:
    # A driver that is unloaded in the middle of a kernel may crash. Devices stay open, since
    # other exit handlers may still want their results.
    # After Ctrl-C there is no waiting: Python ends itself by the signal, and unloads nothing.
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for context in list(_contexts):
        context.flusher.stop()
        if not interrupted:
            with contextlib.suppress(VulkanError):
                context.wait_idle()


def _disown() -> None:
    for context in list(_contexts):
        # Its holder, if it had one, is a thread that the child does not have.
        context.lock = threading.RLock()
        context.fail(ForkError(FORKED))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
