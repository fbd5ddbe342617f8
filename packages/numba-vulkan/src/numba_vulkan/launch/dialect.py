"""What ``nv.jit`` and ``cuda.jit`` differ in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from numba_vulkan.base import modes
from numba_vulkan.base.faults import Stop
from numba_vulkan.base.modes import Mode, Narrow
from numba_vulkan.frontend.target.descriptor import VulkanDescriptor, vulkan_target

if TYPE_CHECKING:
    from numba_vulkan.arrays import DeviceArray
    from numba_vulkan.device.devices import Device
    from numba_vulkan.device.streams import Stream
    from numba_vulkan.frontend.translation.entry import Prologue
    from numba_vulkan.kernels.compiled import CompiledKernel
    from numba_vulkan.launch.dispatcher import VulkanDispatcher
    from numba_vulkan.launch.grid import Triple
    from nv_compiler import CompileError


class Admission(Protocol):
    def __call__(
        self,
        dispatcher: VulkanDispatcher,
        kernel: CompiledKernel,
        device: Device,
        groups: Triple,
        shared: int,
        on: Stream,
    ) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Supervision:
    """How a dialect looks after kernels that name memory of its own, as a grid's barrier does."""

    #: Emits code ahead of the kernel's.
    prologue: Prologue
    #: The array behind a name that the kernel declares without defining it.
    array_for: Callable[[str, Device], DeviceArray]
    #: Runs before each launch of such a kernel, and may refuse it.
    admit: Admission


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The semantics of one front. The defaults are those of ``nv.jit``."""

    #: The target under which Numba looks for overloads.
    target: VulkanDescriptor = vulkan_target
    #: Whether a product and a sum may fuse without ``fastmath``.
    contract: bool = False
    #: What the option `narrow` comes to, given whether float64 can be had.
    mode_for: Callable[[Narrow, bool], Mode]
    #: The way out of an error of the compiler, in this front's terms.
    remedy_for: Callable[[CompileError], str]
    overflow_remedy: str
    #: Rewords an exception that a kernel raised, or drops it by returning None.
    reword: Callable[[VulkanDispatcher, BaseException, Stop], BaseException | None] | None = None
    #: What a grid beyond the device's limits raises, in place of the runtime's `LimitError`.
    launch_error: type[Exception] | None = None
    #: Even on a stream, a launch waits if results go to host memory that is not pinned.
    waits_for_pageable: bool = False
    #: Blocks and shared memory within CUDA's limits run on devices whose own are lower.
    cuda_sizes: bool = False
    #: The lanes of a warp may pass values through shared memory without a barrier.
    warps_in_step: bool = False
    #: Warn of small grids and host arrays as numba.cuda does, and of float64 in software.
    cuda_warnings: bool = False
    supervision: Supervision | None = None


def _remedy(error: CompileError) -> str:
    if error.needs == "float64":
        return (
            "Use float32, let narrow=True compute float64 in 32 bits, or let soft_float64=True "
            "compute it exactly in software."
        )
    if error.needs == "int64":
        return "Use 32-bit integers, or let narrow='ints' compute int64 in 32 bits."
    return error.remedy


NATIVE = Dialect(
    mode_for=modes.mode_for,
    remedy_for=_remedy,
    overflow_remedy="Compile the kernel with narrow=False.",
)
