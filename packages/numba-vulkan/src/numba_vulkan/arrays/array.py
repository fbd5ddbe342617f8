"""The array that lives on a device."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from numba_vulkan.arrays import downloads, layout, services, transfers
from numba_vulkan.arrays.kinds import ArrayKind, kind_of
from numba_vulkan.arrays.layout import Shape
from numba_vulkan.arrays.numbers import AsNumber
from numba_vulkan.arrays.storage import Pointer, Storage, plain_dtype
from numba_vulkan.device.devices import Device
from numba_vulkan.device.streams import Stream, stream_on

if TYPE_CHECKING:
    from numba.core import types

    from numba_vulkan.device.streams import StreamLike

NOT_CONTIGUOUS = (
    "the array has gaps between its elements, so it cannot be copied as one block. "
    "Assign to it instead, as in array[...] = source, which takes any strides."
)


class DeviceArray(AsNumber, NDArrayOperatorsMixin):
    """An array in a device's memory. `to_device` and `device_array` make them.

    Slicing gives views, as in NumPy. A `stream` of 0 means the array's own, or else the default.
    """

    shape: Shape
    strides: Shape
    dtype: np.dtype
    device: Device
    #: The device address of the first element.
    address: int
    #: The stream that copies use unless they are given one.
    stream: StreamLike
    _storage: Storage
    _offset: int

    __cuda_ndarray__ = True
    __hash__ = object.__hash__

    def __init__(
        self,
        shape: Any,
        strides: Any,
        dtype: DTypeLike,
        stream: StreamLike = 0,
        gpu_data: Pointer | None = None,
        *,
        device: Device | None = None,
    ) -> None:
        shape, strides = layout.as_shape(shape), layout.integers(strides)
        if len(shape) != len(strides):
            raise ValueError(f"shape {shape} and strides {strides} differ in length")
        vars(self).update(
            shape=shape, strides=strides, dtype=plain_dtype(dtype), stream=stream or 0
        )
        if gpu_data is None:
            low, high = layout.reach(self)
            gpu_data = Pointer(Storage.allocate(stream_on(device, stream).device, high - low), -low)
        storage, offset = gpu_data
        address = storage.address + offset
        vars(self).update(_storage=storage, _offset=offset, device=storage.device, address=address)
        self._check_reach()

    def __setattr__(self, name: str, value: Any) -> None:
        # Launches rely on what they have once learnt of an array.
        if name in ("shape", "strides", "dtype", "device", "address"):
            raise AttributeError(f"a device array's {name} is fixed. Use reshape or view.")
        super().__setattr__(name, value)

    def _view(
        self, shape: Shape, strides: Shape, dtype: DTypeLike | None = None, offset: int = 0
    ) -> DeviceArray:
        """Any view of the same buffer. `offset` counts bytes from the first element."""
        dtype = self.dtype if dtype is None else plain_dtype(dtype)
        view = unchecked(self._storage, self.address + offset, shape, strides, dtype, self.stream)
        view._check_reach()
        return view

    def _check_reach(self) -> None:
        (low, high), nbytes = layout.reach(self), self._storage.nbytes
        if high and not 0 <= self._offset + low <= self._offset + high <= nbytes:
            raise ValueError(
                f"shape {self.shape} with strides {self.strides} reaches outside the "
                f"{nbytes:,} bytes of its buffer"
            )

    def _like(self, order: str = "C", shape: Shape | None = None) -> DeviceArray:
        """A new contiguous array of the same dtype on the same device."""
        shape = self.shape if shape is None else shape
        strides = layout.packed_strides(shape, self.itemsize, order)
        return DeviceArray(shape, strides, self.dtype, self.stream, device=self.device)

    def _permuted(self, axes: Any) -> DeviceArray:
        return self._view(layout.pick(self.shape, axes), layout.pick(self.strides, axes))

    def _stream(self, given: StreamLike) -> Stream:
        return stream_on(self.device, given or self.stream)

    # What it is

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def alloc_size(self) -> int:
        """The bytes from its lowest to its highest."""
        low, high = layout.reach(self)
        return high - low

    @property
    def gpu_data(self) -> Pointer:
        return Pointer(self._storage, self._offset)

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    def _is_writable(self) -> bool:
        return not self._storage.readonly

    def _frozen(self) -> DeviceArray:
        """A read-only view, as all of its own views are. Kernels see that in its type."""
        storage = self._storage.frozen()
        view = unchecked(storage, self.address, self.shape, self.strides, self.dtype, self.stream)
        view._kind = kind_of(view, readonly=True)
        return view

    def is_c_contiguous(self) -> bool:
        return layout.is_packed(self.shape, self.strides, self.itemsize)

    def is_f_contiguous(self) -> bool:
        return layout.is_packed(self.shape[::-1], self.strides[::-1], self.itemsize)

    @functools.cached_property
    def _kind(self) -> ArrayKind:
        return kind_of(self)

    @property
    def _numba_type_(self) -> types.Type:
        return self._kind.type

    @functools.cached_property
    def _span(self) -> tuple[object, int, int]:
        """An address space, and where in it the array's bytes start and end."""
        storage, (low, high) = self._storage, layout.reach(self)
        if low == high:
            return None, 0, 0
        shared = storage.shared
        space, origin = (shared.space, shared.origin) if shared and shared.space else (storage, 0)
        return space, origin + self._offset + low, origin + self._offset + high

    def overlaps(self, other: DeviceArray) -> bool:
        """Whether the two may share memory, going by their bounds."""
        (space, low, high), (its_space, its_low, its_high) = self._span, other._span
        return space == its_space and low < its_high and its_low < high

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"<{name} shape={self.shape} dtype={self.dtype} on {self.device.name}>"

    # Views

    def bind(self, stream: StreamLike = 0) -> DeviceArray:
        """A view whose copies use `stream`."""
        stream_on(self.device, stream)
        return DeviceArray(self.shape, self.strides, self.dtype, stream, self.gpu_data)

    def view(self, dtype: DTypeLike) -> DeviceArray:
        """The same bytes as another dtype."""
        return self._view(*layout.reinterpreted(self, plain_dtype(dtype).itemsize), dtype)

    def reshape(self, *shape: Any, order: str = "C") -> DeviceArray:
        """As in NumPy: a view where the strides allow one, and otherwise a copy."""
        new = layout.integers(shape[0] if len(shape) == 1 else shape)
        new = layout.complete_shape(new, self.size)
        if self._order(order) == "F":
            flipped = self._permuted(range(self.ndim)[::-1]).reshape(new[::-1])
            return flipped._permuted(range(len(new))[::-1])
        strides = layout.reshaped_strides(self, new)
        return self.copy("C").reshape(new) if strides is None else self._view(new, strides)

    def ravel(self, order: str = "C", stream: StreamLike = 0) -> DeviceArray:
        """A flat view of an array that is contiguous in that order."""
        if not self.flags[f"{self._order(order)}_CONTIGUOUS"]:
            raise NotImplementedError(
                f"the array is not contiguous in order {order!r}, so it has no flat view. "
                "reshape(-1) copies where it must."
            )
        return self.reshape(-1, order=order).bind(stream or self.stream)

    def _order(self, order: str) -> str:
        if order not in ("C", "F", "A"):
            raise ValueError(f"order must be 'C', 'F' or 'A', not {order!r}")
        if order == "A":
            return "F" if self.is_f_contiguous() and not self.is_c_contiguous() else "C"
        return order

    def squeeze(self, axis: Any = None, stream: StreamLike = 0) -> DeviceArray:
        """A view without the axes of extent 1, or without those in `axis`."""
        shape = np.broadcast_to(False, self.shape).squeeze(axis).shape
        return self.reshape(shape).bind(stream or self.stream)

    def swapaxes(self, first: int, second: int) -> DeviceArray:
        """A view with two axes exchanged."""
        axes = list(range(self.ndim))
        if not all(-self.ndim <= axis < self.ndim for axis in (first, second)):
            raise ValueError(f"axes {first} and {second} are not both among the {self.ndim}")
        axes[first], axes[second] = axes[second], axes[first]
        return self._permuted(axes)

    def transpose(self, axes: Any = None) -> DeviceArray:
        """A contiguous **copy** with the axes permuted, as in numba.cuda. `swapaxes` is a view."""
        if axes is None and self.ndim > 2:
            error = NotImplementedError("transposing a non-2D DeviceNDArray isn't supported")
            error.add_note("Give the order of the axes, as in transpose((2, 1, 0)).")
            raise error
        given = range(self.ndim)[::-1] if axes is None else layout.integers(axes)
        order = [axis + self.ndim if axis < 0 else axis for axis in given]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"invalid axes list {axes!r}")
        return self if order == sorted(order) else self._permuted(order).copy("C")

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def split(self, section: int, stream: StreamLike = 0) -> Iterator[DeviceArray]:
        """Views of `section` elements each along the first axis. The last may be shorter."""
        for start in range(0, len(self), section):
            yield self[start : start + section].bind(stream or self.stream)

    # Indexing

    def _select(self, key: Any) -> DeviceArray:
        if not isinstance(key, str):
            shape, strides, offset = layout.indexed(self, key if type(key) is tuple else (key,))
            return self._view(shape, strides, offset=offset)
        if key not in (self.dtype.fields or ()):
            raise KeyError(f"dtype {self.dtype} has no field {key!r}")
        field, offset = self.dtype.fields[key][:2]  # type: ignore[index]
        inner = layout.packed_strides(field.shape, field.base.itemsize)
        return self._view(self.shape + field.shape, self.strides + inner, field.base, offset)

    def getitem(self, key: Any, stream: StreamLike = 0) -> Any:
        """``array[key]``: a view, or for one element its value, read on `stream`."""
        plain = self.dtype.kind not in "VSU" and self._storage.shared is None
        if plain and (offset := layout.element_offset(self, key)) is not None:
            address = self.address + offset
            data = transfers.fetch(self._storage, address, self.itemsize, self._stream(stream))
            return np.frombuffer(data, self.dtype)[0]
        part = self._select(key)
        part.stream = stream or self.stream
        if part.shape or any(item is ... for item in (key if type(key) is tuple else (key,))):
            return part
        if part.dtype.names:
            return DeviceRecord(part.dtype, part.stream, part.gpu_data)
        return part.__array__()[()]

    def setitem(self, key: Any, value: Any, stream: StreamLike = 0) -> None:
        """``array[key] = value``, broadcast and converted. With no stream, it waits for the end."""
        on = self._stream(stream)
        transfers.assign(self._select(key), value, on)
        if not (stream or self.stream or transfers.is_recording()):
            on.synchronize()

    __getitem__ = getitem
    __setitem__ = setitem

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and not self.dtype.names:
            return iter(self.__array__())
        return (self[i] for i in range(len(self)))

    def item(self) -> Any:
        """The only element, as a Python object."""
        return (self if self.size == 1 else self.reshape(())).copy_to_host().item()

    # Copying

    def fill(self, value: Any, stream: StreamLike = 0) -> None:
        transfers.assign(self, value, self._stream(stream))

    def copy(self, order: str | None = None, stream: StreamLike = 0) -> DeviceArray:
        """A contiguous copy on the device, by default in the order most like this array's."""
        result = self._like(layout.order_like(self) if order is None else self._order(order))
        transfers.copy(result, self, self._stream(stream))
        return result

    def copy_to_device(self, ary: Any, stream: StreamLike = 0) -> None:
        """Overwrite a contiguous array with another of its shape and dtype, from host or device."""
        source = transfers.as_array(ary)
        on_device = isinstance(source, DeviceArray)
        for array in (self, source) if on_device else (self,):
            if layout.packing_axes(array[layout.without_repeats(array)]) is None:
                raise ValueError(NOT_CONTIGUOUS)
        source = _matched(self, source)
        if on_device and self.size > 1 and layout.order_like(self) != layout.order_like(source):
            raise ValueError(f"incompatible strides: {self.strides} vs. {source.strides}")
        transfers.assign(self, source, self._stream(stream), borrow=bool(stream or self.stream))

    def copy_to_host(self, ary: Any = None, stream: StreamLike = 0) -> np.ndarray:
        """The contents as a new NumPy array, or in `ary`.

        Given a stream and a pinned `ary`, it returns at once, and the stream fills `ary`.
        """
        if ary is None and (nbytes := self._few_bytes) and self._storage.shared is None:
            data = transfers.fetch(self._storage, self.address, nbytes, self._stream(stream))
            return np.ndarray(self.shape, self.dtype, data).copy()
        if ary is None:
            ary = np.empty(self.shape, self.dtype, layout.order_like(self))  # type: ignore
        target = transfers.as_array(ary, writable=True)
        wait = not ((stream or self.stream) and transfers.is_pinned(target))
        transfers.download(_matched(self, target), self, self._stream(stream), wait)
        if wait:
            self.device._mailboxes.deliver()
        return ary

    @functools.cached_property
    def _few_bytes(self) -> int:
        """Its size if it is one small block in C order, and otherwise 0."""
        nbytes = self.nbytes
        fits = nbytes <= transfers.FETCH_BYTES and self.is_c_contiguous()
        return nbytes if fits and layout.order_like(self) == "C" else 0

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a device array reaches NumPy only as a copy")
        downloads.note(self.nbytes)
        host = self.copy_to_host()
        return host if dtype is None else host.astype(dtype, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return services.to_device.value, (self.copy_to_host(),)

    def __copy__(self) -> DeviceArray:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> DeviceArray:
        return self.copy()

    # Arithmetic, and other libraries

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return services.array_ufunc.value(ufunc, method, *inputs, **kwargs)

    __array_function__ = downloads.Watcher()

    def sum(self, axis: Any = None, **options: Any) -> Any:
        return np.add.reduce(self, axis, **options)

    def min(self, axis: Any = None, **options: Any) -> Any:
        return np.minimum.reduce(self, axis, **options)

    def max(self, axis: Any = None, **options: Any) -> Any:
        return np.maximum.reduce(self, axis, **options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._storage.before_write()
        return services.exporter.value.cuda_interface(self)

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.__cuda_array_interface__["data"][0])

    def get_ipc_handle(self) -> NoReturn:
        raise NotImplementedError(
            "get_ipc_handle needs CUDA's IPC, which is NVIDIA's alone. Pickle the array instead."
        )

    def __dlpack__(self, **options: Any) -> Any:
        self._storage.before_write()
        return services.exporter.value.dlpack(self, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return services.exporter.value.dlpack_device(self)


class DeviceRecord(DeviceArray):
    """One element of a structured dtype, which kernels take as a record."""

    def __init__(
        self,
        dtype: DTypeLike,
        stream: StreamLike = 0,
        gpu_data: Pointer | None = None,
        *,
        device: Device | None = None,
    ) -> None:
        super().__init__((), (), dtype, stream, gpu_data, device=device)

    @functools.cached_property
    def _kind(self) -> ArrayKind:
        return kind_of(self, record=True)

    def bind(self, stream: StreamLike = 0) -> DeviceRecord:
        return DeviceRecord(self.dtype, stream, super().bind(stream).gpu_data)

    def copy(self, order: str | None = None, stream: StreamLike = 0) -> DeviceRecord:
        return DeviceRecord(self.dtype, self.stream, super().copy(order, stream).gpu_data)

    def __reduce__(self) -> tuple[Any, ...]:
        to_device, (host,) = super().__reduce__()
        return to_device, (host[()],)


def unchecked(
    storage: Storage,
    address: int,
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    stream: StreamLike = 0,
) -> DeviceArray:
    """An array from parts that the caller vouches for."""
    array = object.__new__(DeviceArray)
    parts = {
        "shape": tuple(shape),
        "strides": tuple(strides),
        "dtype": dtype,
        "stream": stream,
        "device": storage.device,
        "address": address,
        "_storage": storage,
        "_offset": address - storage.address,
    }
    object.__setattr__(array, "__dict__", parts)
    return array


def empty(shape: Shape, dtype: np.dtype, device: Device) -> DeviceArray:
    """A new array in C order, whose contents are undefined. The shape is not checked."""
    dtype = np.dtype(dtype)
    storage = Storage.allocate(device, math.prod(shape) * dtype.itemsize)
    strides = layout.packed_strides(shape, dtype.itemsize)
    return unchecked(storage, storage.address, shape, strides, dtype)


def _matched(array: DeviceArray, other: Any) -> Any:
    """A view of `other` with the array's shape, from which it may differ by axes of extent 1."""
    if other.dtype != array.dtype:
        raise TypeError(f"incompatible dtype: {array.dtype} vs. {other.dtype}")
    if [n for n in array.shape if n != 1] != [n for n in other.shape if n != 1]:
        raise ValueError(f"incompatible shape: {array.shape} vs. {other.shape}")
    return other if other.shape == array.shape else other.reshape(array.shape)
