"""Second copies of single results, in memory that the host reads without a transfer.

A loop that asks for a sum on each turn then waits for one submission in place of two.
"""

from __future__ import annotations

import itertools

import nv_runtime
from numba_vulkan.device.mailboxes import Mailbox

_SLOTS, _SLOT_BYTES = 256, 16


class Echoes:
    """A ring of slots, which kernels on the default stream fill in the order of their numbers."""

    def __init__(self, device: nv_runtime.Device) -> None:
        self._mailbox = Mailbox(device, (_SLOTS + 1) * _SLOT_BYTES)
        self._bytes = self._mailbox.memory.data
        self._numbers = itertools.count(1)
        self._latest = 0
        #: Where a kernel may put an echo that nobody will read.
        self.nowhere = self._mailbox.address + _SLOTS * _SLOT_BYTES

    def claim(self) -> tuple[int, int]:
        """A number, which is never 0, and the address of its slot."""
        self._latest = number = next(self._numbers)
        return number, self._mailbox.address + number % _SLOTS * _SLOT_BYTES

    def read(self, number: int, nbytes: int) -> bytes | None:
        """What a kernel that has ended left there, or None if the ring may have come round."""
        start = number % _SLOTS * _SLOT_BYTES
        data = bytes(self._bytes[start : start + nbytes])
        return data if self._latest - number < _SLOTS // 2 else None
