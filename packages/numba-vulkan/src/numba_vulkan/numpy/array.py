"""The array type, and the ways into it and out of it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from numba_vulkan.algorithms.elementwise import forms, promotion
from numba_vulkan.algorithms.elementwise.expressions import Number, constant, made, reformed
from numba_vulkan.algorithms.elementwise.forms import Form
from numba_vulkan.arrays import layout, transfers
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.creation import described
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.arrays.storage import Pointer, Storage, plain_dtype
from numba_vulkan.device.devices import Device, Which, get_device
from numba_vulkan.device.streams import Stream, current_stream
from numba_vulkan.numpy import deferral, uploading, views
from numba_vulkan.numpy.flags import Flags
from numba_vulkan.numpy.methods import Methods
from numba_vulkan.numpy.operators import Operators
from numba_vulkan.numpy.pointers import Memory, MemoryPointer
from numba_vulkan.numpy.subscripts import Subscripted, warn_of_lost_parts

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


class ndarray(Operators, Methods, Subscripted):
    """An array on a device that behaves as NumPy's does.

    A single element, or a reduction over all axes, is an array without axes, so that nothing waits
    for the device until a value is asked for.
    """

    __module__ = "numba_vulkan.numpy"
    __array_priority__ = 100.0

    def __init__(
        self,
        shape: Any,
        dtype: DTypeLike = float,
        memptr: MemoryPointer | None = None,
        strides: Shape | None = None,
        order: str = "C",
    ) -> None:
        if memptr is None and strides is None:
            fresh = empty_array(shape, dtype, order)
        else:
            place = memptr.place if memptr else None
            fresh = wrap(DeviceArray(*described(shape, dtype, strides, order), gpu_data=place))
        self._become(fresh)
        self.device, self._waiting = fresh.device, None

    @property
    def flags(self) -> Flags:
        return Flags(self)

    @property
    def data(self) -> MemoryPointer:
        storage = self._storage
        return MemoryPointer(
            Memory(Pointer(storage, 0), storage.nbytes), self.address - storage.address
        )

    def _part(self, index: int) -> ndarray:
        dtype = np.finfo(self.dtype).dtype
        return self._view(self.shape, self.strides, dtype, index * dtype.itemsize)

    @property
    def real(self) -> ndarray:
        return self._part(0) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> ndarray:
        if self.dtype.kind == "c":
            return self._part(1)
        zeros = self._constant(0, views.copied(self._form, self.dtype, "K"))
        zeros._writeable = False
        return zeros

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    def __iter__(self) -> Iterator[ndarray]:
        if not self._form.shape:
            raise TypeError("iteration over a 0-d array")
        return (self[index] for index in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    # Copies

    def _constant(self, value: Number, like: Form) -> ndarray:
        return filled(value, like, self.device)

    def _copied(self, like: Form) -> ndarray:
        if not (like.opaque or self._form.opaque):
            return deferral.rearranged(self, like)
        if like.dtype != self.dtype:
            promotion.check(self.dtype), promotion.check(like.dtype)
        result = _allocated(like, self.device)
        transfers.copy(result._resident, self._resident, current_stream(self.device))
        return result

    def copy(self, order: str = "C") -> ndarray:
        order = views.checked_order(order, "CFAK", "C")
        return self._copied(views.copied(self._form, self._form.dtype, order))

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> ndarray:
        form, new, order = self._form, plain_dtype(dtype), views.checked_order(order, "CFAK", "K")
        if new.kind in "mM" or casting != "unsafe":
            with warnings.catch_warnings(action="ignore"):
                new = np.empty(0, form.dtype).astype(new, casting=casting).dtype
        if not copy and new == form.dtype and _is_in_order(form, order):
            return self
        warn_of_lost_parts(form.dtype, new)
        return self._copied(views.copied(form, new, order))

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        self[...] = value

    def set(self, arr: np.ndarray, stream: StreamLike = None) -> None:
        """Overwrite the array with a NumPy array of the same shape and dtype."""
        self._require_writeable()
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError(f"expected a NumPy array of {self.dtype}")
        if arr.shape != self.shape:
            raise ValueError(f"expected an array of shape {self.shape}, not {arr.shape}")
        on = self._resident._stream(stream) if stream else current_stream(self.device)
        transfers.assign(self._resident, arr, on)

    def to_device(self, device: Which, /, *, stream: StreamLike = None) -> ndarray:
        """The array itself if it is on that device, and otherwise a copy there."""
        return asarray(self, device=get_device(device))

    def __copy__(self) -> ndarray:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> ndarray:
        return self.copy("K")

    def __reduce__(self) -> tuple[Any, ...]:
        return asarray, (self.get(order="K"),)


ndarray._family = ndarray


def _is_in_order(form: Form, order: str) -> bool:
    return order == "K" or views.is_contiguous(form, views.settled_order(form, order))


def _allocated(form: Form, device: Device) -> ndarray:
    storage = Storage.allocate(device, form.nbytes)
    return ndarray._of(made(form, (storage,), (storage.address,)), device)


def described_form(shape: Any, dtype: DTypeLike | None, order: str, device: Device) -> Form:
    """The form of a new array, checked as by ``np.empty``."""
    element, order = plain_dtype(dtype), views.checked_order(order, "CF", "C")
    form = forms.packed(element.base, layout.as_shape(shape) + element.shape, order)
    if form.nbytes >= 2**63:
        raise ValueError(f"an array of shape {form.shape} and dtype {form.dtype} is too big")
    if form.nbytes > device.raw.features.max_allocation_bytes:
        Storage.allocate(device, form.nbytes)  # It says at once what would go wrong later.
    return form


def empty_array(
    shape: Any, dtype: DTypeLike = float, order: str = "C", device: Which = None
) -> ndarray:
    device = get_device(device)
    return _allocated(described_form(shape, dtype, order, device), device)


def filled(value: Number, like: Form, device: Device) -> ndarray:
    """A deferred array that holds one number throughout."""
    number = constant(value, promotion.check(like.dtype))
    return deferral.generate(ndarray, reformed(number, forms.arranged(number._form, like)), device)


def asarray(
    obj: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: Which = None,
    copy: bool | None = None,
) -> ndarray:
    """`obj` as an array on a device. It shares the memory of one that is there, where it can."""
    if type(obj) is ndarray and dtype is order is device is None and not copy:
        return obj
    wanted = None if dtype is None else plain_dtype(dtype)
    order = views.checked_order(order, "CFAK", "K")
    place = get_device(device) if device is not None or not isinstance(obj, ndarray) else obj.device
    stream = current_stream(place)
    source = obj if isinstance(obj, ndarray) else uploading.described(obj, wanted, stream)
    if not isinstance(source, np.ndarray) and device is not None and source.device is not place:
        source = source.get(order="K") if isinstance(source, ndarray) else source.copy_to_host()
    if isinstance(source, np.ndarray):
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array on the device.")
        host = np.asarray(source, wanted, order)  # type: ignore[call-overload]
        return wrap(uploading.uploaded(host, stream))
    array = source if isinstance(source, ndarray) else wrap(source)
    fresh = isinstance(obj, list | tuple)
    dtype = array.dtype if wanted is None else wanted
    if copy is False and (fresh or dtype != array.dtype or not _is_in_order(array._form, order)):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return array.astype(dtype, order, copy=bool(copy) and not fresh)


def asnumpy(
    a: Any, stream: StreamLike = None, order: str = "C", out: Any = None, *, blocking: bool = True
) -> np.ndarray:
    """`a` as a NumPy array: downloaded if it is on a device."""
    host = isinstance(a, np.ndarray | np.generic | int | float | complex)
    source = a if host or isinstance(a, ndarray) else uploading.described(a, None, current_stream())
    if isinstance(source, ndarray | DeviceArray):
        return asarray(source).get(stream, order, out, blocking)
    return np.asarray(source, order=order)  # type: ignore[call-overload]


def evaluate(*arrays: object) -> None:
    """Start whatever work these arrays have put off, without waiting for it."""
    for array in arrays:
        if isinstance(array, ndarray) and array._waiting is not None:
            array._start()


def wrap(array: DeviceArray) -> ndarray:
    """The array that shares a `DeviceArray`'s memory."""
    result = ndarray._over(array)
    if not array._is_writable():
        result._writeable = False
    return result


def unwrap(value: Any, write: bool = False) -> DeviceArray:
    """The `DeviceArray` that shares the memory of ``asarray(value)``, which is computed by now."""
    array = value if type(value) is ndarray else asarray(value)
    if write:
        array._require_writeable()
    return array._resident


def stream_of(array: ndarray | DeviceArray) -> Stream:
    return current_stream(array.device)
