"""Barriers and memory fences."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import types

from numba_vulkan.frontend.intrinsics.declaring import call, intrinsic


@intrinsic
def barrier(typing: Any) -> Any:
    """Wait for the workgroup's other threads, and see what they wrote before."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call(builder, "nv.barrier", ir.VoidType())

    return types.none(), codegen


def _fence(scope: str | None) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst", scope)

    return types.none(), codegen


@intrinsic
def fence(typing: Any) -> Any:
    """Every thread on the device sees this one's earlier accesses before its later ones."""
    return _fence(None)


@intrinsic
def group_fence(typing: Any) -> Any:
    """Like `fence`, for the threads of this workgroup alone."""
    return _fence("workgroup")
