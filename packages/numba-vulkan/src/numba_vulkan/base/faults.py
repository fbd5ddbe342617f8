"""Exceptions raised on the device: what each code stands for, and how it reaches Python."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numba_vulkan.base.errors import Place, describe, places

if TYPE_CHECKING:
    from nv_compiler import Fault

#: How many values a failing thread can report.
MAX_VALUES = 4


@dataclass(frozen=True)
class DeviceValue:
    """An argument of an exception that is known only when the kernel runs."""

    #: The character of :mod:`struct` that reads the value from its 64 bits.
    format: str

    def decode(self, bits: int) -> Any:
        from nv_runtime.exported.status import reported_value

        return reported_value(self.format, bits)


@dataclass(frozen=True)
class Raise:
    """One ``raise`` in a kernel."""

    exception: type[BaseException]
    args: tuple[Any, ...] = ()
    #: The first argument is a template for `str.format`, and the others fill it.
    templated: bool = False

    def instantiate(self, values: Sequence[int] | None) -> BaseException:
        from nv_runtime.exported.status import filled

        pending = iter(values or ())
        args = [
            (arg.decode(next(pending)) if values else "?") if isinstance(arg, DeviceValue) else arg
            for arg in self.args
        ]
        return self.exception(*([filled(args[0], args[1:])] if self.templated else args))


@dataclass(frozen=True)
class Stop:
    """Where a kernel stopped. `thread` and `group` are None if the device's status is not given."""

    file: str
    line: int
    function: str
    thread: tuple[int, ...] | None
    group: tuple[int, ...] | None


#: Rewords an exception, or drops it by returning None.
Filter = Callable[[BaseException, Stop], BaseException | None]

DEADLOCK = (
    "threads wait for each other at different barriers or warp operations. Let all the lanes in a "
    "mask reach the same operation."
)
_DEVICE_FAULTS = {
    "loop_cap": Raise(
        RuntimeError,
        (
            "the driver's loop cap ended a loop early: older lavapipe stops a thread after 65,535 "
            "iterations in all. Give each thread less work, or use a newer Mesa or a GPU.",
        ),
    ),
    "deadlock": Raise(RuntimeError, (DEADLOCK,)),
}


@dataclass(frozen=True)
class _Site:
    kernel: str
    raised: Raise
    fault: Fault
    filter: Filter | None


_sites: list[_Site] = []  # Code 0 means that nothing failed, so code n is at n - 1.
_lock = threading.Lock()


def raised_by(fault: Fault, raises: Mapping[str, Raise]) -> Raise:
    return raises[fault.key] if fault.kind == "raise" else _DEVICE_FAULTS[fault.kind]


def register(
    kernel: str, faults: Sequence[Fault], raises: Mapping[str, Raise], filter: Filter | None = None
) -> int:
    """Give a kernel's faults consecutive codes, and return the first."""
    sites = [
        _Site(kernel, raised_by(fault, raises), fault, filter if fault.kind == "raise" else None)
        for fault in faults
    ]
    with _lock:
        _sites.extend(sites)
        return len(_sites) - len(sites) + 1


def kernel_name(code: int) -> str:
    """The kernel that `code` belongs to."""
    return _sites[code - 1].kernel if 0 < code <= len(_sites) else "<unknown>"


def kernel_error(
    name: str, code: int, asynchronous: bool = False, *, status: Sequence[int] | None = None
) -> BaseException | None:
    """The exception for `code`, or None if the kernel's dispatcher drops it."""
    if not 0 < code <= len(_sites):
        return RuntimeError(f"kernel '{name}' stopped with the unknown error code {code}")
    site = _sites[code - 1]
    group, thread = (tuple(status[2:5]), tuple(status[5:8])) if status else (None, None)
    error: BaseException | None = site.raised.instantiate(status[8:] if status else None)
    stack = site.fault.stack
    if site.filter is not None and error is not None:
        at = (stack[0].file, stack[0].line, stack[0].function) if stack else ("", 0, name)
        error = site.filter(error, Stop(*at, thread, group))
    if error is not None:
        error.add_note(_note(name, places(stack), thread, group, asynchronous))
    return error


def _note(
    name: str, stack: Sequence[Place], thread: object, group: object, asynchronous: bool
) -> str:
    by = f" by thread {thread} of group {group}" if thread else ""
    late = "It comes from an earlier launch, which ran asynchronously." if asynchronous else ""
    return describe(f"Raised in kernel '{name}'{by}", stack, late)


def raise_kernel_error(
    name: str, code: int, asynchronous: bool = False, *, status: Sequence[int] | None = None
) -> None:
    """Raise the exception registered for `code`, with a note on where in kernel `name` it arose.

    `status` is the device's status block, unpacked. It adds the thread, and the arguments of the
    exception that the kernel computed.
    """
    error = kernel_error(name, code, asynchronous, status=status)
    if error is not None:
        raise error
