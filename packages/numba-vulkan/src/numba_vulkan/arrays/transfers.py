"""Moving elements between arrays of one shape and dtype, whatever their strides and places."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.arrays import layout, services
from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.current import commands_of, current, refuse_while_recording
from numba_vulkan.device.streams import Stream
from numba_vulkan.device.tracing import Kind, detours, traced

if TYPE_CHECKING:
    from numba_vulkan.arrays.array import DeviceArray

#: A host array that has to be rearranged goes through copies of at most this size.
SLAB_BYTES = 32 << 20

#: Up to this size, `fetch` is quicker than `download`.
FETCH_BYTES = 4096

#: The start and end of each range of host memory that a device can reach, by a key of its owner's.
pinned_ranges: dict[object, tuple[int, int]] = {}
#: The host arrays that streams have yet to fill.
_incoming: dict[object, tuple[np.ndarray, Stream]] = {}
_ALONE = contextlib.nullcontext()
#: The kinds of dtype between which the device converts. Others go through the host.
_NUMBERS = "biufc"


def is_recording() -> bool:
    return current.recording is not None


def is_pinned(array: np.ndarray) -> bool:
    start = array.ctypes.data
    return any(low <= start < high for low, high in list(pinned_ranges.values()))


def is_on_device(value: object) -> bool:
    return hasattr(type(value), "__cuda_ndarray__") and hasattr(value, "_storage")


def as_array(value: Any, *, writable: bool = False, dtype: Any = None) -> Any:
    """`value` as a device array or a NumPy array. `dtype` guides the reading of Python's values."""
    if is_on_device(value) and not writable:
        return value
    array: Any
    if type(value) is np.ndarray:
        array = value
    elif isinstance(value, bytes) and dtype is not None and dtype.kind == "S":
        array = None
    else:
        array = services.view_of.value(value)
    if writable and not (isinstance(array, np.ndarray) and array.flags.writeable):
        given = "a read-only one" if isinstance(array, np.ndarray) else type(value).__name__
        raise (ValueError if isinstance(array, np.ndarray) else TypeError)(
            f"expected a host array to write to, not {given}"
        )
    return np.asarray(value, dtype) if array is None else array


def turn(array: DeviceArray, stream: Stream) -> contextlib.AbstractContextManager[None]:
    """Orders the work within the block with that of a library that shares the array."""
    shared = array._storage.shared
    return _ALONE if shared is None else shared.turn(stream)


def assign(target: DeviceArray, value: Any, stream: Stream, borrow: bool = False) -> None:
    """``target[...] = value``. With `borrow`, pinned memory may be read after this returns."""
    if target._storage.readonly:
        raise ValueError("the array is read-only. Assign to its copy().")
    if type(value) is np.ndarray and _is_same_block(target, value):
        target._storage.before_write()
        stream.raw.upload(target._storage.buffer, value, target._offset, borrow=borrow)
        return
    source = as_array(value, dtype=target.dtype)
    strides = layout.broadcast_strides(source, target.shape)
    if not target.size:
        return
    if is_on_device(source) and source.device is target.device:
        spread = source._view(target.shape, strides)
        if source.dtype == target.dtype:
            copy(target, spread, stream)
            return
        if source.dtype.kind in _NUMBERS and target.dtype.kind in _NUMBERS:
            services.convert.value(target, spread, stream)
            return
        source = source.bind(stream)
    host = np.asarray(source)
    await_host(host)
    if host.shape != target.shape or 0 in host.strides:
        host = host[layout.without_repeats(host)]
    if host.size == 1 or host.dtype != target.dtype:
        _await_device(host, stream)
    host = host.astype(target.dtype, copy=False)
    stored = target[layout.without_repeats(target)] if 0 in target.strides else target
    if host.size == 1 and _fill(stored, host.tobytes(), stream):
        return
    if host.size == 1 and is_recording():
        # A number is part of the recording, as a launch's scalar argument is.
        staged = target._like(shape=())
        stream.raw.upload(staged._storage.buffer, host.tobytes())
        stream.raw.synchronize()
        assign(target, staged, stream)
    elif host.shape == stored.shape:
        upload(stored, host, stream, borrow)
    else:
        staged = target._like(shape=host.shape)
        upload(staged, host, stream, borrow)
        assign(target, staged, stream)


def _is_same_block(target: DeviceArray, source: np.ndarray) -> bool:
    """Whether the bytes can go as they are, with nothing to wait for and nobody to tell."""
    return (
        source.strides == target.strides
        and source.shape == target.shape
        and source.dtype == target.dtype
        and source.flags.forc
        and not (detours or _incoming or target._storage.shared)
    )


def _fill(target: DeviceArray, element: bytes, stream: Stream) -> bool:
    """Use the device's own fill, which repeats 4 bytes or fewer, if it can do the job."""
    pattern = next(
        (p for n in (1, 2, 4) if (p := element[:n]) * (len(element) // n) == element), b""
    )
    if not pattern or layout.packing_axes(target) is None or _is_foreign(target):
        return False
    target._storage.before_write()
    commands = commands_of(stream, target)
    with turn(target, stream), _traced("fill", stream, target):
        commands.fill(target._storage.buffer, pattern, target._offset, target.nbytes)
    return True


def upload(target: DeviceArray, source: np.ndarray, stream: Stream, borrow: bool = False) -> None:
    refuse_while_recording("copy from the host")
    await_host(source)
    axes = layout.packing_axes(target)
    if axes is None or _is_foreign(target):
        staged = target._like(layout.order_like(source))
        upload(staged, source, stream, borrow)
        copy(target, staged, stream)
        return
    target._storage.before_write()
    source = source.transpose(axes)
    # The device copies from pinned memory only what is contiguous and apart from the target.
    if not source.flags.c_contiguous or target._storage.shared:
        _await_device(source, stream)
    with turn(target, stream), _traced("upload", stream, target):
        for offset, piece in _slabs(source, target._offset):
            data = np.ascontiguousarray(piece)
            stream.raw.upload(target._storage.buffer, data, offset, borrow=borrow)


def download(target: np.ndarray, source: DeviceArray, stream: Stream, wait: bool = True) -> None:
    """Without `wait`, `target` is filled by the time the stream is synchronized."""
    refuse_while_recording("copy to the host")
    axes = layout.packing_axes(source)
    if axes is None or _is_foreign(source):
        download(target, source.copy(layout.order_like(target), stream), stream, wait)
        return
    await_host(target, but=stream)
    with turn(source, stream), _traced("download", stream, source):
        for offset, piece in _slabs(target.transpose(axes), source._offset):
            landing = piece if piece.flags.c_contiguous else np.empty(piece.shape, piece.dtype)
            receive(source._storage, offset, landing, [(piece, landing)], stream, wait)


def fetch(storage: Storage, address: int, nbytes: int, stream: Stream) -> bytes:
    """A few bytes of memory that is not shared, by the shortest way. It waits for them."""
    if detours:
        refuse_while_recording("copy to the host")
        with traced("download", stream, nbytes=nbytes):
            data = _read(storage, address - storage.address, nbytes, stream)
    else:
        data = _read(storage, address - storage.address, nbytes, stream)
    stream.device._mailboxes.deliver()
    return data


def _read(storage: Storage, offset: int, nbytes: int, stream: Stream) -> bytes:
    if (echo := storage.echo) and not offset and stream is stream.device.default_stream:
        stream.raw.synchronize()
        if (data := stream.device._echoes.read(echo, nbytes)) is not None:
            return data
    return stream.raw.read(storage.buffer, offset, nbytes)


def receive(
    storage: Storage,
    offset: int,
    landing: np.ndarray,
    scatter: list[tuple[np.ndarray, np.ndarray]],
    stream: Stream,
    wait: bool,
) -> None:
    """Download into `landing`, and from its views on to their arrays: (array, view) each."""
    keys = [object() for _ in scatter]

    def arrive() -> None:
        for key, (array, view) in zip(keys, scatter, strict=True):
            if array is not view:
                array[...] = view
            _incoming.pop(key, None)

    # The device orders what goes straight to pinned memory, and its later work would overtake
    # what the host has yet to put there.
    wait = wait or any(array is not view and is_pinned(array) for array, view in scatter)
    for key, (array, _) in zip(keys, scatter, strict=True):
        if not wait and not is_pinned(array):
            _incoming[key] = array, stream
    stream.raw.download(storage.buffer, landing, offset, wait=wait, then=arrive)


def await_host(array: np.ndarray, but: Stream | None = None) -> None:
    """Wait until no stream, but the one given, has anything left to put into `array`."""
    for key, (expected, stream) in list(_incoming.items()):
        if stream.device.closed:
            _incoming.pop(key, None)
        elif stream is not but and np.may_share_memory(array, expected):
            stream.raw.synchronize()


def _await_device(array: np.ndarray, stream: Stream) -> None:
    """Before the host reads pinned memory in the stream's stead, let the stream catch up."""
    if pinned_ranges and is_pinned(array):
        # Unlike the stream itself, an event also waits for the default stream's earlier work.
        stream.raw.event().synchronize()


def _slabs(array: np.ndarray, offset: int) -> Iterator[tuple[int, np.ndarray]]:
    """Pieces that are contiguous or small, each with its place in a packed copy of the whole."""
    if array.flags.c_contiguous or array.nbytes <= SLAB_BYTES or array.size == 1:
        yield offset, array
        return
    row = array.nbytes // len(array)
    step = max(SLAB_BYTES // row, 1)
    for start in range(0, len(array), step):
        piece = array[start : start + step] if step > 1 else array[start, ...]
        yield from _slabs(piece, offset + start * row)


def copy(target: DeviceArray, source: DeviceArray, stream: Stream) -> None:
    """Copy within a device, as if the source were read whole first."""
    if not target.size:
        return
    if 0 in target.strides:
        last = layout.without_repeats(target)
        target, source = target[last], source[last]
    axes = layout.packing_axes(target)
    alike = axes is not None and layout.is_packed(
        layout.pick(source.shape, axes), layout.pick(source.strides, axes), source.itemsize
    )
    if alike and not (_is_foreign(target) or _is_foreign(source)):
        target._storage.before_write()
        commands = commands_of(stream, target, source)
        buffers = target._storage.buffer, source._storage.buffer
        with turn(target, stream), turn(source, stream), _traced("copy", stream, target):
            commands.copy(*buffers, target.nbytes, target._offset, source._offset)
    else:
        services.copy_strided.value(
            target, source.copy(stream=stream) if source.overlaps(target) else source, stream
        )


def _is_foreign(array: DeviceArray) -> bool:
    return array._storage.foreign


def _traced(
    kind: Kind, stream: Stream, array: DeviceArray
) -> contextlib.AbstractContextManager[None]:
    return _ALONE if is_recording() else traced(kind, stream, nbytes=array.nbytes)
