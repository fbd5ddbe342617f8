"""Memory that belongs to one thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.typing import Signature

from numba_vulkan.base import limits
from numba_vulkan.base.errors import UnsupportedError
from numba_vulkan.frontend.intrinsics.declaring import call, named_intrinsic
from numba_vulkan.frontend.intrinsics.storage import Storage, signature_of

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


__all__ = ["array"]


@named_intrinsic("local.array")
def array(typing: TypingContext, shape: Any, dtype: Any, alignment: Any = None) -> Any:
    """An array for this thread alone, not initialised. Its shape must be a constant."""
    storage = Storage.declared("local.array", shape, dtype, alignment)

    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        memory_type = storage.memory_type(context)
        size = memory_type.count * context.get_abi_sizeof(memory_type.element)
        if size > limits.MAX_LOCAL_ARRAY_BYTES:
            raise UnsupportedError(
                f"a local array needs {size:,} bytes for each thread; "
                f"the limit is {limits.MAX_LOCAL_ARRAY_BYTES:,}.",
                "Pass in a device array with a row for each thread.",
            )
        with builder.goto_entry_block():
            memory = builder.alloca(memory_type)
            memory.align = storage.align(context)
            # Given no marker, the inliner would end the array's life where its function returns.
            # It finds none behind a cast, and to LLVM every pointer has one type anyway.
            memory.type = cgutils.voidptr_t
            call(builder, "llvm.lifetime.start.p0", ir.VoidType(), [ir.IntType(64)(size), memory])
        return storage.array_at(context, builder, memory)

    return signature_of(storage, shape, dtype, alignment), codegen
