"""One compilation of a kernel, made ready for a device and a kind of arguments."""

from __future__ import annotations

import dataclasses
import hashlib
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import nv_runtime
from numba_vulkan.arrays import DeviceArray
from numba_vulkan.base import cache, printing, progress
from numba_vulkan.base.errors import warn
from numba_vulkan.base.limits import MAX_TRIED_OPERATIONS
from numba_vulkan.base.modes import Mode
from numba_vulkan.device.devices import Device
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.specialization import Specialization
from numba_vulkan.launch import arguments, multiples, packing, scratch, sharing
from numba_vulkan.launch.grid import Shaping, Triple
from nv_runtime.queues.grids import dispatches

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher


ORIGIN = (0, 0, 0)


class Program:
    """A compiled kernel's pipeline on a device, and the memory that its every launch refers to."""

    def __init__(
        self, dispatcher: VulkanDispatcher, kernel: CompiledKernel, device: Device, shared: int
    ) -> None:
        self.kernel = kernel
        self.limits = device.raw.features.max_groups
        self.pipeline = _pipeline(dispatcher, kernel, device, shared)
        named = {field.source for field in kernel.shader.fields if isinstance(field.source, str)}
        #: The device arrays that the code names, and those that its dispatcher supplies.
        self.arrays: dict[str, DeviceArray] = dict(kernel.captured)
        supplied = {n for n in named - {printing.SYMBOL, *self.arrays} if not n.startswith("nv.")}
        self.supervision = dispatcher.dialect.supervision if supplied else None
        if self.supervision:
            self.arrays |= {name: self.supervision.array_for(name, device) for name in supplied}
        self.prints = printing.SYMBOL in named
        self.status = device._mailboxes.status_address() if "nv.status" in named else 0

        for array in kernel.captured.values():
            _check_captured(kernel, array, device)
        self.fixed = {name: array.address for name, array in self.arrays.items()}
        self.fixed["nv.fault_base"] = kernel.fault_base
        if self.prints:
            self.fixed[printing.SYMBOL] = device._mailboxes.print_address()
        if "nv.locks" in named:
            self.fixed["nv.locks"] = device._locks.address
        self.fixed[scratch.FIELD] = 0
        if checker := device._checker:
            self.fixed |= checker.admit(self.pipeline, dispatcher, kernel, shared)
        if "nv.constants" in named:
            self._constants = device.raw.to_buffer(kernel.shader.constants)
            self.fixed["nv.constants"] = self._constants.address
            device.raw.default_stream.synchronize()

    def dispatch(
        self,
        commands: nv_runtime.Stream | nv_runtime.Recording,
        pack: Callable[..., bytes],
        args: Sequence[Any],
        groups: Triple,
        status: int,
    ) -> None:
        workgroups = self.kernel.shader.workgroups(groups)
        if self.kernel.shader.scratch_bytes:
            limits, place = scratch.provide(commands, self.kernel.shader, workgroups, self.limits)
            for first, counts in dispatches(workgroups, limits):
                commands.launch(self.pipeline, counts, place(pack(args, groups, first, status)))
            return
        if not self.kernel.specialization.split_grid:
            commands.launch(self.pipeline, workgroups, pack(args, groups, ORIGIN, status))
            return
        for first, counts in dispatches(workgroups, self.limits):
            commands.launch(self.pipeline, counts, pack(args, groups, first, status))


_building = threading.RLock()


def program(
    dispatcher: VulkanDispatcher, kernel: CompiledKernel, device: Device, shared: int
) -> Program:
    """The program for `kernel`, built once for each size of dynamic shared memory."""
    key = shared if kernel.shader.dynamic_shared else 0
    with _building:
        built = device._programs.setdefault(kernel, weakref.WeakValueDictionary())
        if (found := built.get(key)) is None:
            found = built[key] = Program(dispatcher, kernel, device, shared)
        return found


def kernel_with_room(
    dispatcher: VulkanDispatcher, spec: Specialization, shared: int
) -> CompiledKernel:
    """The kernel for `spec` and so many bytes of dynamic shared memory, wherever they must go."""
    kernel = dispatcher.kernel_for(spec)
    crowded = kernel.shader.shared_bytes + shared > spec.features.max_shared_bytes
    if crowded and kernel.shader.dynamic_shared and dispatcher.dialect.cuda_sizes:
        return dispatcher.kernel_for(dataclasses.replace(spec, dynamic_shared=shared))
    return kernel


def least_spilling(
    compiled: Callable[[Specialization], CompiledKernel],
    ready: Callable[[CompiledKernel], Program],
    spec: Specialization,
) -> Program:
    """The program for `spec`, or the one with nothing merged or unrolled if that spills less.

    What suits NVIDIA's 255 registers a thread may not fit another GPU's, and only its driver knows.
    """
    usual = ready(compiled(spec))
    if spec.features.checked or not usual.pipeline.spills:
        return usual
    kernel = compiled(dataclasses.replace(spec, frugal=True))
    if kernel.shader.spirv == usual.kernel.shader.spirv:
        return usual
    frugal = ready(kernel)
    return frugal if frugal.pipeline.spills < usual.pipeline.spills else usual


def limit_error(dispatcher: VulkanDispatcher, excess: str) -> Exception:
    kind = dispatcher.dialect.launch_error or nv_runtime.LimitError
    return kind(f"kernel '{dispatcher.__name__}' is launched with {excess}")


def _pipeline(
    dispatcher: VulkanDispatcher, kernel: CompiledKernel, device: Device, shared: int
) -> nv_runtime.Pipeline:
    shader, raw = kernel.shader, device.raw
    needed = shader.shared_bytes + shared
    if shader.dynamic_shared and needed > raw.features.max_shared_bytes:
        raise limit_error(
            dispatcher,
            f"{needed:,} bytes of shared memory, {shared:,} of them dynamic; {device.name} offers "
            f"{raw.features.max_shared_bytes:,}. Ask for less.",
        )
    constants = {0: shared} if shader.dynamic_shared else None
    made_from = device.identity, constants, shader.size, shader.subgroup_size
    digest = hashlib.sha256(repr(made_from).encode() + shader.spirv).hexdigest()
    path = cache.entry(digest, "pipeline")
    stored = path and cache.load(path)
    if shader.operations > MAX_TRIED_OPERATIONS and not stored:
        warn(
            f"kernel '{kernel.name}' has {shader.operations:,} operations with its callees "
            f"inlined. Beyond {MAX_TRIED_OPERATIONS:,}, a driver may take many minutes to compile "
            "it. Split it into several kernels, or call large functions from a loop."
        )
    with progress.shown(kernel.name, "in the driver"):
        pipeline = raw.pipeline(
            shader.spirv,
            argument_bytes=shader.size,
            subgroup_size=shader.subgroup_size,
            constants=constants,
            cache=(stored or b"") if path else None,
            check_loops=False,
        )
    if path and pipeline.cache_data and pipeline.cache_data != stored:
        cache.store(path, pipeline.cache_data)
    return pipeline


def _check_captured(kernel: CompiledKernel, array: DeviceArray, device: Device) -> None:
    if array.device is not device:
        raise ValueError(
            f"kernel '{kernel.name}' names a global array that is on {array.device}, and is "
            f"launched on another device, {device}. Pass each device its own array as an argument."
        )
    if array._storage.foreign:
        raise TypeError(
            f"kernel '{kernel.name}' names a global array that belongs to a CUDA library. "
            "Pass it as an argument, or use its copy()."
        )


class Site(NamedTuple):
    """All that a variant depends on, apart from the arguments."""

    device: Device
    mode: Mode
    shaping: Shaping


class Variant:
    """A program, and the code that packs one kind of arguments for it."""

    def __init__(self, dispatcher: VulkanDispatcher, site: Site, args: Any) -> None:
        device, _, shaping = site

        def compiled(spec: Specialization) -> CompiledKernel:
            return sharing.shared_kernel(dispatcher, spec, shaping) or kernel_with_room(
                dispatcher, spec, shaping.shared
            )

        def ready(kernel: CompiledKernel) -> Program:
            return program(dispatcher, kernel, device, sharing.shared_room(kernel, shaping.shared))

        spec = _specialization(dispatcher, site, args)
        if (shaping.merge or 1) > 1:
            self.program = ready(compiled(spec))
        else:
            self.program = least_spilling(compiled, ready, spec)
        kernel = self.program.kernel
        self.workgroups = kernel.shader.workgroups
        #: How aligned the arrays must be, where that matters.
        self.aligned = multiples.that_matter(kernel, arguments.device_arrays(args))
        self.accepts = packing.acceptor(kernel, args, self.aligned)
        self.pack = packing.packer(kernel, args, self.program.fixed | sharing.sizes_of(shaping))
        #: The arrays that the kernel may write.
        self.written = kernel.written
        self._ranges = [
            (path, allowed)
            for path, argtype in _typed_leaves(kernel, args)
            if (allowed := packing.narrowed_range(argtype, kernel)) is not None
        ]
        has_arrays = arguments.device_arrays(args)
        reports = self.program.status or self.program.prints
        #: Whether a launch waits. With no array to read back, nothing later would.
        self.waits = dispatcher.synchronous or (reports and not (has_arrays or self.program.arrays))
        #: Whether a launch is one dispatch and nothing else.
        several = shaping.split_grid or kernel.shader.scratch_bytes
        self.plain = not (self.waits or self.program.prints or self.program.supervision or several)

    def check_ranges(self, dispatcher: VulkanDispatcher, args: Sequence[Any]) -> None:
        for path, allowed in self._ranges:
            if int(value := arguments.at(args, path)) not in allowed:
                raise _overflow(dispatcher, f"{arguments.label(dispatcher, path)} is {value:,}")


def _typed_leaves(kernel: CompiledKernel, args: Sequence[Any]) -> list[tuple[Any, Any]]:
    argtypes = kernel.specialization.argtypes
    return [(path, arguments.at(argtypes, path)) for path, _ in arguments.leaves(args)]


def _overflow(dispatcher: VulkanDispatcher, what: str) -> OverflowError:
    remedy = dispatcher.dialect.overflow_remedy
    return OverflowError(f"{what}, which is too large for integers narrowed to 32 bits. {remedy}")


def _specialization(dispatcher: VulkanDispatcher, site: Site, args: Any) -> Specialization:
    (device, mode, shaping), arrays = site, arguments.device_arrays(args)
    small = shaping.small
    if mode.ints and not small:
        what = f"the grid of kernel '{dispatcher.__name__}' has 2**31 threads or more along an axis"
        raise _overflow(dispatcher, what)
    for path, array in arrays.items():
        if array.device is not device:
            raise ValueError(
                f"{arguments.label(dispatcher, path)} is on {array.device}, and the launch is on "
                f"another device, {device}. Launch it there, or copy it with to_device."
            )
        small &= array._kind.small
        if mode.ints and not small:
            raise _overflow(
                dispatcher, f"{arguments.label(dispatcher, path)} has shape {array.shape}"
            )
    argtypes = dispatcher.launch_types(tuple(map(arguments.typeof, args)))
    return Specialization(
        argtypes=argtypes,
        mode=mode,
        features=device.features,
        local_size=shaping.local_size,
        aliases=arguments.aliases(list(arrays), arguments.overlapping(*arrays.values())),
        alignments=tuple((p, a._kind.alignment) for p, a in arrays.items() if a._kind.alignment),
        multiples=() if device.features.is_cpu else tuple(multiples.multiples(arrays)),
        contiguous=tuple(multiples.contiguous(arrays, argtypes)),
        small=small,
        split_grid=shaping.split_grid,
        merge=shaping.merge,
        sparse_grid=shaping.sparse_grid,
        span=shaping.span,
    )


def run_blank(
    dispatcher: VulkanDispatcher,
    kernel: CompiledKernel,
    device: Device,
    groups: Triple,
    shared: int = 0,
) -> None:
    """Run a kernel that will not look at its arguments, with none, and wait for it."""
    ready, stream = program(dispatcher, kernel, device, shared), device.default_stream.raw
    ready.dispatch(stream, packing.packer(kernel, None, ready.fixed), (), groups, ready.status)
    stream.synchronize()
