"""Warnings about the usual ways of making a launch slow."""

from __future__ import annotations

import math
import os
import re
import sys
import warnings
from typing import TYPE_CHECKING, Any

from numba.core import config
from numba.core.errors import NumbaPerformanceWarning

from numba_vulkan.device.devices import Device
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.launch import arguments
from numba_vulkan.launch.clusters import Visitor
from numba_vulkan.launch.grid import Triple

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher


#: The same host array in this many launches in a row is being copied in a loop.
REPEATS = 10
#: Below this, the copy costs less than the launch.
NOTABLE_BYTES = 64 << 10
#: numba.cuda warns of grids with fewer blocks.
FEW_GROUPS = 128
#: Cards that compute float64 at half the rate of float32 or better. Others take 16 to 64 times.
FAST_AT_FLOAT64 = (
    "P100", "V100", "TITAN V", "A100", "A30", "A800", "H100", "H200", "H800", "B100", "B200",
    "GH200", "GB200", "INSTINCT",
)  # fmt: skip

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _warn(message: str) -> None:
    """Warn at the line of the user's that launches."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(NumbaPerformanceWarning(message, highlighting=False), stacklevel=level)


class Advice:
    """What one kernel has been warned of. Each warning comes once."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._streaks: dict[Any, int] = {}

    def _once(self, topic: str, message: str) -> None:
        if topic not in self._given:
            self._given.add(topic)
            _warn(message)

    def on_grid(self, dispatcher: VulkanDispatcher, groups: Triple) -> None:
        count = math.prod(groups)
        asked = dispatcher.dialect.cuda_warnings and config.CUDA_LOW_OCCUPANCY_WARNINGS
        if asked and 0 < count < FEW_GROUPS:
            self._once(
                "occupancy",
                f"Grid size {count} of kernel '{dispatcher.__name__}' leaves most of a GPU idle "
                "through low occupancy.",
            )

    def on_host_arrays(self, dispatcher: VulkanDispatcher, visitors: list[Visitor]) -> None:
        if dispatcher.dialect.cuda_warnings:
            if config.CUDA_WARN_ON_IMPLICIT_COPY and not all(v.record for v in visitors):
                self._once(
                    "copies",
                    "Host array used in CUDA kernel will incur copy overhead at each launch of "
                    f"'{dispatcher.__name__}'. Move it once, with to_device.",
                )
            return
        # A large temporary is often reallocated in place, and is no less worth moving.
        large = {(v.path, v.address): v for v in visitors if v.array.nbytes >= NOTABLE_BYTES}
        self._streaks = {key: self._streaks.get(key, 0) + 1 for key in large}
        for key, streak in self._streaks.items():
            if streak == REPEATS:
                self._once(
                    "copies",
                    f"{arguments.label(dispatcher, key[0])} is a host array of "
                    f"{large[key].array.nbytes:,} bytes that {streak} launches in a row have "
                    "copied. Move it once with to_device, and fetch it with copy_to_host.",
                )

    def on_kernel(
        self, dispatcher: VulkanDispatcher, kernel: CompiledKernel, device: Device, args: Any
    ) -> None:
        # The math library may use float64 where the kernel's own code has none.
        uses = "Float64" in kernel.capabilities and re.search(r"\bdouble %", kernel.llvm_ir)
        if not (uses and is_slow_at_float64(device)):
            return
        dtypes = {
            v.dtype.char for _, v in arguments.leaves(args) if hasattr(v, "strides") and v.ndim
        }
        if dtypes & set("efF") and not dtypes & set("dDV"):
            self._once(
                "float64",
                f"kernel '{kernel.name}' has only 32-bit float arrays, yet computes in float64, at "
                f"which {device.name} is many times slower. Python's floats and '/' on integers "
                "are float64: wrap them in float32(), or compile with nv.jit(narrow=True).",
            )


def is_slow_at_float64(device: Device) -> bool:
    words = f" {device.name.upper().replace('-', ' ')} "
    fast = any(f" {model} " in words for model in FAST_AT_FLOAT64)
    return not (fast or device.raw.features.is_cpu)
