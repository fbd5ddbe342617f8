"""CuPy's names over `numba_vulkan.numpy`. `install` makes ``import cupy`` find them."""

from __future__ import annotations

import numpy as _np

from numba_vulkan import numpy as _xp
from numba_vulkan.numpy import *  # noqa: F403

# isort: split
from numba_vulkan.cupy import arrays as _arrays
from numba_vulkan.cupy import cuda
from numba_vulkan.cupy import modules as _modules
from numba_vulkan.cupy.arrays import *  # type: ignore[assignment]  # noqa: F403
from numba_vulkan.cupy.cuda import is_available
from numba_vulkan.cupy.cuda.memory import get_default_memory_pool, get_default_pinned_memory_pool
from numba_vulkan.cupy.redirect import install

#: The release of CuPy whose interface this follows. Libraries compare it.
__version__ = "14.0.0"
__array_api_version__ = _xp.__array_api_version__
__array_namespace_info__ = _xp.__array_namespace_info__

__all__ = [
    "cuda",
    "get_default_memory_pool",
    "get_default_pinned_memory_pool",
    "install",
    "is_available",
]
__all__ += sorted({*_xp.__all__, *_arrays.__all__})

# Unlike those of `numba_vulkan.numpy`, these have stand-ins for what they lack.
globals().update(
    {name: _modules.module(f"cupy.{name}") for name in __all__ if f"cupy.{name}" in _modules.NAMES}
)
__getattr__ = _modules.missing_from("cupy", like=_np)
