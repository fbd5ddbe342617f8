"""The flag by which modules report that the driver cut their loops short."""

from __future__ import annotations

from typing import Any

from nv_runtime.errors import LimitError
from nv_runtime.memory.allocation import ON_HOST, Allocation
from nv_runtime.memory.pools import ALIGNMENT
from nv_runtime.vulkan.context import Context
from nv_runtime.vulkan.loader import ffi


class LoopCap:
    """One flag for all of a device's pipelines. It is allocated when the first needs it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._address = 0
        self._words: Any = None

    def address(self) -> int:
        with self._context.lock:
            if self._words is None:
                allocation = Allocation(self._context, ALIGNMENT, ON_HOST)
                words = ffi.cast("uint32_t*", allocation._pointer)
                words[0] = words[1] = 0
                self._address, self._words = allocation._address, words
        return self._address

    def check(self) -> None:
        """Raise, once, if a launch has set the flag."""
        if self._words is None:
            return
        with self._context.lock:
            self._context.require_usable()
            if self._words[0]:
                self._words[0] = 0
                raise LimitError(
                    f"a launch's results are wrong: {self._context.adapter.name} ended its loops "
                    "at this driver's loop cap of 65,535 iterations. Give each invocation less "
                    "work, or use a GPU or lavapipe from Mesa 26 or later."
                )
