"""Launching kernels.

`binding` makes a `Launcher` for each grid. Its first call takes the general way: `staging` brings
the arguments to the device, `arguments` says what kind they are, and `variants` finds the compiled
kernel for that kind, with the code from `packing` that checks and packs such arguments. Later calls
try that code first, and go straight to the stream.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numba_vulkan.launch.launcher import Launcher

__all__ = ["Launcher"]


def __getattr__(name: str) -> object:
    if name != "Launcher":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # It brings in the runtime, which importing the dispatcher must not pay for.
    from numba_vulkan.launch.launcher import Launcher

    return Launcher
