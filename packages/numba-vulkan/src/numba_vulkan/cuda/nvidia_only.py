"""The parts of numba.cuda that mean something only to NVIDIA's driver."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

SPIRV = "kernel.compile(argtypes) gives a kernel's SPIR-V and LLVM IR."
REWRITE = "Write the function in Python, with cuda.jit(device=True)."


def refusal(what: str, needs: str, remedy: str = "") -> NotImplementedError:
    cause = f"{what} needs {needs}, which is NVIDIA's alone; kernels here run on Vulkan."
    return NotImplementedError(f"{cause} {remedy}".strip())


def refused(name: str, needs: str, remedy: str = "") -> Callable[..., NoReturn]:
    """A function that can be imported, and says why it cannot be called."""

    def function(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(name, needs, remedy)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Raises NotImplementedError: it needs {needs}."
    return function


compile = refused("compile", "PTX", SPIRV)
compile_all = refused("compile_all", "PTX", SPIRV)
compile_for_current_device = refused("compile_for_current_device", "PTX", SPIRV)
compile_ptx = refused("compile_ptx", "PTX", SPIRV)
compile_ptx_for_current_device = refused("compile_ptx_for_current_device", "PTX", SPIRV)
declare_device = refused("declare_device", "linking with PTX or CUDA C", REWRITE)
