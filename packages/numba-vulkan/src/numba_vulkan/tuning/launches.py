"""Choosing the fastest of several launches, on the Vulkan device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

__all__ = ["autotune"]


def autotune(
    function: Callable[..., Any] | None = None,
    *,
    key: Callable[..., Hashable] | None = None,
    repeat: int = 3,
    **options: Any,
) -> Any:
    """Turn a generator of ``(name, launch)`` into a function that runs the fastest launch.

    The first call for a key runs each candidate once untimed and `repeat` times timed, from the
    same contents of the arrays, and drops those whose results differ from the first one's. The
    choice is stored for the device and its driver, so later calls and processes time nothing.
    The result has `choices`, `origins`, `timings` and `rejected`.

    Put above the `jit` of a kernel that forks, it sets the options with which that is tuned.

    :param key: takes the arguments, and returns what the choice depends on. By default, the
        shapes and types of the arrays.
    :param options: those of `nv_autotune.autotune`, such as ``ignore``, ``restore``, ``version``,
        ``rtol``, ``defaults`` and ``tune``.
    """
    import nv_autotune
    from numba_vulkan.launch.dispatcher import VulkanDispatcher
    from numba_vulkan.tuning.backend import VulkanBackend

    options.setdefault("backend", VulkanBackend)
    decorate = nv_autotune.autotune(key=key, repeat=repeat, **options)  # This checks the options.
    if function is None:
        return functools.partial(autotune, key=key, repeat=repeat, **options)
    if isinstance(function, VulkanDispatcher) and function._forked:
        function._forked.configure(key=key, repeat=repeat, **options)
        return function
    return decorate(function)
