"""Python values as the bytes of push constants and specialization constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nv_runtime.errors import ArgumentError


@dataclass(frozen=True)
class Field:
    """A scalar, vector, matrix or array among the push constants."""

    #: Members of nested structures are named ``outer.inner``, and unnamed ones ``_0``, ``_1``...
    name: str
    offset: int
    #: The type of the scalars. A pointer is a ``uint64``.
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()


def convert(name: str, dtype: np.dtype, value: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
    """`value` as an array of `dtype`. Only floats are rounded; nothing wraps or is cut off."""
    wanted = f"{dtype} of shape {shape}" if shape else str(dtype)
    refusal = ArgumentError(f"{name!r} takes {wanted}; got {value!r}.")
    try:
        given = np.asarray(value)
    except ValueError:
        raise refusal from None
    if given.shape != shape or given.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
        raise refusal
    with np.errstate(over="ignore"):
        converted = given.astype(dtype)
    if dtype.kind != "f" and converted.tolist() != given.tolist():
        raise refusal
    return converted


def pack_scalar(name: str, dtype: np.dtype, value: Any) -> bytes:
    converted = convert(name, dtype, value)
    # A boolean constant is given as a VkBool32.
    return (converted.astype(np.uint32) if dtype.kind == "b" else converted).tobytes()


def pack_fields(fields: Sequence[Field], values: Mapping[str, Any], nbytes: int) -> bytes:
    names = [field.name for field in fields]
    if set(values) != set(names):
        raise ArgumentError(
            f"the module's push constants are ({', '.join(names)}); got ({', '.join(values)})."
        )
    block = bytearray(nbytes + 3)
    for field in fields:
        place: np.ndarray = np.ndarray(field.shape, field.dtype, block, field.offset, field.strides)
        place[...] = convert(field.name, field.dtype, values[field.name], field.shape)
    return bytes(block[:nbytes])
