"""Compile LLVM IR to Vulkan SPIR-V."""

from typing import TYPE_CHECKING, Any

from nv_compiler.errors import CompileError
from nv_compiler.features import Features
from nv_compiler.front.machine import DATA_LAYOUT, TRIPLE
from nv_compiler.options import Options
from nv_compiler.shader import STATUS_FORMAT, Fault, Field, Location, Shader

if TYPE_CHECKING:
    from nv_compiler.pipeline import compile_llvm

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


def __getattr__(name: str) -> Any:
    # A program whose shaders are all cached never loads the passes.
    if name != "compile_llvm":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nv_compiler.pipeline import compile_llvm

    return compile_llvm


def __dir__() -> list[str]:
    return __all__
