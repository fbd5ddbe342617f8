"""Wrappers that say which ways a host array is copied around a launch."""

from __future__ import annotations

from typing import Any

from numba_vulkan.launch.staging import Hint as ArgHint

__all__ = ["ArgHint", "In", "InOut", "Out", "wrap_arg"]


class In(ArgHint):
    """Copied to the device, and never back."""

    copy_out = False


class Out(ArgHint):
    """Copied back, and not to the device: cells that the kernel does not write are undefined."""

    copy_in = False


class InOut(ArgHint):
    """Copied both ways, as an array with no wrapper is."""


def wrap_arg(value: Any, default: type[ArgHint] = InOut) -> ArgHint:
    return value if isinstance(value, ArgHint) else default(value)
