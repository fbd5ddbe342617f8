"""Whether arrays share memory."""

from __future__ import annotations

import numpy as np

from numba_vulkan.arrays.interop.exporting import _Described
from numba_vulkan.numpy.arguments import RESIDENT
from numba_vulkan.numpy.array import unwrap

__all__ = ["may_share_memory", "shares_memory"]


def may_share_memory(a: object, b: object, /, max_work: int = 0) -> bool:
    try:
        return shares_memory(a, b, max_work)
    except np.exceptions.TooHardError:
        return True


def shares_memory(a: object, b: object, /, max_work: int = -1) -> bool:
    if not (isinstance(a, RESIDENT) and isinstance(b, RESIDENT) and a.device is b.device):
        on_host = not (isinstance(a, RESIDENT) or isinstance(b, RESIDENT))
        return on_host and np.shares_memory(a, b, max_work=max_work)  # type: ignore[arg-type]
    first, second = (_Described(memory, memory.address) for memory in map(unwrap, (a, b)))
    return np.shares_memory(first, second, max_work=max_work)  # type: ignore[arg-type]
