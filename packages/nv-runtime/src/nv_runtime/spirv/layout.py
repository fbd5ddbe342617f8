"""Types, as far as their size and their place in memory go."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nv_runtime.errors import ModuleError
from nv_runtime.spirv.values import Field

#: The specification's universal limit on the nesting of structures.
MAX_DEPTH = 255
MAX_FIELDS = 4096


@dataclass(frozen=True, eq=False)
class Type:
    """A type that buffers cannot hold, such as an image, unless it is one of the subclasses."""

    #: Up to the end of the last byte in use. A runtime array counts as empty.
    nbytes: int = 0
    #: The type of every scalar inside, where they all have one.
    dtype: np.dtype | None = None
    depth: int = 0


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    pass


@dataclass(frozen=True, eq=False, kw_only=True)
class Array(Type):
    """An array, a vector, or a matrix as an array of columns."""

    element: Type
    #: 0 for a runtime array, and None if it rests on a constant that cannot be worked out.
    length: int | None
    stride: int
    is_matrix: bool = False


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    type: Type
    read_only: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Struct(Type):
    id: int
    members: tuple[Member, ...]


def _deeper(*inner: Type) -> int:
    depth = 1 + max((item.depth for item in inner), default=0)
    if depth > MAX_DEPTH:
        raise ModuleError(f"the module nests types more than {MAX_DEPTH} deep.")
    return depth


def array(element: Type, length: int | None, stride: int = 0, *, is_matrix: bool = False) -> Array:
    stride = stride or element.nbytes
    return Array(
        nbytes=(length - 1) * stride + element.nbytes if length else 0,
        dtype=element.dtype,
        depth=_deeper(element),
        element=element,
        length=length,
        stride=stride,
        is_matrix=is_matrix,
    )


def structure(id: int, members: list[Member]) -> Struct:
    dtypes = {member.type.dtype for member in members}
    return Struct(
        nbytes=max((member.offset + member.type.nbytes for member in members), default=0),
        dtype=dtypes.pop() if len(dtypes) == 1 else None,
        depth=_deeper(*(member.type for member in members)),
        id=id,
        members=tuple(members),
    )


def with_matrix_layout(type: Type, stride: int, row_major: bool) -> Type:
    """`type` with the layout that its member's decorations give to the matrices in it."""
    if not isinstance(type, Array):
        return type
    column = type.element
    if not type.is_matrix or not isinstance(column, Array):
        return array(with_matrix_layout(column, stride, row_major), type.length, type.stride)
    if row_major:
        return array(array(column.element, column.length, stride), type.length, column.stride)
    return array(column, type.length, stride)


def fields(type: Type) -> tuple[Field, ...]:
    """The numbers and arrays of numbers in a structure."""
    found = []
    for count, field in enumerate(_walk(type, "", 0)):
        if count > MAX_FIELDS:
            raise ModuleError(f"the module's push constants have over {MAX_FIELDS:,} members.")
        if field is not None:
            found.append(field)
    return tuple(found)


def _walk(type: Type, name: str, offset: int) -> Iterator[Field | None]:
    """Yields for every type that it visits, so that the caller can bound the work."""
    shape, strides, inner = [], [], type
    while isinstance(inner, Array):
        shape.append(inner.length or 0)
        strides.append(inner.stride)
        inner = inner.element
    if isinstance(inner, Scalar) and inner.dtype is not None:
        yield Field(name, offset, inner.dtype, tuple(shape), tuple(strides))
        return
    yield None
    if isinstance(type, Struct):
        for member in type.members:
            path = f"{name}.{member.name}" if name else member.name
            yield from _walk(member.type, path, offset + member.offset)
    elif isinstance(type, Array):
        for index in range(type.length or 0):
            yield from _walk(type.element, f"{name}[{index}]", offset + index * type.stride)
