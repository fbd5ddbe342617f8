"""The exceptions and the check of a grid that libraries import from ``numba.cuda.errors``."""

from __future__ import annotations

from typing import Any

from numba.core.errors import LoweringError as CudaLoweringError
from numba.core.errors import UnsupportedBytecodeError

from numba_vulkan.launch.grid import Triple, axes, triple

__all__ = [
    "CudaLoweringError",
    "KernelRuntimeError",
    "UnsupportedBytecodeError",
    "normalize_kernel_dimensions",
]


class KernelRuntimeError(RuntimeError):
    """For libraries to raise and catch. As in numba.cuda, a kernel's exception keeps its class."""

    def __init__(self, msg: str, tid: Any = None, ctaid: Any = None) -> None:
        super().__init__(msg, tid, ctaid)
        self.msg, self.tid, self.ctaid = msg, tid, ctaid

    def __str__(self) -> str:
        return f"in thread {self.tid} of block {self.ctaid}: {self.msg}"


def normalize_kernel_dimensions(griddim: Any, blockdim: Any) -> tuple[Triple, Triple]:
    """A grid and a block, each as three integers."""
    return triple(axes("griddim", griddim, 0)), triple(axes("blockdim", blockdim, 1))
