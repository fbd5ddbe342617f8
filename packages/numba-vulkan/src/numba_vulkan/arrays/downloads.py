"""The warning for a NumPy function that works on a device array by downloading it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from numba_vulkan.base.errors import warn

#: Below this, the download costs little more than a launch.
_LARGE_BYTES = 1 << 20

_running: contextvars.ContextVar[str | None] = contextvars.ContextVar("NumPy's", default=None)
_warned: set[str] = set()


class Watcher:
    """An ``__array_function__`` that lets NumPy do as it would without one.

    Only the class shows it, which is where NumPy looks. Libraries look at the array, and would take
    it for one that has all of NumPy's semantics.
    """

    def __get__(self, array: object, owner: type) -> Callable[..., object]:
        if array is not None:
            raise AttributeError("__array_function__")
        return _watched


def _watched(
    array: object,
    function: Any,
    types: Collection[type],
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
) -> object:
    plain = (_watched, np.ndarray.__array_function__)
    others = any(getattr(kind, "__array_function__", None) not in plain for kind in types)
    if others or not hasattr(function, "_implementation"):
        return NotImplemented
    token = _running.set(_running.get() or f"{function.__module__}.{function.__name__}")
    try:
        return function._implementation(*args, **kwargs)
    finally:
        _running.reset(token)


def note(nbytes: int) -> None:
    """An array of this size is about to be downloaded for NumPy."""
    if nbytes >= _LARGE_BYTES and (name := _running.get()) and name not in _warned:
        _warned.add(name)
        warn(
            f"{name} downloads a device array of {nbytes:,} bytes, and computes on the host. To "
            "stay on the device, import numba_vulkan.numpy as xp and pass xp.asarray(array)."
        )
