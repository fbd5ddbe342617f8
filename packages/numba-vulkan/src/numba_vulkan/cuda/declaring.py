"""Intrinsics with a fixed list of signatures, which most of numba.cuda's have."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numba import typeof

from numba_vulkan.frontend.intrinsics.declaring import intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


def accepting(*signatures: Any, name: str | None = None) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of ``emit(builder, *values)``, which writes its LLVM IR.

    A call's arguments are converted to those of the closest of `signatures`, or of the first
    among equally close ones. `name` is that of `emit` unless given.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        parameters = inspect.signature(emit)

        def lower(
            context: TargetContext, builder: KernelBuilder, signature: Any, values: Any
        ) -> Any:
            result = emit(builder, *values)
            return context.get_dummy_value() if result is None else result

        def resolve(typing_context: TypingContext, *args: Any, **kwargs: Any) -> Any:
            given = parameters.bind(typing_context, *args, **kwargs).arguments
            _, *argtypes = (
                given[key] if key in given else typeof(parameter.default)
                for key, parameter in parameters.parameters.items()
            )
            signature = typing_context.resolve_overload(resolve, signatures, argtypes, {})
            return None if signature is None else (signature, lower)

        resolve.__signature__ = parameters  # type: ignore[attr-defined]
        resolve.__name__ = resolve.__qualname__ = name or emit.__name__
        resolve.__module__, resolve.__doc__ = emit.__module__, emit.__doc__
        return intrinsic(resolve)

    return decorate
