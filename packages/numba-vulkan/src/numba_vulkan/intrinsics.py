"""The names under which pickles of release 0.1 look for the functions that kernels call."""

import sys

from numba_vulkan.frontend.intrinsics import atomic, declaring, grid, local, shared, subgroup, sync

for _module in (atomic, declaring, grid, local, shared, subgroup, sync):
    sys.modules[f"{__name__}.{_module.__name__.rpartition('.')[2]}"] = _module
