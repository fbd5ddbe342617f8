"""Putting elementwise work off, so that a whole expression becomes one kernel.

A deferred array holds an expression over memory that exists, and never over another deferred array:
it takes a copy of that one's expression. `device.backlog` starts it before that memory changes.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np

from numba_vulkan.algorithms.elementwise import forms, running
from numba_vulkan.algorithms.elementwise.calls import called
from numba_vulkan.algorithms.elementwise.expressions import (
    Expression,
    Number,
    applied,
    reformed,
    replaced,
)
from numba_vulkan.algorithms.elementwise.forms import Form
from numba_vulkan.algorithms.elementwise.promotion import USUAL, Elementwise, Rules
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.storage import Storage
from numba_vulkan.device.backlog import lock
from numba_vulkan.device.current import current, recorded_in
from numba_vulkan.device.devices import Device, get_device
from numba_vulkan.device.recording import Recording
from numba_vulkan.device.streams import Stream, current_stream
from numba_vulkan.device.tracing import detours
from numba_vulkan.numpy import uploading

#: Larger expressions take long to compile, and gain little more.
MOST_NODES = 80
MOST_WEIGHT = 500
#: An operand that is heavier is computed first, where it would be computed anew for each repeat.
_MOST_REPEATED = 10
_MOST_WAITING = 64
#: How many others' memory one deferred array may keep alive. Small operands are not counted.
_MOST_HELD = 12
_NOTABLE_BYTES = 1 << 20

_NOT_KEPT = (
    "this array was taken for a temporary of an in-place operation, and has not been kept. "
    "Give it a name first, or pass it to evaluate()."
)
_NUMBERS = frozenset(
    {bool, int, float, complex, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFDmM")}
)


class Waiting:
    """Where a deferred array's work is to go, and how its expression has been used."""

    __slots__ = ("array", "costly", "parts", "recording", "spent", "stream")

    def __init__(self, array: Deferrable, stream: Stream, parts: tuple[Waiting, ...]) -> None:
        self.array: weakref.ref[Any] = weakref.ref(array)
        self.stream = stream
        self.recording: Recording | None = current.recording if detours else None
        #: Those of the deferred arrays whose expressions it has copied.
        self.parts = parts
        #: Its own has been copied, and is worth computing only once.
        self.costly = False
        #: A kernel has computed it on the way to something else, so the next use keeps the result.
        self.spent = False


class Deferrable(Expression):
    """An array that is either a plain load, or waiting to be computed."""

    __slots__ = ("__weakref__", "_waiting", "device")

    device: Device
    _waiting: Waiting | None

    @classmethod
    def _over(cls, array: DeviceArray) -> Self:
        form = forms.load(array.dtype, array.shape, array.strides, array.address)
        self = object.__new__(cls)
        self._form, self._storages, self._addresses = form, (array._storage,), (array.address,)
        self._numbers, self.device, self._waiting = (), array.device, None
        return self

    @classmethod
    def _of(cls, expression: Expression, device: Device) -> Self:
        self = object.__new__(cls)
        self._become(expression)
        self.device, self._waiting = device, None
        return self

    def _become(self, expression: Expression) -> None:
        self._form, self._storages = expression._form, expression._storages
        self._addresses, self._numbers = expression._addresses, expression._numbers

    def _start(self) -> None:
        """Queue the work, if there is any. If that fails, the array is as it was."""
        if self._waiting is None:
            return
        with lock:
            if (waiting := self._waiting) is None:
                return
            if waiting.parts:
                self._start_common_parts(waiting)
            device, stream, form = self.device, waiting.stream, self._form.stored
            try:
                storage = Storage.allocate(device, form.nbytes)
            except MemoryError as error:
                if self._waiting is None:  # Making room has started it.
                    return
                error.add_note(
                    f"The memory is for an array of shape {form.shape} and dtype {form.dtype}, "
                    "whose work had been put off. Until that array is deleted or there is room, "
                    "every wait tries again."
                )
                raise
            if self._waiting is None:
                return
            if id(self) not in device._backlog.items:
                raise RuntimeError(_NOT_KEPT)
            if detours or waiting.recording:
                with recorded_in(waiting.recording):
                    running.launch(self, form, storage, storage.address, stream)
            else:
                running.launch(self, form, storage, storage.address, stream)
            copied = reformed(self, self._form) if waiting.costly else None
            self._form, self._storages, self._addresses = form, (storage,), (storage.address,)
            self._numbers, self._waiting = (), None
            device._backlog.items.pop(id(self), None)
            if waiting.parts:
                spend(waiting.parts)
            if copied is not None:
                for user in _users(waiting):
                    storage.watched = True
                    user._become(replaced(user, copied, self))
            if stream is not device.default_stream and stream is not current.stream:
                # Another thread's work is late on its stream. Every stream follows the default one.
                device.default_stream.raw.wait_for(stream.raw)

    def _start_common_parts(self, waiting: Waiting) -> None:
        """A costly value that another array needs too is computed first, and then read by both."""
        for part in waiting.parts:
            array = part.array() if part.costly else None
            if array is not None and array._waiting is part and len(_users(part)) > 1:
                array._start()

    def _lend(self, stream: Stream) -> tuple[Waiting, ...]:
        """Get ready to have the expression copied for work on `stream`. The lock must be held."""
        if (waiting := self._waiting) is None:
            return ()
        moved = waiting.stream is not stream or waiting.recording is not current.recording
        if waiting.spent or moved:
            self._start()
            return ()
        waiting.costly = self._form.weight >= forms.FUNCTION_WEIGHT
        return (waiting, *waiting.parts)

    def _wait(self, stream: Stream, parts: tuple[Waiting, ...]) -> None:
        """Join the backlog, unless others can write to the operands unseen. It needs the lock."""
        held, backlog = 0, self.device._backlog
        for storage in self._storages:
            if storage.shared is not None:
                self._become(running.computed(self, stream))
                return
            storage.watched = True
            held += storage.nbytes
        waiting = Waiting(self, stream, parts)
        backlog.items[id(self)], self._waiting = waiting.array, waiting
        if held > _NOTABLE_BYTES:
            backlog.held += held
            if len(self._storages) > _MOST_HELD < len(set(self._storages)):
                self._start()
        if backlog.held > backlog.most_held or len(backlog.items) > _MOST_WAITING:
            backlog.thin_out(_MOST_WAITING * 3 // 4)


D = TypeVar("D", bound=Deferrable)


def _users(part: Waiting) -> list[Deferrable]:
    """The deferred arrays that hold a copy of this one's expression."""
    waiting = cast("list[Deferrable]", part.stream.device._backlog.alive())
    return [array for array in waiting if array._waiting and part in array._waiting.parts]


def spend(parts: tuple[Waiting, ...]) -> None:
    for part in parts:
        part.spent = True


def admitted(kind: type[D], operands: Sequence[Any]) -> tuple[Sequence[D | Number], Stream]:
    """The operands as arrays of one device and numbers, and the stream to work on.

    What lies on the host is copied now, since it may change later.
    """
    device, ready = None, True
    for x in operands:
        if isinstance(x, kind):
            if device is not x.device:
                device = x.device if device is None else _refuse_mixture(device, x.device)
        elif type(x) not in _NUMBERS:
            ready = False
    if not ready:
        device = device or next((x.device for x in operands if isinstance(x, DeviceArray)), None)
        return admitted(kind, [_admit(kind, x, current_stream(device)) for x in operands])
    stream = current.stream
    device = device or get_device()
    return operands, stream if stream and stream.device is device else device.default_stream


def _admit(kind: type[D], x: Any, stream: Stream) -> D | Number:
    if isinstance(x, kind) or type(x) in _NUMBERS:
        return x
    array = uploading.described(x, None, stream)
    if isinstance(array, DeviceArray):
        return kind._over(array)
    if not array.ndim and array.dtype.type in _NUMBERS:
        return array[()]
    return kind._over(uploading.uploaded(array, stream))


def _refuse_mixture(one: Device, other: Device) -> Device:
    raise ValueError(
        f"one array is on {one}, and another on {other}. Move one of them with to_device()."
    )


def fused(
    kind: type[D],
    operation: Elementwise,
    operands: Sequence[D | Number],
    stream: Stream,
    rules: Rules = USUAL,
) -> tuple[D, tuple[Waiting, ...]]:
    """An expression that is not in the backlog, and its parts. The lock must be held."""
    parts: tuple[Waiting, ...] = ()
    for x in operands:
        if isinstance(x, kind) and x._waiting is not None:
            parts += x._lend(stream)
    result = called(operation, operands, kind, rules)
    result.device, result._waiting = stream.device, None
    if not parts:
        return result, parts
    form = result._form
    if _is_unwieldy(form):
        # Starting all of it makes a loop come back to the same few expressions.
        stream.device._backlog.start()
    elif form.repeated_weight > _MOST_REPEATED:
        costly = [x for x in operands if isinstance(x, kind) and _is_costly_within(x._form, form)]
        if not costly:
            return result, parts
        for x in costly:
            x._start()
    else:
        return result, parts
    return fused(kind, operation, operands, stream, rules)


def _is_unwieldy(form: Form) -> bool:
    return form.nodes > MOST_NODES or form.weight > MOST_WEIGHT


def _is_costly_within(operand: Form, form: Form) -> bool:
    return operand.size < form.size and operand.weight > _MOST_REPEATED


def defer(kind: type[D], operation: Elementwise, given: Sequence[Any], rules: Rules = USUAL) -> D:
    """The result of an operation, whose work is put off."""
    operands, stream = admitted(kind, given)
    with lock:
        result, parts = fused(kind, operation, operands, stream, rules)
        result._wait(stream, parts)
    return result


def defer_pair(operation: np.ufunc, a: D, b: D) -> D:
    """The same for two arrays of one type, in two thirds of the time if neither is deferred."""
    with lock:
        device, stream = a.device, current.stream
        if a._waiting or b._waiting or b.device is not device:
            return defer(type(a), operation, (a, b))
        result = applied(operation, (a, b), type(a))
        result.device, result._waiting = device, None
        result._wait(stream if stream and stream.device is device else device.default_stream, ())
    return result


def generate(kind: type[D], expression: Expression, device: Device) -> D:
    """A deferred array for an expression that reads no deferred one."""
    result = kind._of(expression, device)
    with lock:
        result._wait(current_stream(device), ())
    return result


def rearranged(array: D, like: Form) -> D:
    """A deferred copy, converted and broadcast to the dtype, shape and strides of `like`."""
    stream = current_stream(array.device)
    with lock:
        if _is_unwieldy(array._form) or _is_costly_within(array._form, like):
            array._start()
        parts = array._lend(stream)
        result = array._of(reformed(array, forms.arranged(array._form, like)), array.device)
        result._wait(stream, parts)
    return result


def detach(view: D) -> D:
    """Turn a view, which nothing else refers to yet, into a deferred copy of what it shows."""
    view._form = forms.arranged(view._form, view._form)
    for name in ("base", "_writeable"):
        vars(view).pop(name, None)
    with lock:
        view._wait(current_stream(view.device), ())
    return view


def taken(array: Deferrable, stream: Stream) -> Expression:
    """The array's expression, for a kernel that is launched before the lock is let go."""
    if (waiting := array._waiting) is not None:
        if waiting.costly and _users(waiting):
            array._start()
        array._start_common_parts(waiting)
        spend(array._lend(stream))
    # Starting what else the kernel needs may change the array.
    return array if waiting is None else reformed(array, array._form)


def overwrite(
    target: Deferrable,
    source: Expression,
    parts: tuple[Waiting, ...],
    stream: Stream,
    temporary: Deferrable | None = None,
) -> None:
    """``target[...] = source``, with the lock held. Nothing but `source` needs `temporary`."""
    waiting = target._waiting
    if waiting and waiting.stream is stream and waiting.recording is current.recording:
        # It has no memory yet, and so no views: it can simply stand for something else.
        form = forms.arranged(source._form, target._form)
        if not _is_unwieldy(form) and not running.is_shared(source._storages):
            target._become(reformed(source, form))
            target._wait(stream, parts)
            return
    source = reformed(source, source._form)
    target._start()
    if temporary is not None and temporary._waiting is not None:
        temporary.device._backlog.items.pop(id(temporary), None)
        temporary._waiting.spent = True
    running.store(target, source, stream)
    spend(parts)
