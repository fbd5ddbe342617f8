"""Binding a kernel to a grid, and what a dispatcher keeps so that doing it again is a lookup."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.device.devices import Device, Which
from numba_vulkan.device.streams import Stream, StreamLike
from numba_vulkan.kernels.specialization import DEFAULT_LOCAL_SIZES, Specialization
from numba_vulkan.launch import arguments, grid
from numba_vulkan.launch.advice import Advice
from numba_vulkan.launch.launcher import Launcher
from numba_vulkan.launch.multiples import row_alignment
from numba_vulkan.launch.variants import Site, Variant

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: How many grids a kernel remembers.
MAX_LAUNCHERS = 256
#: What a remembered grid is made of. A list or an array may hold other numbers the next time, and
#: a device array or a tensor would still be found, since it is hashed by its identity.
_UNCHANGING = (int, np.integer, str, type, NoneType, Stream, Device)


class LaunchCache:
    """What a dispatcher keeps of its launches."""

    def __init__(self) -> None:
        self.launchers: dict[object, Launcher] = {}
        #: Each by the kinds of its arguments, and the alignments that it needs of them.
        self.variants: dict[Site, dict[tuple[object, object], Variant]] = {}
        #: What proved to need a module for each size of workgroup.
        self.unshareable: set[Specialization] = set()
        self.advice = Advice()
        self._lock = threading.Lock()

    def remember(self, key: tuple[object, ...], launcher: Launcher) -> Launcher:
        if len(self.launchers) >= MAX_LAUNCHERS:
            self.launchers.clear()
        if all(isinstance(part, _UNCHANGING) for _, part in arguments.leaves(key)):
            self.launchers[key] = launcher
        return launcher

    def variant(self, dispatcher: VulkanDispatcher, site: Site, args: Sequence[Any]) -> Variant:
        arrays = arguments.device_arrays(args)
        kinds = tuple(map(arguments.kind, args)), arguments.overlapping(*arrays.values())
        for (its_kinds, _), found in self.variants.get(site, {}).items():
            if its_kinds == kinds and all(
                row_alignment(arrays[path]) == n for path, n in found.aligned.items()
            ):
                return found
        found = Variant(dispatcher, site, args)
        key = kinds, tuple(found.aligned.items())
        if dispatcher.advised:
            self.advice.on_kernel(dispatcher, found.program.kernel, site.device, args)
        # The tables are replaced and never changed, so that readers need no lock.
        with self._lock:
            kept = {old: table for old, table in self.variants.items() if not old.device.closed}
            self.variants = kept | {site: {key: found, **kept.get(site, {})}}
        for binding, launcher in self.launchers.copy().items():
            if launcher._device and launcher._device.closed:
                self.launchers.pop(binding, None)
        return found


def configure(dispatcher: VulkanDispatcher, configuration: Any) -> Launcher:
    """``dispatcher[groups, local, stream, shared]``, of which the last two are optional."""
    cache = dispatcher._launches
    try:
        return cache.launchers[configuration]
    except (KeyError, TypeError):
        pass
    if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
        raise ValueError(
            "a launch must specify at least the griddim and blockdim, and at most a stream and "
            f"the bytes of dynamic shared memory after them; got {configuration!r}"
        )
    groups, local, *rest = configuration
    groups, local = grid.axes("griddim", groups, 0), grid.axes("blockdim", local, 1)
    launcher = Launcher(dispatcher, grid.triple(groups), grid.triple(local), *rest)
    cache.advice.on_grid(dispatcher, launcher.groups)
    return cache.remember(configuration, launcher)


def forall(
    dispatcher: VulkanDispatcher,
    extent: Any,
    device: Which,
    local_size: Any,
    stream: StreamLike,
    shared: int = 0,
) -> Launcher:
    """A launch of at least `extent` threads."""
    cache, key = dispatcher._launches, (extent, type(extent), device, local_size, stream, shared)
    try:
        return cache.launchers[key]
    except (KeyError, TypeError):
        pass
    threads = grid.axes("extent", extent, 0)
    local = DEFAULT_LOCAL_SIZES[len(threads)] if local_size is None else local_size
    local = grid.triple(grid.axes("local_size", local, 1))
    groups = tuple(-(-n // size) for n, size in zip(grid.triple(threads), local, strict=True))
    launcher = Launcher(dispatcher, grid.triple(groups), local, stream, shared, device)
    return cache.remember(key, launcher)
