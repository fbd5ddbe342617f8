"""numba.cuda's API, on any Vulkan device.

Write ``from numba_vulkan import cuda`` in place of ``from numba import cuda``, or call `install`
so that code which says the latter needs no edit.
"""

from __future__ import annotations

import importlib
from typing import Any

from numba import literal_unroll
from numba.core import config
from numba.core import types as _types

from numba_vulkan.base.bfloat import bfloat16
from numba_vulkan.cuda import cg, const, host, redefinitions, settings, vector_types  # noqa: F401
from numba_vulkan.cuda.arithmetic import brev, cbrt, clz, ffs, fma, popc, selp
from numba_vulkan.cuda.cache_hints import ldca, ldcg, ldcs, ldcv, ldlu, stcg, stcs, stwb, stwt
from numba_vulkan.cuda.dispatcher import jit
from numba_vulkan.cuda.errors import KernelRuntimeError
from numba_vulkan.cuda.host import *  # noqa: F403
from numba_vulkan.cuda.kernels.reduction import Reduce
from numba_vulkan.cuda.nvidia_only import (
    compile,
    compile_all,
    compile_for_current_device,
    compile_ptx,
    compile_ptx_for_current_device,
    declare_device,
)
from numba_vulkan.cuda.placeholders import lookup_in
from numba_vulkan.cuda.redirect import FLATTENED, VENDORED, install
from numba_vulkan.cuda.threads import (
    blockDim,
    blockIdx,
    grid,
    gridDim,
    gridsize,
    nanosleep,
    syncthreads_and,
    syncthreads_count,
    syncthreads_or,
    threadIdx,
)
from numba_vulkan.cuda.vectorizers import guvectorize, vectorize
from numba_vulkan.cuda.warps import (
    activemask,
    all_sync,
    any_sync,
    ballot_sync,
    eq_sync,
    laneid,
    lanemask_lt,
    match_all_sync,
    match_any_sync,
    shfl_down_sync,
    shfl_sync,
    shfl_up_sync,
    shfl_xor_sync,
    syncwarp,
    warpsize,
)
from numba_vulkan.frontend.intrinsics import atomic, local, shared
from numba_vulkan.frontend.intrinsics.sync import barrier as syncthreads
from numba_vulkan.frontend.intrinsics.sync import fence as threadfence
from numba_vulkan.frontend.intrinsics.sync import group_fence as threadfence_block

#: The host sees a kernel's writes when the kernel ends, so a wider fence would order no more.
threadfence_system = threadfence
reduce = Reduce
implementation = "Vulkan"
HAS_NUMBA = True
#: Numba's simulator, which libraries import to tell its arrays by, makes its vector types of these.
_vector_type_stubs = tuple(vector_types.constructors[name] for name in vector_types.vector_types)
globals().update(vector_types.constructors)

#: Modules that are imported on first use. Most declare dozens of functions to Numba.
_DEFERRED = {
    **{
        name: f"{__name__}.{name}"
        for name in (
            "bf16",
            "extending",
            "fp16",
            "libdevice",
            "models",
            "random",
            "testing",
            "types",
        )
    },
    "literal": "numba.misc.literal",
    **VENDORED,
}
_placeholder = lookup_in("", *FLATTENED, ".cudadrv.driver", ".cudadrv.linkable_code")

__all__ = [
    "Reduce", "activemask", "all_sync", "any_sync", "atomic", "ballot_sync", "blockDim", "blockIdx",
    "brev", "cbrt", "cg", "clz", "compile", "compile_for_current_device", "compile_ptx",
    "compile_ptx_for_current_device", "config", "const", "declare_device", "eq_sync", "ffs", "fma",
    "grid", "gridDim", "gridsize", "implementation", "install", "jit", "laneid", "lanemask_lt",
    "local", "match_all_sync", "match_any_sync", "nanosleep", "popc", "reduce", "selp", "shared",
    "shfl_down_sync", "shfl_sync", "shfl_up_sync", "shfl_xor_sync", "syncthreads",
    "syncthreads_and", "syncthreads_count", "syncthreads_or", "syncwarp", "threadIdx",
    "threadfence", "threadfence_block", "threadfence_system", "warpsize",
]  # fmt: skip
__all__ += ["ldca", "ldcg", "ldcs", "ldcv", "ldlu", "stcg", "stcs", "stwb", "stwt"]
__all__ += ["HAS_NUMBA", "KernelRuntimeError", "bfloat16", "compile_all", "literal_unroll"]
__all__ += ["guvectorize", "vectorize", *host.__all__, *vector_types.constructors]


def __getattr__(name: str) -> Any:
    if name in _types.__all__:  # The numba-cuda package offers float32 and its kin here.
        return getattr(_types, name)
    return importlib.import_module(_DEFERRED[name]) if name in _DEFERRED else _placeholder(name)
