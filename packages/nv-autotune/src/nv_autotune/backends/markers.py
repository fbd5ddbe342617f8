"""The marker: a pattern put into memory that nothing reads, to show what is left unwritten."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Repeated, it is a NaN in every float type, and an integer that no program favours.
MARKER = np.uint16(0x7FF9)


class _Thread(threading.local):
    #: A launch is being timed. That may be within another tuning's marked run, which then pauses.
    is_timing = False
    #: What `after_construction` calls, by class.
    actions: Mapping[type, Callable[..., None]] = {}


this_thread = _Thread()
_patching = threading.Lock()
#: For each class whose constructor is wrapped, the original one and how many need the wrapper.
_patched: dict[type, tuple[Any, int]] = {}


@dataclass(frozen=True)
class Mask:
    """Some elements of an array."""

    #: A boolean array for each of its `numbers`.
    parts: list[np.ndarray]
    #: It holds marked elements of a type with so few values that one may well have been written.
    doubtful: bool = False

    def __and__(self, other: Mask) -> Mask:
        parts = [mine & theirs for mine, theirs in zip(self.parts, other.parts, strict=True)]
        return Mask(parts, self.doubtful or other.doubtful)

    def any(self) -> bool:
        return any(part.any() for part in self.parts)


def numbers(host: np.ndarray) -> list[np.ndarray]:
    """Views of the parts that a kernel can write one by one: fields, real and imaginary parts."""
    host = np.asarray(host)
    if host.dtype.names:
        return [part for name in host.dtype.names for part in numbers(host[name])]
    if host.dtype.kind == "c":
        return [*numbers(host.real), *numbers(host.imag)]
    return [host] if host.dtype.kind in "biufmM" and host.itemsize <= 8 else []


def with_marker(host: np.ndarray) -> np.ndarray:
    """Fills a host array with the marker, and returns it."""
    for part in numbers(host):
        _bits(part)[...] = _pattern(part.itemsize)
    return host


def marked(host: np.ndarray) -> Mask:
    def where(part: np.ndarray) -> np.ndarray:
        bits = _bits(part)
        if part.itemsize == 1:
            return np.isin(bits, list(MARKER.tobytes()))
        if part.dtype.kind == "f":  # By its leading bits, since bfloat16 comes back as float32.
            return bits >> bits.dtype.type(8 * part.itemsize - 16) == MARKER
        return bits == _pattern(part.itemsize)

    found = [(part, np.asarray(where(part))) for part in numbers(host)]
    doubtful = any(p.itemsize <= 2 and p.dtype.kind != "f" and mask.any() for p, mask in found)
    return Mask([mask for _, mask in found], doubtful)


def overlay(host: np.ndarray, other: np.ndarray, mask: Mask) -> np.ndarray:
    """Puts the elements of `other` into `host` where `mask` says, and returns `host`."""
    for target, source, where in zip(numbers(host), numbers(other), mask.parts, strict=True):
        np.copyto(target, source, "unsafe", where)
    return host


def _bits(part: np.ndarray) -> np.ndarray:
    return part.view(f"u{part.itemsize}")


def _pattern(itemsize: int) -> np.unsignedinteger:
    return np.frombuffer(MARKER.tobytes() * 4, f"u{itemsize}")[0]


def mark_free_memory(nbytes: int) -> None:
    """Leaves the marker in the blocks that NumPy is likely to hand out next for this size.

    NumPy's allocator cannot be watched, but this keeps an earlier answer from being recycled.
    """
    count = 8 if nbytes < 1 << 20 else 2
    with contextlib.suppress(MemoryError):
        blocks = [np.empty(nbytes, np.uint8) for _ in range(count)]
        for block in blocks:
            block[: nbytes // 2 * 2].view(np.uint16).fill(MARKER)


@contextlib.contextmanager
def after_construction(kind: Any, action: Callable[..., None]) -> Iterator[None]:
    """Calls ``action(made, *args, **kwargs)`` for each `kind` that this thread constructs.

    It serves the libraries that have no hook on their allocator.
    """
    with _patching:
        original, users = _patched.get(kind, (kind.__init__, 0))

        @functools.wraps(original)
        def construct(self: Any, *args: Any, **kwargs: Any) -> None:
            original(self, *args, **kwargs)
            if kind in this_thread.actions and not this_thread.is_timing:
                this_thread.actions[kind](self, *args, **kwargs)

        kind.__init__, _patched[kind] = construct, (original, users + 1)
    outer, this_thread.actions = this_thread.actions, {**this_thread.actions, kind: action}
    try:
        yield
    finally:
        this_thread.actions = outer
        with _patching:
            if (users := _patched.pop(kind)[1]) > 1:
                _patched[kind] = original, users - 1
            else:
                kind.__init__ = original
