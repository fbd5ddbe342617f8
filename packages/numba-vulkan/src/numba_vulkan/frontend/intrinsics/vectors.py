"""Small vectors and matrices, which are values of one thread and live in its registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.typing import Signature

from numba_vulkan.frontend.intrinsics.declaring import named_intrinsic
from numba_vulkan.frontend.target.bundles import Small, unpack

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext

__all__ = ["mat2", "mat3", "mat4", "vec2", "vec3", "vec4"]

Shape = tuple[int, ...]
_NUMBERS = (types.Number, types.Boolean)


def _element_types(given: types.Type, shape: Shape) -> list[types.Type | None]:
    """The types of the numbers in `given`, with a None if it cannot have `shape`."""
    if not shape:
        return [types.unliteral(given) if isinstance(given, _NUMBERS) else None]
    if isinstance(given, types.BaseTuple) and len(given) == shape[0]:
        return [found for item in given for found in _element_types(item, shape[1:])]
    is_array = isinstance(given, types.Array) and given.ndim == len(shape)
    fits = is_array or (isinstance(given, Small) and given.shape == shape)
    return _element_types(given.dtype, ()) if fits else [None]


def _elements(
    context: TargetContext, builder: KernelBuilder, given: Any, value: ir.Value, shape: Shape
) -> list[tuple[types.Type, ir.Value]]:
    from numba_vulkan.frontend.lowering.views import View

    if not shape:
        return [(given, value)]
    if isinstance(given, types.BaseTuple):
        items = zip(given, cgutils.unpack_tuple(builder, value), strict=True)
        return [found for item in items for found in _elements(context, builder, *item, shape[1:])]
    if isinstance(given, Small):
        return [(given.dtype, x) for x in unpack(builder, given, value)]
    view = View.of(context, builder, given, value)
    view.require_last(context, builder, shape)
    return [(given.dtype, view.load(context, builder, at)) for at in view.indices(shape)]


def _constructor(name: str, shape: Shape) -> Any:
    parts_are = "numbers" if len(shape) == 1 else "rows"
    takes = f"{shape[0]} {parts_are}, or one array of shape {shape}"

    def definition(typing: TypingContext, *parts: Any) -> Any:
        together = types.StarArgTuple.from_types([types.unliteral(part) for part in parts])
        whole = together[0] if len(parts) == 1 else together
        found = _element_types(whole, shape)
        dtype = None if None in found else typing.unify_types(*found)
        if dtype is None:
            raise errors.TypingError(f"{name} takes {takes}, and not {tuple(together)}.")

        def codegen(
            context: TargetContext,
            builder: KernelBuilder,
            signature: Signature,
            args: Sequence[ir.Value],
        ) -> ir.Value:
            value = builder.extract_value(args[0], 0) if len(parts) == 1 else args[0]
            numbers = _elements(context, builder, whole, value, shape)
            converted = [context.cast(builder, x, ty, dtype) for ty, x in numbers]
            return cgutils.pack_array(builder, converted)

        return Small(dtype, shape)(together), codegen

    definition.__name__ = name
    definition.__doc__ = f"A value made of {takes}, in the type that its parts promote to."
    return named_intrinsic(name)(definition)


vec2, vec3, vec4 = (_constructor(f"vec{size}", (size,)) for size in (2, 3, 4))
mat2, mat3, mat4 = (_constructor(f"mat{size}", (size, size)) for size in (2, 3, 4))
