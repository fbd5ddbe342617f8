"""Telling the user that a function computes on the host."""

from __future__ import annotations

from numba_vulkan.launch.advice import warn

_warned: set[str] = set()


class HostWarning(UserWarning):
    """A function downloads its arrays, computes on the host and uploads the result."""

    __module__ = "numba_vulkan.numpy"


def warn_once(name: str) -> None:
    if name not in _warned:
        message = f"{name} borrows the host's LAPACK, so each call downloads its arrays and waits."
        warn(message, HostWarning)
        _warned.add(name)
