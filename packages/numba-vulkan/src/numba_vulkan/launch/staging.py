"""Sorting a launch's arguments: those that go as they are, are copied, or are refused."""

from __future__ import annotations

import enum
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numba.core import errors

from numba_vulkan.arrays import DeviceArray, DeviceRecord, MappedArray
from numba_vulkan.arrays.interop.views import view_of
from numba_vulkan.arrays.kinds import element_of
from numba_vulkan.arrays.storage import plain_dtype
from numba_vulkan.base.parameters import flatten
from numba_vulkan.device.current import refuse_while_recording
from numba_vulkan.device.streams import Stream
from numba_vulkan.launch import arguments
from numba_vulkan.launch.arguments import Path
from numba_vulkan.launch.clusters import Visitor, clusters

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher


#: What needs no asking Numba whether a kernel can take it: numbers, and the codes of dtypes.
_NUMBERS = (float, complex, np.float32, np.integer, np.bool_, enum.Enum)
_EVERYDAY = "?bBhHiIlLqQefdFD"


class Hint:
    """Wraps a host array to say which ways it need be copied."""

    copy_in: ClassVar[bool] = True
    copy_out: ClassVar[bool] = True

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def _numba_type_(self) -> Any:
        return arguments.typeof(self.value)


class Staging:
    """One launch's arguments. In `args`, every array is in the device's memory."""

    def __init__(self, dispatcher: VulkanDispatcher, args: tuple[Any, ...], stream: Stream) -> None:
        self._dispatcher = dispatcher
        self.hosts: list[Visitor] = []
        self._foreign: list[Visitor] = []
        #: The device arrays whose memory something else reaches too.
        self._shared: dict[Path, DeviceArray] = {}
        changes: dict[Path, Any] = {}
        for path, value in arguments.leaves(args):
            try:
                if (resident := self._admit(path, value)) is not value:
                    changes[path] = resident
            except (TypeError, OverflowError, BufferError, errors.NumbaTypeError) as error:
                raise _naming(error, dispatcher, path) from None

        if self.hosts or self._foreign:
            refuse_while_recording("pass arrays of the host or of another library")
        self._clusters = clusters(self.hosts, self._foreign, stream)
        self._refuse_hidden_overlap()
        changes |= {visitor.path: visitor.copy for visitor in self.hosts + self._foreign}
        self.args: tuple[Any, ...] = arguments.replaced(args, changes) if changes else args

    def _admit(self, path: Path, value: Any) -> Any:
        """What the kernel gets in place of `value`, unless a visitor's copy does."""
        hint = value if isinstance(value, Hint) else Hint
        value = value.value if isinstance(value, Hint) else value
        if isinstance(value, _NUMBERS) or (type(value) is int and abs(value) < 2**63):
            return value
        if isinstance(value, MappedArray) and (mapped := value.on_device()) is not None:
            value = mapped
        array = value if isinstance(value, DeviceArray) else view_of(value)
        if array is None:
            _check_scalar(value)
            return value
        if (dtype := plain_dtype(array.dtype)).char not in _EVERYDAY:
            element_of(dtype)
        ways = {"copy_in": hint.copy_in, "copy_out": hint.copy_out}
        if isinstance(array, np.ndarray):
            record, readonly = isinstance(value, np.void), not array.flags.writeable
            self.hosts.append(Visitor(path, array, array.ctypes.data, record, readonly, **ways))
        elif array._storage.foreign:
            record, readonly = isinstance(array, DeviceRecord), array._storage.readonly
            self._foreign.append(Visitor(path, array, array.address, record, readonly, **ways))
        elif array._storage.shared:
            self._shared[path] = array
        return array

    def _refuse_hidden_overlap(self) -> None:
        for path, array in self._shared.items():
            space, start, end = array._span
            for visitor in self.hosts if space == "host" else ():
                copied = visitor.copy_out and not visitor.copy._storage.shared
                if copied and max(start, visitor.start) < min(end, visitor.end):
                    name, other = (
                        arguments.label(self._dispatcher, p) for p in (visitor.path, path)
                    )
                    raise ValueError(
                        f"{name} is only partly mapped, and overlaps {other}. Map all of it, or "
                        "pass a copy."
                    )

    def readonly(self) -> list[Visitor]:
        return [visitor for visitor in self.hosts + self._foreign if visitor.readonly]

    def bring(self, written: Collection[Path]) -> None:
        frozen = [visitor.path for visitor in self.readonly() if visitor.copy_out]
        frozen += [path for path, array in self._shared.items() if array._storage.readonly]
        for path in frozen:
            if path in written:
                name = arguments.label(self._dispatcher, path)
                raise ValueError(f"{name} is read-only, and the kernel writes to it. Pass a copy.")
        for cluster in self._clusters:
            if cluster.nbytes and any(visitor.copy_in for visitor in cluster.visitors):
                cluster.bring()

    def send_back(self, written: Collection[Path], wait: bool) -> None:
        for cluster in self._clusters:
            changed = [v for v in cluster.visitors if v.copy_out and v.path in written]
            if changed and cluster.nbytes:
                cluster.send_back(changed, wait)


def _check_scalar(value: Any) -> None:
    try:
        flatten([arguments.typeof(value)])
    except (TypeError, ValueError, errors.NumbaError):
        remedy = "Make it an array with np.asarray." if isinstance(value, list) else ""
        raise TypeError(
            f"a kernel takes arrays, numbers, records and tuples of them, not a "
            f"{type(value).__name__}. {remedy}".strip()
        ) from None


def _naming(error: Exception, dispatcher: VulkanDispatcher, path: Sequence[int]) -> Exception:
    kind = type(error) if isinstance(error, OverflowError | errors.NumbaTypeError) else TypeError
    return kind(f"{arguments.label(dispatcher, tuple(path))}: {error}")
