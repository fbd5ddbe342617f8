"""Compile LLVM IR to Vulkan SPIR-V."""

from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.front.optimiser import DATA_LAYOUT, TRIPLE
from nv_compiler.options import Options
from nv_compiler.pipeline import compile_llvm
from nv_compiler.shader import STATUS_FORMAT, Fault, Field, Location, Shader

__all__ = [
    "DATA_LAYOUT",
    "STATUS_FORMAT",
    "TRIPLE",
    "CompileError",
    "Fault",
    "Features",
    "Field",
    "Location",
    "Options",
    "Shader",
    "compile_llvm",
]
