"""Streams, on which work runs in order, and events, which mark a point in it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import nv_runtime
from numba_vulkan.base.handing import Handed
from numba_vulkan.device.current import current, refuse_while_recording

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Executor

    from numba_vulkan.device.devices import Device


_get_device: Handed[Callable[[Device | None], Device]] = Handed("device finder")

Callback = Callable[["Stream", int, Any], object]


class Stream:
    """Work that runs in order, alongside that of other streams.

    As in CUDA, the default stream and every other one wait for each other's earlier work.
    ``with stream:`` sends this thread's operations on `numba_vulkan.numpy` arrays to it.
    """

    #: The CUDA stream to give other libraries. Shared arrays keep their order on any of them.
    handle = ctypes.c_void_p(0)

    def __init__(self, device: Device | None = None, raw: nv_runtime.Stream | None = None) -> None:
        self.device: Device = _get_device.value(device)
        #: The stream as nv-runtime sees it.
        self.raw = raw or self.device.raw.stream(blocking=True)
        if checker := self.device._checker:
            self.raw = checker.stream(self.raw)

    def synchronize(self) -> None:
        """Wait for the work so far, show what kernels printed, and raise what one raised."""
        refuse_while_recording("wait for a stream")
        self.device._backlog.start()
        self.raw.synchronize()
        self.device._mailboxes.deliver()

    def query(self) -> bool:
        """Whether the work so far has ended."""
        self.device._backlog.start()
        done = self.raw.query()
        if done:
            self.device._mailboxes.deliver()
        return done

    @contextlib.contextmanager
    def auto_synchronize(self) -> Iterator[Stream]:
        """Synchronize when the ``with`` block ends."""
        yield self
        self.synchronize()

    def add_callback(self, callback: Callback, arg: Any = None) -> None:
        """Have another thread call ``callback(stream, status, arg)`` after the work so far.

        `status` is 0 unless the device has failed. Later work does not wait for the callback.
        """
        refuse_while_recording("add a callback")
        self.device._backlog.start()
        self._caller.submit(self._call_after, self.raw.event(), callback, arg)

    @functools.cached_property
    def _caller(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(1, "numba-vulkan-callbacks")

    def _call_after(self, mark: nv_runtime.Event, callback: Callback, arg: Any) -> None:
        status = 0
        try:
            mark.synchronize()
        except nv_runtime.VulkanError:
            status = 1
        try:
            callback(self, status, arg)
        except Exception:
            traceback.print_exc()

    def async_done(self) -> asyncio.Future[Stream]:
        """A future that gives this stream, or a kernel's exception, after the work so far."""
        import asyncio

        loop = asyncio.get_running_loop()
        future: asyncio.Future[Stream] = loop.create_future()

        def resolve(status: int) -> None:
            if future.done():
                return
            try:
                # Waiting on a failed device gives its error at once.
                self.synchronize() if status else self.device._mailboxes.deliver()
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(self)

        def wake(stream: Stream, status: int, arg: None) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(resolve, status)

        self.add_callback(wake)
        return future

    def use(self) -> Stream:
        """Send this thread's later operations on `numba_vulkan.numpy` arrays to this stream."""
        _switch(self)
        return self

    def __enter__(self) -> Stream:
        self.device._backlog.start()
        current.outer_streams += (current.stream,)
        _switch(self)
        return self

    def __exit__(self, *exception: object) -> None:
        outer, current.outer_streams = current.outer_streams[-1], current.outer_streams[:-1]
        _switch(outer)

    def __int__(self) -> int:
        return 0

    def __reduce__(self) -> NoReturn:
        raise TypeError("a stream cannot be pickled or copied. Make one in each process.")

    def __repr__(self) -> str:
        which = "Default stream" if self is self.device.default_stream else "Stream"
        return f"<{which} on {self.device.name}>"


def current_stream(device: Device | None = None) -> Stream:
    """Where this thread's array operations go, on `device` or else on the thread's own."""
    stream, device = current.stream, device or _get_device.value(None)
    return stream if stream is not None and stream.device is device else device.default_stream


def _switch(stream: Stream | None) -> None:
    try:
        for each in (current.stream, stream):
            if each is not None:
                each.device._backlog.start()
    finally:
        current.stream = stream


#: What a user may name a stream by. 0 and None are the default one.
StreamLike = Stream | int | None


class Event:
    """A point in a stream's work. One that has not been recorded counts as reached."""

    def __init__(self, timing: bool = True) -> None:
        self.timing = timing
        self._mark: tuple[Device, nv_runtime.Event] | None = None

    def record(self, stream: StreamLike = 0) -> None:
        """Move the event to the end of the stream's work so far."""
        refuse_while_recording("record an event")
        on = stream_on(None, stream)
        on.device._backlog.start()
        self._mark = on.device, on.raw.event(timing=self.timing)

    def synchronize(self) -> None:
        """Wait until the event is reached."""
        if self._mark is not None:
            device, mark = self._mark
            device._backlog.start()
            mark.synchronize()
            device._mailboxes.deliver()

    def query(self) -> bool:
        """Whether the event has been reached."""
        if self._mark is None:
            return True
        device, mark = self._mark
        device._backlog.start()
        done = mark.query()
        if done:
            device._mailboxes.deliver()
        return done

    def wait(self, stream: StreamLike = 0) -> None:
        """Make the stream's later work wait until the event is reached."""
        if self._mark is not None:
            on = stream_on(None, stream)
            on.device._backlog.start()
            on.raw.wait_for(self._mark[1])

    def elapsed_time(self, end: Event) -> float:
        """Wait for both events, and return the milliseconds from this one to `end`."""
        if self._mark is None or end._mark is None:
            raise ValueError("both events must be recorded before the time between them is read")
        return 1e3 * end._mark[1].seconds_since(self._mark[1])


def stream_on(device: Device | None, given: StreamLike) -> Stream:
    """The stream that an argument stands for, 0 and None being the default one.

    A `device` of None is the stream's, or else this thread's.
    """
    if isinstance(given, Stream):
        if device is not None and given.device is not device:
            raise ValueError(
                f"the stream belongs to {given.device}, and is used on another device, {device}. "
                "Make one there with device.stream()."
            )
        return given
    if given is None or (type(given) is int and given == 0):
        return (device or _get_device.value(None)).default_stream
    raise TypeError(f"expected a stream, or 0 for the default one, not {given!r}")
