"""Compiled kernels, and what each was compiled for."""

from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.compiling import compile_kernel
from numba_vulkan.kernels.specialization import Specialization

__all__ = ["CompiledKernel", "Specialization", "compile_kernel"]
