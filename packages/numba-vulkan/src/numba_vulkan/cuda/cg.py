"""Cooperative groups: a barrier across the whole grid.

Vulkan does not promise that a workgroup starts while others spin. So each kernel that uses the
barrier can also run as a roll call, in which its blocks count how many of them are on the device
at once and leave before the user's code. Only a grid within that count is launched.
"""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models, register_default
from numba.core.extending import overload_method, register_jitable
from numba.core.typing import Signature

from numba_vulkan.arrays import DeviceArray, to_device
from numba_vulkan.cuda.cudadrv.driver import CudaAPIError
from numba_vulkan.cuda.threads import blockIdx, gridDim, threadIdx
from numba_vulkan.device.devices import Device, get_device
from numba_vulkan.device.streams import Stream
from numba_vulkan.frontend.intrinsics import atomic
from numba_vulkan.frontend.intrinsics.declaring import intrinsic
from numba_vulkan.frontend.intrinsics.storage import Declaration
from numba_vulkan.frontend.intrinsics.sync import barrier, fence
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.specialization import Specialization
from numba_vulkan.launch.dialect import Supervision
from numba_vulkan.launch.grid import Triple, axes, triple
from numba_vulkan.launch.launcher import supervising
from numba_vulkan.launch.variants import kernel_with_room, run_blank

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext
    from numba_vulkan.launch.dispatcher import VulkanDispatcher


__all__ = ["GridGroup", "this_grid"]

#: The external global that holds a device's counters, and the words in it.
SYMBOL = "nv_grid_sync"
CALLING_ROLL, PATIENCE, ARRIVED, PRESENT = range(4)
TOP_BIT = np.uint32(2**31)
LAUNCH_TOO_LARGE = 720  # CUDA's code for this error


class Bounds(NamedTuple):
    #: More blocks than the device could hold.
    blocks: int
    #: The spins after which a roll call that no block has joined is over: some milliseconds.
    roll_call: int
    #: The spins after which a block gives up at the barrier: ten seconds or more.
    barrier: int


ON_GPU = Bounds(blocks=2**14, roll_call=2**12, barrier=2**26)
ON_CPU = Bounds(blocks=os.cpu_count() or 1, roll_call=2**21, barrier=2**29)


# In the kernel


class GridGroup(types.Dummy):
    """The type of ``this_grid()``, whose method ``sync()`` waits for every thread of the grid."""


register_default(GridGroup)(models.OpaqueModel)
grid_group = GridGroup("GridGroup")


@intrinsic
def _counters(typing_context: TypingContext) -> Any:
    storage = Declaration((4,), types.uint32, 4)

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> Any:
        module = builder.module
        words = module.globals.get(SYMBOL) or ir.GlobalVariable(module, ir.IntType(32), SYMBOL)
        return storage.array_at(context, builder, words)

    return storage.type(), lower


@intrinsic
def _load_arrivals(typing_context: TypingContext, counters: Any) -> Any:
    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> Any:
        data = context.make_array(counters)(context, builder, args[0]).data
        return builder.load_atomic(builder.gep(data, [ir.IntType(32)(ARRIVED)]), "monotonic", 4)

    return types.uint32(counters), lower


@register_jitable(target="vulkan")
def _arrivals(counters: Any, spin: int) -> int:
    # Loads do not queue up as updates do, but lavapipe hoists them out of a loop that has no store.
    return _load_arrivals(counters) if spin & 63 else atomic.or_(counters, ARRIVED, 0)


@register_jitable(target="vulkan")
def _is_origin(index: Any) -> bool:
    return index.x == 0 and index.y == 0 and index.z == 0


def _answer_roll_call() -> bool:
    """Whether this launch is a roll call. No block leaves one until it is closed to newcomers."""
    counters = _counters()
    if not counters[CALLING_ROLL]:
        return False
    if _is_origin(threadIdx):
        seen, quiet = atomic.add(counters, ARRIVED, 1), 0
        while seen < TOP_BIT and quiet < counters[PATIENCE]:
            now = _arrivals(counters, quiet)
            seen, quiet = now, quiet + 1 if now == seen else 0
        present = atomic.or_(counters, ARRIVED, TOP_BIT)
        if present < TOP_BIT:
            counters[PRESENT] = present
    barrier()
    return True


@intrinsic
def this_grid(typing_context: TypingContext) -> Any:
    """The group of all the threads in the grid."""

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> Any:
        # Linking the roll call here is what marks the kernel as cooperative.
        context.compile_subroutine(builder, _answer_roll_call, types.boolean())
        return context.get_dummy_value()

    return grid_group(), lower


def emit_roll_call(context: TargetContext, builder: KernelBuilder, symbols: frozenset[str]) -> None:
    """Begin a cooperative kernel with the test for a roll call."""
    if SYMBOL in symbols:
        function = context.compile_subroutine(builder, _answer_roll_call, types.boolean()).fndesc
        _, called = context.call_internal_no_propagate(builder, function, types.boolean(), [])
        with builder.if_then(called):
            builder.ret_void()


@overload_method(GridGroup, "sync", target="vulkan")
def _sync(group: Any) -> Any:
    def sync(group: Any) -> None:
        counters = _counters()
        fence()
        barrier()
        if _is_origin(threadIdx):
            # The shares add up to the top bit, which thus flips when the last block arrives.
            others = gridDim.x * gridDim.y * gridDim.z - 1
            before = atomic.add(counters, ARRIVED, TOP_BIT - others if _is_origin(blockIdx) else 1)
            patience = counters[PATIENCE]
            while (before ^ _arrivals(counters, patience)) < TOP_BIT:
                if patience == 0:
                    raise CudaAPIError(
                        "a block gave up waiting at the grid's barrier. Every thread of the grid "
                        "must call sync() equally often."
                    )
                patience = np.uint32(patience - 1)
            fence()
        barrier()
        fence()

    return sync


# On the host

_arrays: weakref.WeakValueDictionary[Device, DeviceArray] = weakref.WeakValueDictionary()
_last_streams: weakref.WeakKeyDictionary[Device, weakref.ref[Stream]] = weakref.WeakKeyDictionary()
_residents: weakref.WeakKeyDictionary[CompiledKernel, dict[Any, int]] = weakref.WeakKeyDictionary()


def counters_for(symbol: str, device: Device) -> DeviceArray:
    """The device's counters. They last while a kernel's pipeline refers to them."""
    return _arrays.setdefault(device, to_device(_at_rest(device), device=device))


def _bounds(device: Device) -> Bounds:
    return ON_CPU if device.features.is_cpu else ON_GPU


def _at_rest(device: Device) -> np.ndarray:
    return np.array([False, _bounds(device).barrier, 0, 0], np.uint32)


def _resident_blocks(
    dispatcher: VulkanDispatcher, kernel: CompiledKernel, device: Device, shared: int, wanted: int
) -> int:
    """How many blocks have been seen on the device at once. Below `wanted`, it looks again."""
    known, key = _residents.setdefault(kernel, {}), (device.identity["uuid"], shared)
    # A driver that caps loops would end the spinning of any block that had to wait, and with one
    # that stalls groups a roll call says nothing of the next launch.
    can_wait = not (device.features.caps_loops or device.raw.features.stalls_groups)
    if known.setdefault(key, 1) < wanted and can_wait:
        bounds, counters = _bounds(device), counters_for(SYMBOL, device)
        device.synchronize()
        counters.copy_to_device(np.array([True, bounds.roll_call, 0, 0], np.uint32))
        run_blank(dispatcher, kernel, device, (bounds.blocks, 1, 1), shared)
        known[key] = max(known[key], int(counters[PRESENT]))
    return known[key]


def max_blocks(
    dispatcher: VulkanDispatcher, argtypes: Any, blockdim: Any, dynsmemsize: int = 0
) -> int:
    """The most blocks of shape `blockdim` with which the kernel can be launched."""
    device = get_device()
    spec = Specialization(
        argtypes=argtypes,
        mode=dispatcher.kernel_mode(device.features),
        features=device.features,
        local_size=triple(axes("blockdim", blockdim, 1)),
        small=True,
    )
    kernel = kernel_with_room(dispatcher, spec, dynsmemsize)
    if SYMBOL not in kernel.symbols:
        raise ValueError(f"kernel '{kernel.name}' does not use this_grid(), so any grid will do")
    with supervising:
        return _resident_blocks(dispatcher, kernel, device, dynsmemsize, _bounds(device).blocks)


def admit(
    dispatcher: VulkanDispatcher,
    kernel: CompiledKernel,
    device: Device,
    groups: Triple,
    shared: int,
    on: Stream,
) -> None:
    """Refuse a grid that is not resident, and make ready for one that is."""
    blocks = math.prod(groups)
    if blocks > (resident := _resident_blocks(dispatcher, kernel, device, shared, blocks)):
        raise CudaAPIError(
            LAUNCH_TOO_LARGE,
            f"kernel '{kernel.name}' synchronizes a grid of {blocks:,} blocks, but {device.name} "
            f"runs only {resident:,} of them at once (CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE). "
            "Launch fewer, or split the kernel where it synchronizes.",
        )
    # Two such grids would share the counters, and might each hold half of the device.
    if device in _last_streams and _last_streams[device]() is not on:
        device.synchronize()
    _last_streams[device] = weakref.ref(on)
    _arrays[device].setitem(..., _at_rest(device), on)


SUPERVISION = Supervision(prologue=emit_roll_call, array_for=counters_for, admit=admit)
