"""A kernel bound to a grid: what ``kernel[groups, local]`` and ``kernel.forall(n)`` return."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import operator
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from numba_vulkan.arrays import DeviceArray, transfers
from numba_vulkan.arrays.interop.views import foreign_positions
from numba_vulkan.arrays.kinds import kind_of
from numba_vulkan.arrays.storage import Storage, observers
from numba_vulkan.base.handing import Handed
from numba_vulkan.base.tracebacks import shorten
from numba_vulkan.device.current import commands_of, current
from numba_vulkan.device.devices import Device, get_device
from numba_vulkan.device.mailboxes import Mailbox
from numba_vulkan.device.streams import Stream, stream_on
from numba_vulkan.device.tracing import detours, traced
from numba_vulkan.launch import arguments, grid
from numba_vulkan.launch.grid import Triple
from numba_vulkan.launch.staging import Staging
from numba_vulkan.launch.variants import ORIGIN, Program, Site, Variant, limit_error

if TYPE_CHECKING:
    from numba_vulkan.arrays.interop.visits import Visit, Work
    from numba_vulkan.device.devices import Which
    from numba_vulkan.device.streams import StreamLike
    from numba_vulkan.launch.dispatcher import VulkanDispatcher


_NOT_READY = (False,) + (None,) * 6
#: Keeps a supervision's `admit` and the launch that it prepares together.
supervising = threading.RLock()
_simulated_launch: Handed[Callable[[Launcher, tuple[Any, ...]], None]] = Handed("simulated launch")


class Launcher:
    """Call it with the kernel's arguments.

    With device arrays the call returns at once. With NumPy arrays it returns when they hold the
    results, unless there is a stream: then they do once that is synchronized.
    """

    def __init__(
        self,
        dispatcher: VulkanDispatcher,
        groups: Triple,
        local_size: Triple,
        stream: StreamLike = None,
        shared: int = 0,
        device: Which = None,
        merge: int | None = None,
    ) -> None:
        self.dispatcher = dispatcher
        self.groups = self.griddim = groups
        self.local_size = self.blockdim = local_size
        self.stream = stream or 0
        self.shared = self.sharedmem = operator.index(shared)
        self.merge = merge
        if self.shared < 0:
            raise ValueError(f"dynamic shared memory cannot have {shared:,} bytes")
        self._which = device
        #: None follows the thread's device.
        self._device = None if device is None else get_device(device)
        if self.stream:
            self._device = stream_on(self._device, stream).device
        self._shaping: tuple[Device, grid.Shaping] | None = None
        #: What the last launch that needed no staging used, in one tuple, so threads see it whole.
        self._ready: tuple[Any, ...] = _NOT_READY
        #: The same for the last with other libraries' arrays: its variant, and the work.
        self._visited: tuple[Variant, Work] | None = None
        self._merged: dict[int | None, Launcher] = {}

    def with_options(self, *, merge: int | None = None) -> Launcher:
        """The same launch, with each invocation running `merge` threads where it can.

        That changes the speed and never the result. None leaves it to the compiler.
        """
        if merge is not None and operator.index(merge) not in (1, 2, 4, 8, 16):
            raise ValueError(f"merge must be 1, 2, 4, 8, 16 or None, not {merge!r}")
        if merge not in self._merged:
            self._merged[merge] = Launcher(*self._binding(), merge)
        return self._merged[merge]

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        device, accepts, pack, launch, pipeline, workgroups, status = self._ready
        if device is (self._device or current.device) and not (kwargs or detours) and accepts(args):
            launch(pipeline, workgroups, pack(args, self.groups, ORIGIN, status))
            return
        try:
            self._launch(args, kwargs)
        except Exception as error:
            shorten(error)
            raise

    def _launch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self._visited and not (kwargs or detours) and self._revisit(*self._visited, args):
            return
        dispatcher, code = self.dispatcher, self.dispatcher.py_func.__code__
        # With these, what is passed differs from the parameters even where the counts agree.
        special = code.co_flags & inspect.CO_VARARGS or code.co_kwonlyargcount
        if special:
            args = dispatcher.fold_arguments(args, kwargs)
        elif kwargs or len(args) != len(dispatcher._pysig.parameters):
            self(*dispatcher.fold_arguments(args, kwargs))
            return
        if dispatcher._is_simulated:
            _simulated_launch.value(self, args)
            return
        if self._device is not None and self._device.closed and not self.stream:
            self._device = get_device(self._which)
        stream = stream_on(self._device, self.stream)
        device = stream.device
        site = Site(device, dispatcher.kernel_mode(device.features), self._shaping_on(device))

        afterwards: list[Callable[[], object]] = []
        visit, variants = None, dispatcher._launches.variants.get(site, {}).values()
        if extensions := dispatcher.extensions:
            args = tuple(_prepared(arg, extensions, stream, afterwards) for arg in args)
        elif self._launch_plain(variants, args, stream, remember=not special):
            return
        elif not detours and all(self.groups):
            visit = _visit(args, device)
        if visit and self._launch_visiting(variants, visit, stream, remember=not special):
            return
        # Staging refuses what no kernel can take, and copies nothing until it is told to.
        staging = Staging(dispatcher, args, stream)
        variant = self._variant_for(staging, site)
        if not (visit and self._launch_visiting([variant], visit, stream, remember=not special)):
            self._launch_staged(variant, staging, stream)
        for retrieve in afterwards:
            retrieve()

    def _launch_plain(
        self, variants: Iterable[Variant], args: Sequence[Any], stream: Stream, remember: bool
    ) -> bool:
        """Launch with the arguments as they are, if one of the variants can."""
        # Nobody traces or observes what is only recorded, so that can go this way too.
        if (detours and current.recording is None) or not (variant := _plain_for(args, variants)):
            return False
        program, workgroups = variant.program, variant.workgroups(self.groups)
        commands = commands_of(stream, program, args)
        block = variant.pack(args, self.groups, ORIGIN, program.status)
        commands.launch(program.pipeline, workgroups, block)
        if remember and commands is stream.raw:
            self._ready = (
                stream.device, variant.accepts, variant.pack, commands.launch, program.pipeline,
                workgroups, program.status,
            )  # fmt: skip
        return True

    def _launch_visiting(
        self, variants: Iterable[Variant], visit: Visit, stream: Stream, remember: bool
    ) -> bool:
        """The same with the stand-ins for other libraries' arrays."""
        if not (variant := _plain_for(visit.args, variants)):
            return False
        work = self._work(variant, stream)
        visit.run(work, visit.args)
        if remember:
            self._visited = variant, work
        return True

    def _work(self, variant: Variant, stream: Stream) -> Work:
        groups, pack, launch = self.groups, variant.pack, stream.raw.launch
        pipeline, status = variant.program.pipeline, variant.program.status
        workgroups, visits = variant.workgroups(groups), _visits()
        return visits.Work(
            stream,
            variant.written,
            visits.is_brief(pipeline.module, math.prod(groups + self.local_size)),
            lambda args: launch(pipeline, workgroups, pack(args, groups, ORIGIN, status)),
        )

    def _revisit(self, variant: Variant, work: Work, args: Sequence[Any]) -> bool:
        """Repeat the last launch with other libraries' arrays, if these are of the same kinds."""
        device = work.stream.device
        if device is not (self._device or current.device) or device.closed:
            return False
        if (visit := _visit(args, device)) is None or not variant.accepts(visit.args):
            return False
        visit.run(work, visit.args)
        return True

    def _variant_for(self, staging: Staging, site: Site) -> Variant:
        dispatcher = self.dispatcher
        if not dispatcher._can_compile:
            _match_declared(dispatcher, staging)
        variant = dispatcher._launches.variant(dispatcher, site, staging.args)
        variant.check_ranges(dispatcher, staging.args)
        return variant

    def _launch_staged(self, variant: Variant, staging: Staging, stream: Stream) -> None:
        dispatcher, device = self.dispatcher, stream.device
        if 0 in self.groups:
            return
        if staging.hosts:
            dispatcher._launches.advice.on_host_arrays(dispatcher, staging.hosts)
        waits = self._waits(variant, staging)
        # A launch that waits has a status block to itself, so that the error it raises is its own.
        status = variant.program.status
        own = Mailbox(device.raw) if waits and status else None
        staging.bring(variant.written)
        self._dispatch(variant, staging.args, stream, own.address if own else status)
        staging.send_back(variant.written, waits)
        if not waits:
            return
        try:
            stream.synchronize()
        finally:
            if own and (error := own.take_error(asynchronous=False)):
                raise error

    def _waits(self, variant: Variant, staging: Staging) -> bool:
        if variant.waits or (staging.hosts and not self.stream):
            return current.recording is None
        results = (visitor.array for visitor in staging.hosts if visitor.path in variant.written)
        return self.dispatcher.dialect.waits_for_pageable and not all(
            map(transfers.is_pinned, results)
        )

    def _shaping_on(self, device: Device) -> grid.Shaping:
        known = self._shaping
        if known is None or known[0] is not device:
            cuda_sizes = self.dispatcher.dialect.cuda_sizes
            if excess := grid.excess(self.groups, self.local_size, device.raw, cuda_sizes):
                raise limit_error(self.dispatcher, excess)
            features = device.raw.features
            shaping = grid.shaping(self.groups, self.local_size, self.shared, self.merge, features)
            known = self._shaping = device, shaping
        return known[1]

    def _dispatch(self, variant: Variant, args: Any, stream: Stream, status: int) -> None:
        program, device, kernel = variant.program, stream.device, variant.program.kernel
        commands = commands_of(stream, program, args)
        arrays = arguments.device_arrays(args)
        written = [array for path, array in arrays.items() if path in variant.written]
        with contextlib.ExitStack() as held:
            for observer in [*observers] if commands is stream.raw else ():
                held.enter_context(observer.overwriting(_unread(written, arrays, program)))
            for array in (*written, *program.arrays.values()):
                array._storage.before_write()
            for array in (*arrays.values(), *program.arrays.values()):
                if array._storage.shared:
                    held.enter_context(transfers.turn(array, stream))
            if program.prints:
                held.enter_context(device._mailboxes.printing())
            if supervision := program.supervision:
                held.enter_context(supervising)
                supervision.admit(self.dispatcher, kernel, device, self.groups, self.shared, stream)
            if commands is stream.raw:
                held.enter_context(traced("launch", stream, kernel=kernel, groups=self.groups))
            program.dispatch(commands, variant.pack, args, self.groups, status)

    def _binding(self) -> tuple[VulkanDispatcher, Triple, Triple, Stream | int, int, Which]:
        return self.dispatcher, self.groups, self.local_size, self.stream, self.shared, self._which

    def __reduce__(self) -> tuple[Any, ...]:
        return Launcher, (*self._binding(), self.merge)

    def __repr__(self) -> str:
        return f"<{self.dispatcher.__name__}[{self.groups}, {self.local_size}]>"


def _plain_for(args: Sequence[Any], variants: Iterable[Variant]) -> Variant | None:
    """The one that takes these arguments as they are, if its launch is a single dispatch."""
    for variant in variants:
        if variant.plain and variant.accepts(args):
            return variant
    return None


@functools.cache
def _visits() -> ModuleType:
    # Programs without a CUDA library do not pay for importing it.
    from numba_vulkan.arrays.interop import visits

    return visits


def _visit(args: Sequence[Any], device: Device) -> Visit | None:
    positions = foreign_positions(args)
    return _visits().visit(args, positions, device) if positions else None


def _unread(
    written: list[DeviceArray], arrays: Mapping[arguments.Path, DeviceArray], program: Program
) -> set[Storage]:
    """The memory of `written` that the kernel reads neither through an argument nor by name."""
    paths = {program.kernel.parameters[i].path for i in program.kernel.shader.read}
    read = [*(array for path, array in arrays.items() if path in paths), *program.arrays.values()]
    return {array._storage for array in written} - {array._storage for array in read}


def _match_declared(dispatcher: VulkanDispatcher, staging: Staging) -> None:
    """Signatures seldom say read-only. Such an array still matches, if the kernel only reads it."""
    if readonly := staging.readonly():
        try:
            dispatcher.launch_types(tuple(map(arguments.typeof, staging.args)))
        except TypeError:
            for visitor in readonly:
                visitor.copy._kind = kind_of(visitor.copy, record=visitor.record)


def _prepared(value: Any, extensions: Any, stream: Stream, afterwards: list[Any]) -> Any:
    """`value` once each of numba.cuda's argument handlers has seen it, the last one first."""
    argtype = arguments.typeof(value)
    for extension in reversed(extensions):
        argtype, value = extension.prepare_args(argtype, value, stream=stream, retr=afterwards)
    return value
