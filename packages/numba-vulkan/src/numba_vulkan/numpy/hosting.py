"""How an array reaches the host and other libraries."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from numba_vulkan.algorithms.elementwise.expressions import as_array
from numba_vulkan.algorithms.elementwise.forms import Form
from numba_vulkan.arrays import transfers
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.kinds import ArrayKind
from numba_vulkan.device.backlog import lock
from numba_vulkan.device.streams import current_stream, stream_on
from numba_vulkan.numpy import deferral, views
from numba_vulkan.numpy.deferrable import Deferrable

if TYPE_CHECKING:
    from numba.core import types

    from numba_vulkan.arrays.storage import Storage
    from numba_vulkan.device.streams import StreamLike


class Hosted(Deferrable):
    _writeable = True
    #: The attributes that are worked out once, from the form and from `_writeable`.
    _DERIVED = ("_resident", "_as_argument", "_kind", "_storage", "_span", "address")

    # As a kernel's argument: a launch finds here what it asks of a `DeviceArray`.

    @functools.cached_property
    def _resident(self) -> DeviceArray:
        self._start()
        return as_array(self)

    @functools.cached_property
    def _as_argument(self) -> DeviceArray:
        self._start()
        array = as_array(self)
        return array if self._writeable else array._frozen()

    @functools.cached_property
    def _kind(self) -> ArrayKind:
        return self._as_argument._kind

    @functools.cached_property
    def _storage(self) -> Storage:
        return self._resident._storage

    @functools.cached_property
    def _span(self) -> tuple[object, int, int]:
        return self._resident._span

    @functools.cached_property
    def address(self) -> int:
        """The device address of the first element."""
        return self._resident.address

    @property
    def _numba_type_(self) -> types.Type:
        return self._kind.type

    def _forget(self) -> None:
        for name in self._DERIVED:
            vars(self).pop(name, None)

    # On the host

    def get(
        self, stream: StreamLike = None, order: str = "C", out: Any = None, blocking: bool = True
    ) -> np.ndarray:
        """The contents as a new NumPy array, or in `out`.

        Without `blocking`, a pinned `out` is filled by the time the stream is synchronized.
        """
        on = stream_on(self.device, stream) if stream else current_stream(self.device)
        order = views.checked_order(order, "CFAK", "C")
        host = self._resident.copy_to_host(out, on)
        if out is None:
            return np.asarray(host, order=views.settled_order(self._form, order))  # type: ignore[call-overload]
        if blocking:
            on.synchronize()
        return host

    def _scalar(self) -> np.generic:
        """The only element."""
        stream, dtype = current_stream(self.device), self._form.dtype
        with lock:
            waiting = self._waiting
            stored = waiting is None or (waiting.stream is stream and _is_copy(self._form))
            echo = 0 if stored else deferral.echoed(self, stream)
            if not (stored or echo):
                self._start()
                waiting = None
            storages, addresses = self._storages, self._addresses
        if echo:
            stream.raw.synchronize()
            data = self.device._echoes.read(echo, dtype.itemsize)
            self.device._mailboxes.deliver()
            return self._scalar() if data is None else np.frombuffer(data, dtype)[0]
        (storage,), (address,) = storages, addresses
        if storage.shared is not None or not dtype.itemsize:
            return self.get().reshape(1)[0]
        data = transfers.fetch(storage, address, dtype.itemsize, stream)
        # Another thread that writes to the original starts the copy first.
        return np.frombuffer(data, dtype)[0] if self._waiting is waiting else self._scalar()

    def item(self, *position: Any) -> Any:
        """One element as a Python object: the only one, or that at a flat or a full position."""
        if not position:
            if self._form.size != 1:
                raise ValueError("can only convert an array of size 1 to a Python scalar")
            return self._scalar().item()
        index = position[0] if isinstance(position[0], tuple) else position
        if len(index) == 1 != len(self._form.shape):
            if not -self._form.size <= index[0] < self._form.size:
                raise IndexError(f"index {index[0]} is out of bounds for size {self._form.size}")
            index = np.unravel_index(index[0] % self._form.size, self._form.shape)
        if len(index) != len(self._form.shape):
            raise ValueError("incorrect number of indices for array")
        return self._over(self._resident._select(tuple(index))).item()

    def tolist(self) -> Any:
        return self.get().tolist()

    def tobytes(self, order: str = "C") -> bytes:
        return self.get(order=order).tobytes(order)  # type: ignore[arg-type]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an array on a device reaches NumPy only as a copy")
        host = self.get(order="K")
        host = host if dtype is None else host.astype(dtype, copy=False)
        # Whoever did not ask for a copy may take it for a view, and a write would be lost.
        host.flags.writeable = bool(copy)
        return host

    def _number(self) -> Any:
        if self._form.shape:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self._scalar().item()

    def __bool__(self) -> bool:
        if self._form.size != 1:
            raise ValueError(
                f"The truth value of an array with {self._form.size} elements is ambiguous. Use "
                "a.any() or a.all()"
            )
        return bool(self._scalar())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self._form.shape or self._form.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return self._number()

    def __round__(self, ndigits: int | None = None) -> Any:
        # A reduction gives one of these where NumPy gives a scalar, which can be rounded.
        return round(self._number(), ndigits)

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self._form.shape else format(self._scalar(), spec)

    def __repr__(self) -> str:
        return self._shown(repr)

    def __str__(self) -> str:
        return self._shown(str)

    def _shown(self, show: Any) -> str:
        """As NumPy shows it. Of an array that it would summarize, only the corners are fetched."""
        form, options = self._form, np.get_printoptions()
        edge = options["edgeitems"]
        if form.size <= options["threshold"] or not edge:
            return show(self.get())
        shape, strides, picks = [], [], []
        for extent, stride in zip(form.shape, form.strides, strict=True):
            cut = extent > 2 * edge
            shape += [2, edge] if cut else [1, extent]
            strides += [(extent - edge) * stride, stride]
            picks.append([*range(edge), 0, *range(edge, 2 * edge)] if cut else range(extent))
        corners = self._over(self._resident._view(tuple(shape), tuple(strides))).get()
        merged = [two * extent for two, extent in zip(shape[::2], shape[1::2], strict=True)]
        small = corners.reshape(merged)[np.ix_(*picks)]
        with np.printoptions(threshold=0):
            return show(small).replace(f"shape={small.shape}", f"shape={form.shape}")

    # In other libraries

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._as_argument.__cuda_array_interface__

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return self._as_argument.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._resident.__dlpack_device__()


def _is_copy(form: Form) -> bool:
    """While a plain copy is deferred, its elements can be read from the original."""
    return (
        form.operation == "cast"
        and form.operands == form.loads
        and form.loads[0].dtype == form.dtype
    )
