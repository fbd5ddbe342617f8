"""Other libraries' arrays, seen as NumPy's or as device arrays without a copy."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numba_vulkan.arrays import DeviceArray

#: DLPack's codes for memory that the host can read: its own, and CUDA's and ROCm's pinned memory.
_HOST_MEMORY = (1, 3, 11)
_NO_ARRAYS = (int, float, complex, str, list, tuple, np.generic, type)


def is_masked(value: Any) -> bool:
    # Naming np.ma would import it, which takes as long as loading a cached kernel.
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


def view_of(value: Any) -> np.ndarray | DeviceArray | None:
    """The array that shares `value`'s memory, or None if it has none to share."""
    if is_masked(value):
        raise TypeError("a masked array would lose its mask on a device. Pass its filled() values.")
    if isinstance(value, np.ndarray | np.void):
        return np.asarray(value)
    if isinstance(value, _NO_ARRAYS):
        return None
    if (array := foreign_array(value)) is not None:
        return array
    if hasattr(value, "__dlpack_device__"):
        if value.__dlpack_device__()[0] not in _HOST_MEMORY:
            raise TypeError(
                f"this {type(value).__name__} is on a device that only its own library reaches. "
                "Move it to the host first."
            )
        return np.from_dlpack(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        return np.asarray(value) if hasattr(value, "__array_interface__") else None


def foreign_positions(values: Sequence[object]) -> tuple[int, ...]:
    """Which of them are other libraries' arrays, of a class that may lie in CUDA's memory."""
    return _foreign_among(*map(type, values))


@functools.lru_cache(maxsize=256)
def _foreign_among(*kinds: type) -> tuple[int, ...]:
    return tuple(index for index, kind in enumerate(kinds) if _is_foreign(kind))


def _is_foreign(kind: type) -> bool:
    ours = issubclass(kind, np.ndarray) or hasattr(kind, "_as_argument") or hasattr(kind, "_frozen")
    return not ours and hasattr(kind, "__cuda_array_interface__")


def foreign_array(value: Any) -> DeviceArray | None:
    """A device array that behaves as a view of a CUDA library's array, if `value` is one."""
    from numba_vulkan.arrays import DeviceArray

    if isinstance(value, DeviceArray):
        return value
    if hasattr(type(value), "_as_argument"):  # An array of `numba_vulkan.numpy`.
        return value._as_argument
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is None:
        return None
    from numba_vulkan.arrays.interop.importing import from_interface

    return from_interface(interface, value)
