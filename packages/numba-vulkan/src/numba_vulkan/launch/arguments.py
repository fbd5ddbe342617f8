"""What a launch's arguments are, as far as a compiled kernel depends on it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba.core import types

from numba_vulkan.arrays import DeviceArray
from numba_vulkan.base.records import element_type, type_of_records

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher


Path = tuple[int, ...]
Pairs = tuple[tuple[int, int], ...]

_NUMBERS = {bool: types.boolean, float: types.float64, complex: types.complex128}


def leaves(values: Sequence[Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each value that is no tuple, with its position and its index in each tuple around it."""
    for index, value in enumerate(values):
        if isinstance(value, tuple):
            yield from leaves(value, (*path, index))
        else:
            yield (*path, index), value


def at(values: Any, path: Path) -> Any:
    for index in path:
        values = values[index]
    return values


def replaced(values: Any, changes: dict[Path, Any], path: Path = ()) -> Any:
    """Nested tuples, named or not, with some of their leaves exchanged."""
    if not isinstance(values, tuple):
        return changes.get(path, values)
    items = [replaced(value, changes, (*path, index)) for index, value in enumerate(values)]
    return values._make(items) if hasattr(values, "_make") else tuple(items)


def label(dispatcher: VulkanDispatcher, path: Path) -> str:
    """How an error names a value."""
    name = list(dispatcher._pysig.parameters)[path[0]] + "".join(f"[{i}]" for i in path[1:])
    return f"argument '{name}' of kernel '{dispatcher.__name__}'"


def typeof(value: Any) -> types.Type:
    """The type that a kernel sees `value` as."""
    if isinstance(value, DeviceArray):
        return value._numba_type_
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([typeof(item) for item in value], type(value))
    if type(value) in _NUMBERS:
        return _NUMBERS[type(value)]
    if type(value) is int and not -(2**63) <= value < 2**64:
        raise OverflowError(f"{value} does not fit in 64 bits")
    if type(value) is int:
        return types.int64 if value < 2**63 else types.uint64
    if isinstance(value, np.ndarray | np.generic) and value.dtype == np.float16:
        like = numba.typeof(value.view(np.uint16))
        half = element_type(value.dtype)
        return like.copy(dtype=half) if isinstance(like, types.Array) else half
    return type_of_records(value) or numba.typeof(value)


def kind(value: Any) -> Any:
    """Equal for values that the same code can pack."""
    if isinstance(value, DeviceArray):
        return value._kind
    if isinstance(value, tuple):
        return type(value), *map(kind, value)
    if type(value) is float or isinstance(value, np.floating | np.complexfloating):
        return type(value)
    return type(value), typeof(value)


def device_arrays(args: Sequence[Any]) -> dict[Path, DeviceArray]:
    return {path: value for path, value in leaves(args) if isinstance(value, DeviceArray)}


def overlapping(*arrays: DeviceArray) -> Pairs:
    """``(index, earlier)`` for each two arrays that may share memory."""
    pairs = []
    seen: list[tuple[int, object, int, int]] = []
    for index, array in enumerate(arrays):
        space, low, high = array._span
        for earlier, its_space, its_low, its_high in seen:
            if space == its_space and low < its_high and its_low < high:
                pairs.append((index, earlier))
        seen.append((index, space, low, high))
    return tuple(pairs)


def aliases(paths: Sequence[Path], pairs: Pairs) -> Pairs:
    """The same by argument. Arrays that overlap within one tuple give ``(index, index)``."""
    return tuple(sorted({(paths[index][0], paths[earlier][0]) for index, earlier in pairs}))
