"""What arrays need of the layers above them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from numba_vulkan.base.handing import Handed

if TYPE_CHECKING:
    from collections.abc import Callable

    from numba_vulkan.arrays.array import DeviceArray
    from numba_vulkan.device.streams import Stream


class Exporter(Protocol):
    """Describes an array to other libraries."""

    def cuda_interface(self, array: DeviceArray) -> dict[str, Any]: ...

    def dlpack(self, array: DeviceArray, **options: Any) -> object: ...

    def dlpack_device(self, array: DeviceArray) -> tuple[int, int]: ...


exporter: Handed[Exporter] = Handed("exporter")
#: The array that shares another library's memory, or None if the value has none to share.
view_of: Handed[Callable[[object], np.ndarray | DeviceArray | None]] = Handed("importer")
#: Copies to a target from a source whose strides differ, by a kernel.
copy_strided: Handed[Callable[[DeviceArray, DeviceArray, Stream], None]] = Handed("strided copy")
#: The same, from a source of another dtype.
convert: Handed[Callable[[DeviceArray, DeviceArray, Stream], None]] = Handed("conversion")
#: NumPy's ``__array_ufunc__``, without the array.
array_ufunc: Handed[Callable[..., Any]] = Handed("ufuncs")
#: What a pickle calls to put an array's elements back on a device.
to_device: Handed[Callable[[Any], DeviceArray]] = Handed("upload")
