"""Barriers and memory fences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import types
from numba.core.typing import Signature

from numba_vulkan.frontend.intrinsics.declaring import call, intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


@intrinsic
def barrier(typing: TypingContext) -> Any:
    """Wait for the workgroup's other threads, and see what they wrote before."""

    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> None:
        call(builder, "nv.barrier", ir.VoidType())

    return types.none(), codegen


def _fence(scope: str | None) -> Any:
    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> None:
        builder.fence("seq_cst", scope)

    return types.none(), codegen


@intrinsic
def fence(typing: TypingContext) -> Any:
    """Every thread on the device sees this one's earlier accesses before its later ones."""
    return _fence(None)


@intrinsic
def group_fence(typing: TypingContext) -> Any:
    """Like `fence`, for the threads of this workgroup alone."""
    return _fence("workgroup")
