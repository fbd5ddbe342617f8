"""Loads and stores of one element, with CUDA's hints for its caches.

Vulkan has no such hints. Those that bypass a multiprocessor's own cache are also used to see other
blocks' writes, so here they are coherent accesses; the others are plain ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import errors, types
from numba.core.typing import Signature

from numba_vulkan.frontend.intrinsics.declaring import intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext

__all__ = ["ldca", "ldcg", "ldcs", "ldcv", "ldlu", "stcg", "stcs", "stwb", "stwt"]


def _check(name: str, array: types.Type, index: types.Type) -> None:
    numbers = types.Integer | types.Float
    if not (isinstance(array, types.Array | types.CPointer) and isinstance(array.dtype, numbers)):
        raise errors.TypingError(f"{name} takes an array of integers or floats, not a {array}.")
    indices = index.types if isinstance(index, types.BaseTuple) else (index,)
    count = getattr(array, "ndim", 1)
    if len(indices) != count or not all(isinstance(i, types.Integer) for i in indices):
        raise errors.TypingError(f"{name} needs {count} integer indices here, not {index}.")


def _pointer(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> tuple[ir.Value, int]:
    """The element's address, and its alignment."""
    from numba_vulkan.frontend.lowering.indexing import element_pointer

    array = signature.args[0]
    align = array.dtype.bitwidth // 8 if getattr(array, "aligned", True) else 1
    if isinstance(array, types.CPointer):
        index = context.cast(builder, args[1], signature.args[1], types.intp)
        return builder.gep(args[0], [index]), align
    return element_pointer(context, builder, *signature.args[:2], *args[:2]), align


def _load(name: str, coherent: bool) -> Any:
    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        pointer, align = _pointer(context, builder, signature, args)
        if coherent:
            return builder.load_atomic(pointer, "monotonic", align)
        return builder.load(pointer, align=align)

    def load(typing_context: TypingContext, array: Any, i: Any) -> Any:
        """``array[i]``."""
        _check(name, array, i)
        return array.dtype(array, i), lower

    load.__name__ = load.__qualname__ = name
    return intrinsic(load)


def _store(name: str, coherent: bool) -> Any:
    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        pointer, align = _pointer(context, builder, signature, args)
        if coherent:
            builder.store_atomic(args[2], pointer, "monotonic", align)
        else:
            builder.store(args[2], pointer, align=align)
        return context.get_dummy_value()

    def store(typing_context: TypingContext, array: Any, i: Any, value: Any) -> Any:
        """``array[i] = value``."""
        _check(name, array, i)
        if not getattr(array, "mutable", True):
            raise errors.TypingError(f"{name} needs an array that is writable.")
        return types.void(array, i, array.dtype), lower

    store.__name__ = store.__qualname__ = name
    return intrinsic(store)


ldca, ldcs, ldlu = (_load(name, coherent=False) for name in ("ldca", "ldcs", "ldlu"))
ldcg, ldcv = (_load(name, coherent=True) for name in ("ldcg", "ldcv"))
stwb, stcs = (_store(name, coherent=False) for name in ("stwb", "stcs"))
stcg, stwt = (_store(name, coherent=True) for name in ("stcg", "stwt"))
