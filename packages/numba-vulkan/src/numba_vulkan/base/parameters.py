"""How a kernel's Python arguments spread over the parameters of its entry point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from numba.core import types

from numba_vulkan.base.bfloat import BFloat16

Part = Literal["data", "shape", "stride", "value", "real", "imag"]

_SCALARS = (
    BFloat16,
    types.Boolean,
    types.Integer,
    types.Float,
    types.NPDatetime,
    types.NPTimedelta,
)
#: Types that are their own value, so that nothing has to travel.
_CONSTANTS = (
    types.NoneType,
    types.Omitted,
    types.Literal,
    types.DTypeSpec,
    types.Dispatcher,
    types.Function,
    types.Module,
)


@dataclass(frozen=True)
class Parameter:
    """One pointer or number that the entry point takes.

    ==================  =====================================================================
    ``data``            the address of an array's first element, or of a record
    ``shape``           an array's extent along `axis`
    ``stride``          an array's step along `axis` in bytes; contiguous arrays have none
    ``value``           a boolean as a byte, a number, a datetime's count or an enum's value
    ``real``, ``imag``  half of a complex number
    ==================  =====================================================================
    """

    #: The position of the argument, and then the index within each tuple on the way to the value.
    path: tuple[int, ...]
    part: Part
    axis: int = 0


def flatten(argtypes: Sequence[types.Type]) -> tuple[Parameter, ...]:
    """The entry point's parameters, in order. Raises TypeError for a type that cannot travel."""
    return tuple(p for i, argtype in enumerate(argtypes) for p in _spread(argtype, (i,)))


def is_constant(argtype: types.Type) -> bool:
    """Whether the type alone gives the argument's value."""
    return isinstance(argtype, _CONSTANTS)


def _spread(argtype: types.Type, path: tuple[int, ...]) -> Iterator[Parameter]:
    if is_constant(argtype):
        return
    if isinstance(argtype, types.Array):
        yield Parameter(path, "data")
        yield from (Parameter(path, "shape", axis) for axis in range(argtype.ndim))
        if argtype.layout == "A":
            yield from (Parameter(path, "stride", axis) for axis in range(argtype.ndim))
    elif isinstance(argtype, types.Record | types.CPointer):
        yield Parameter(path, "data")
    elif isinstance(argtype, types.BaseTuple):
        for i, item in enumerate(argtype):
            yield from _spread(item, (*path, i))
    elif isinstance(argtype, types.Complex):
        yield from (Parameter(path, "real"), Parameter(path, "imag"))
    elif isinstance(argtype, types.EnumMember):
        yield from _spread(argtype.dtype, path)
    elif isinstance(argtype, _SCALARS):
        yield Parameter(path, "value")
    else:
        raise TypeError(
            f"argument {path[0]} holds a value of type {argtype}, which a kernel cannot take. "
            "Pass arrays, numbers, records or tuples of them."
        )
