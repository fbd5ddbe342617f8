"""``cupy.fft.config``. Transforms here keep only small tables, and need no plans."""

from __future__ import annotations

from numba_vulkan.algorithms.fft import transform

__all__ = ["clear_plan_cache", "enable_nd_planning", "get_plan_cache", "use_multi_gpus"]

enable_nd_planning = True
use_multi_gpus = False


class PlanCache:
    """Programs bound it to save memory. It is bounded already."""

    def clear(self) -> None:
        transform.forget_tables()

    def set_size(self, size: int) -> None:
        self.clear()

    set_memsize = set_size


def get_plan_cache() -> PlanCache:
    return PlanCache()


def clear_plan_cache() -> None:
    PlanCache().clear()
