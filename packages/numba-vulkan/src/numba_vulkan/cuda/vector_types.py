"""Short vectors of numbers, such as ``cuda.float32x4``, which exist only in kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models, register_default
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate

from numba_vulkan.frontend.target.descriptor import lowering_registry, typing_registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.translation.context import TargetContext


_FIELDS = ("x", "y", "z", "w")
_C_NAMES = {
    types.int8: ("char",),
    types.int16: ("short",),
    types.int32: ("int",),
    types.int64: ("long", "longlong"),
    types.uint8: ("uchar",),
    types.uint16: ("ushort",),
    types.uint32: ("uint",),
    types.uint64: ("ulong", "ulonglong"),
    types.float32: ("float",),
    types.float64: ("double",),
}


class VectorType(types.Type):
    """The Numba type of `num_elements` numbers, read as ``x``, ``y``, ``z`` and ``w``."""

    def __init__(self, base_type: Any, num_elements: int) -> None:
        super().__init__(f"{base_type}x{num_elements}")
        self.base_type, self.num_elements = base_type, num_elements

    @property
    def attr_names(self) -> tuple[str, ...]:
        return _FIELDS[: self.num_elements]

    @property
    def user_facing_object(self) -> Constructor:
        return constructors[self.name]


@register_default(VectorType)
class _VectorModel(models.StructModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, [(name, vector.base_type) for name in vector.attr_names])


@typing_registry.register_attr
class _VectorAttributes(AttributeTemplate):
    key = VectorType

    def generic_resolve(self, vector: VectorType, attribute: str) -> Any:
        return vector.base_type if attribute in vector.attr_names else None


@lowering_registry.lower_getattr_generic(VectorType)
def _lower_field(
    context: TargetContext, builder: KernelBuilder, vector: VectorType, value: Any, attribute: str
) -> Any:
    return builder.extract_value(value, _FIELDS.index(attribute))


class Constructor:
    """Makes a vector of numbers and shorter vectors, which together give all its elements."""

    def __init__(self, vector: VectorType) -> None:
        self.__name__ = vector.name
        self.aliases = [f"{name}{vector.num_elements}" for name in _C_NAMES[vector.base_type]]

        class Template(AbstractTemplate):
            key = Constructor

            def generic(self, args: Any, kwargs: Any) -> Any:
                known = all(isinstance(a, VectorType | types.Number | types.Boolean) for a in args)
                count = sum(getattr(arg, "num_elements", 1) for arg in args)
                fits = known and not kwargs and count == vector.num_elements
                return vector(*args) if fits else None

        self._numba_type_ = types.Function(Template)

    def __call__(self, *elements: Any) -> Any:
        raise NotImplementedError(f"{self!r} can be called only in a kernel")

    def __repr__(self) -> str:
        return f"cuda.{self.__name__}"


@lowering_registry.lower(Constructor, types.VarArg(types.Any))
def _lower_construction(
    context: TargetContext, builder: KernelBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    elements = []
    for argtype, value in zip(signature.args, args, strict=True):
        if isinstance(argtype, VectorType):
            fields = cgutils.unpack_tuple(builder, value, argtype.num_elements)
            elements += [(field, argtype.base_type) for field in fields]
        else:
            elements.append((value, argtype))
    base_type = signature.return_type.base_type
    return cgutils.pack_struct(builder, [context.cast(builder, *e, base_type) for e in elements])


#: The types by name.
vector_types = {
    vector.name: vector
    for vector in (VectorType(base_type, n) for base_type in _C_NAMES for n in (1, 2, 3, 4))
}
#: What kernels call, by the type's name and by its names in C.
constructors = {
    name: constructor
    for constructor in map(Constructor, vector_types.values())
    for name in (constructor.__name__, *constructor.aliases)
}
