"""A simulated launch's arrays: the host's as they are, and the device's through a copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from numba_vulkan.arrays import DeviceArray, DeviceRecord
from numba_vulkan.arrays.interop.views import view_of
from numba_vulkan.arrays.storage import Pointer, Storage
from numba_vulkan.launch.staging import Hint


class _Record(np.record):  # type: ignore[misc]
    """A field hides an attribute of the same name, such as ``size``, which NumPy would prefer."""

    def __getattribute__(self, name: str) -> Any:
        names = object.__getattribute__(self, "dtype").names
        return self[name] if name in names else object.__getattribute__(self, name)

    def __getitem__(self, name: Any) -> Any:
        found = np.void.__getitem__(self, name)
        return with_fields(found) if isinstance(found, np.ndarray) else found


class _Records(np.ndarray):
    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(f"the array has no attribute or field {name!r}")
        return self[name]


def _of_records(dtype: np.dtype) -> np.dtype:
    """The same layout, with `_Record` as the type of the records at each level."""
    if dtype.subdtype is not None:
        return np.dtype((_of_records(dtype.base), dtype.shape))
    if dtype.names is None or dtype.fields is None:
        return dtype
    formats, offsets = zip(*(dtype.fields[name][:2] for name in dtype.names), strict=True)
    layout = {"names": dtype.names, "formats": [*map(_of_records, formats)], "offsets": offsets}
    whole = layout | {"itemsize": dtype.itemsize, "aligned": dtype.isalignedstruct}
    return np.dtype((_Record, whole))


def with_fields(array: np.ndarray) -> np.ndarray:
    """Kernels read the fields of a record as attributes too."""
    return array.view(_of_records(array.dtype), _Records) if array.dtype.names else array


class Memory:
    def __init__(self) -> None:
        #: Each whole buffer, its bytes as they were, and as they are. So views still overlap.
        self._copies: dict[Storage, tuple[DeviceArray, np.ndarray, np.ndarray]] = {}

    def on_host(self, value: Any) -> Any:
        value = value.value if isinstance(value, Hint) else value
        array = value if isinstance(value, DeviceArray) else view_of(value)
        if array is None:
            return value
        found = with_fields(self._view(array) if isinstance(array, DeviceArray) else array)
        return found[()] if isinstance(value, np.void | DeviceRecord) else found

    def _view(self, array: DeviceArray) -> np.ndarray:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        storage, offset = array.gpu_data
        if storage not in self._copies:
            whole = DeviceArray(storage.nbytes, (1,), np.uint8, gpu_data=Pointer(storage, 0))
            storage.device.synchronize()
            before = whole.copy_to_host()
            if storage.device._checker and not storage.readonly:
                whole[:] = before  # The checker cannot see a write that changes no byte.
            self._copies[storage] = whole, before, before.copy()
        view = np.ndarray(array.shape, array.dtype, self._copies[storage][2], offset, array.strides)
        view.flags.writeable = not storage.readonly
        return view

    def write_back(self) -> None:
        """Only what changed, since the host's arrays may reach mapped memory too."""
        for whole, before, now in self._copies.values():
            if (changed := np.flatnonzero(before != now)).size:
                part = slice(int(changed[0]), int(changed[-1]) + 1)
                whole[part] = now[part]
