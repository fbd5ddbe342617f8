"""The host's half of ``print``: the buffer that kernels append to, and its text.

The buffer is made of 8-byte slots. The first holds two 32-bit words: the slots in use and the
lines that found no room. Each line is a slot with its format's key, then a slot for each value.
"""

from __future__ import annotations

import hashlib
import struct
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

SYMBOL = "numba_vulkan.print_buffer"
BUFFER_BYTES = 4 << 20
SLOT_BYTES = 8
CAPACITY = BUFFER_BYTES // SLOT_BYTES - 1


@dataclass(frozen=True)
class LineFormat:
    """One call of ``print``: a template for `str.format`, and the dtype of each value in it."""

    template: str
    dtypes: tuple[str, ...]

    @cached_property
    def key(self) -> int:
        """Not zero, and the same in every process, so that cached kernels can hold it."""
        digest = hashlib.sha256(repr((self.template, self.dtypes)).encode()).digest()
        return int.from_bytes(digest[:7], "little") | 1

    @cached_property
    def slots(self) -> int:
        return 1 + sum(map(slots_of, self.dtypes))

    def render(self, buffer: Any, offset: int) -> str:
        values = []
        for dtype in self.dtypes:
            value = np.frombuffer(buffer, dtype, 1, offset)[0]
            values.append(str(value) if value.dtype.kind in "mM" else value.item())
            offset += SLOT_BYTES * slots_of(dtype)
        return self.template.format(*values)


def slots_of(dtype: str) -> int:
    return -(-np.dtype(dtype).itemsize // SLOT_BYTES)


_formats: dict[int, LineFormat] = {}


def register(line: LineFormat) -> None:
    _formats[line.key] = line


def drain(buffer: Any) -> None:
    """Write what kernels have printed to `sys.stdout`, and empty the buffer."""
    used, lost = struct.unpack_from("<II", buffer)
    if not used:
        return
    view = memoryview(buffer).cast("B")
    end = SLOT_BYTES * (1 + min(used, CAPACITY))
    data = bytes(view[:end])
    view[:end] = bytes(end)
    lines, offset = [], SLOT_BYTES
    # A line that did not fit leaves zeros behind it, which no format has as its key.
    while offset < end and (line := _formats.get(struct.unpack_from("<Q", data, offset)[0])):
        lines.append(line.render(data, offset + SLOT_BYTES) + "\n")
        offset += SLOT_BYTES * line.slots
    sys.stdout.write("".join(lines))
    if lost:
        warnings.warn(
            f"{lost:,} printed lines were lost: kernels filled the buffer of {BUFFER_BYTES:,} "
            "bytes. Print from fewer threads, or synchronize more often.",
            RuntimeWarning,
            stacklevel=2,
        )
