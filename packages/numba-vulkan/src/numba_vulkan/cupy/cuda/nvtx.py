"""Marks for NVIDIA's profilers. None of those is watching, so they do nothing."""

from __future__ import annotations

from numba_vulkan.cupy.modules import missing_from


def Mark(message: str, id_color: int = -1) -> None:
    pass


def RangePop() -> None:
    pass


MarkC = RangePush = RangePushC = Mark
__getattr__ = missing_from("cupy.cuda.nvtx")
