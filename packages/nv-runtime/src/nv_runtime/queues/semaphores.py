"""Counters by which a stream and another API wait for each other, on the device."""

from __future__ import annotations

import functools
import math
import operator

from nv_runtime.errors import ArgumentError, FeatureError
from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import VK, chain, ffi, struct

_OPAQUE_FD = VK.EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT


def checked_value(value: int) -> int:
    if not 0 <= (number := operator.index(value)) < 2**64:
        raise ArgumentError(f"a semaphore counts from 0 to 2**64 - 1, and never is {number:,}.")
    return number


class Semaphore:
    """A timeline semaphore: a number that starts at 0, and that each signal must raise."""

    def __init__(self, context: Context) -> None:
        self._context = context
        #: What the host last raised it to. Once it is exported, that says nothing.
        self._signalled: float = 0
        parts = [struct("SemaphoreTypeCreateInfo", semaphoreType=VK.SEMAPHORE_TYPE_TIMELINE)]
        if context.features.external_semaphores:
            parts.append(struct("ExportSemaphoreCreateInfo", handleTypes=_OPAQUE_FD))
        with context.lock:
            context.require_usable()
            self._handle = context.create("Semaphore", chain(struct("SemaphoreCreateInfo"), *parts))

    def __del__(self) -> None:
        if hasattr(self, "_handle"):
            self._context.retire(functools.partial(self._context.destroy, self._handle))

    def signal(self, value: int) -> None:
        """Raise it from the host."""
        context, present = self._context, ffi.new("uint64_t*")
        info = struct("SemaphoreSignalInfo", semaphore=self._handle, value=checked_value(value))
        with context.leased():
            context.call("vkGetSemaphoreCounterValue", self._handle, present)
            if value <= present[0]:
                raise ArgumentError(
                    f"a signal must raise the semaphore from {present[0]:,}; got {value:,}."
                )
            context.call("vkSignalSemaphore", info)
        self._note(value)

    def _note(self, signalled: float = 0, awaited: int = 0) -> None:
        """Keep the context's record of what only the host can still set free."""
        with self._context.lock:
            self._signalled = max(self._signalled, signalled)
            awaited = max(awaited, self._context.awaited.pop(self, 0))
            if awaited > self._signalled:
                self._context.awaited[self] = awaited

    def export_fd(self) -> int:
        """A new opaque file descriptor, which the caller owns. CUDA can import it."""
        context = self._context
        if not context.features.external_semaphores:
            raise FeatureError(f"{context.adapter.name} cannot export semaphores.")
        info = struct("SemaphoreGetFdInfoKHR", semaphore=self._handle, handleType=_OPAQUE_FD)
        descriptor = ffi.new("int*")
        with context.leased():
            context.call("vkGetSemaphoreFdKHR", info, descriptor)
        self._note(math.inf)
        return int(descriptor[0])
