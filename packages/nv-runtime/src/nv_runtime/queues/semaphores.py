"""Counters by which a stream and another API wait for each other, on the device."""

from __future__ import annotations

import functools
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
        self._is_exported = False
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
        context = self._context
        info = struct("SemaphoreSignalInfo", semaphore=self._handle, value=checked_value(value))
        with context.leased():
            if value <= (present := self._value()):
                raise ArgumentError(
                    f"a signal must raise the semaphore from {present:,}; got {value:,}."
                )
            context.call("vkSignalSemaphore", info)

    def _value(self) -> int:
        present = ffi.new("uint64_t*")
        self._context.call("vkGetSemaphoreCounterValue", self._handle, present)
        return int(present[0])

    def _needs_host_for(self, value: int) -> bool:
        return not self._is_exported and self._value() < value

    def export_fd(self) -> int:
        """A new opaque file descriptor, which the caller owns. CUDA can import it."""
        context = self._context
        if not context.features.external_semaphores:
            raise FeatureError(f"{context.adapter.name} cannot export semaphores.")
        info = struct("SemaphoreGetFdInfoKHR", semaphore=self._handle, handleType=_OPAQUE_FD)
        descriptor = ffi.new("int*")
        with context.leased():
            context.call("vkGetSemaphoreFdKHR", info, descriptor)
        self._is_exported = True
        return int(descriptor[0])
