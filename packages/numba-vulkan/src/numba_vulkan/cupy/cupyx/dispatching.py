"""The names at the top of ``cupyx.scipy``."""

from __future__ import annotations

import importlib
from types import ModuleType

from numba_vulkan.cupy.modules import module
from numba_vulkan.numpy import ndarray

__all__ = ["get_array_module"]


def get_array_module(*args: object) -> ModuleType:
    """``cupyx.scipy`` if any of the arguments is an array on the device, and otherwise SciPy."""
    if any(isinstance(arg, ndarray) for arg in args):
        return module("cupyx.scipy")
    return importlib.import_module("scipy")
