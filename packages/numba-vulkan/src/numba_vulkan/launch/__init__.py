"""Launching kernels.

A `Launcher` binds a grid. Its first call takes the general way: `staging` brings the arguments to
the device, `arguments` says what kind they are, and `variants` finds the compiled kernel for that
kind, with the code from `packing` that checks and packs such arguments. Later calls try that code
first, and go straight to the stream.
"""

from numba_vulkan.launch.arguments import typeof
from numba_vulkan.launch.launcher import LaunchCache, Launcher, configure, forall, supervising
from numba_vulkan.launch.variants import run_blank

__all__ = ["LaunchCache", "Launcher", "configure", "forall", "run_blank", "supervising", "typeof"]
