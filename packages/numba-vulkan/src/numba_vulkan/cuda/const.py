"""Constant arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numba.core import types

from numba_vulkan.frontend.intrinsics.declaring import intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.typing import TypingContext


@intrinsic
def array_like(typing_context: TypingContext, ndarray: Any) -> Any:
    """A read-only copy of a global NumPy array, made when the kernel is compiled."""
    if not isinstance(ndarray, types.Array):
        return None
    # The kernel holds such a copy of every NumPy array that it names.
    return ndarray.copy(readonly=True)(ndarray), lambda context, builder, signature, args: args[0]
