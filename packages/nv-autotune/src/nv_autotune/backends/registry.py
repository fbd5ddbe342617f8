"""Finds the back end of an array, of a name, or of the libraries that some code uses."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias, TypeVar

from nv_autotune.backends.cuda import CupyBackend, NumbaCudaBackend
from nv_autotune.backends.host import HostBackend
from nv_autotune.backends.opencl import OpenCLBackend, queue_of
from nv_autotune.backends.protocol import Backend
from nv_autotune.backends.pytorch import TorchBackend
from nv_autotune.errors import INTERNAL

#: What ``backend=`` takes: a name, a class, or an instance, which also fixes the device.
BackendOption: TypeAlias = str | type[Backend] | Backend
B = TypeVar("B", bound=type[Backend])

_BACKENDS: list[type[Backend]] = [
    CupyBackend,
    NumbaCudaBackend,
    TorchBackend,
    OpenCLBackend,
    HostBackend,
]


class _Owners(dict[type, "type[Backend] | None"]):
    def __missing__(self, kind: type) -> type[Backend] | None:
        _load_plugins(base.__module__ for base in kind.__mro__)
        owner = self[kind] = next((b for b in _BACKENDS if b.handles(kind)), None)
        return owner


#: The back end whose arrays are of a given class, or None.
OWNERS = _Owners()


def register_backend(backend: B) -> B:
    """Makes a `Backend` subclass known, ahead of those known so far. Usable as a decorator."""
    if not (isinstance(backend, type) and issubclass(backend, Backend)):
        raise TypeError(f"expected a subclass of Backend, not {backend!r}")
    if backend not in _BACKENDS:
        _BACKENDS.insert(0, backend)
        INTERNAL.update(backend.internals)
        OWNERS.clear()
    return backend


@functools.cache
def _plugins() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group="nv_autotune.backends")}


def _load_plugins(modules: Iterable[str]) -> None:
    """Registers the back ends of installed packages. An entry point is named after its package."""
    for package in {module.partition(".")[0] for module in modules}:
        foreign = package != "numpy" and package not in sys.stdlib_module_names
        if foreign and package in _plugins():
            register_backend(_plugins()[package].load())


def parts_of(value: Any) -> list[Any]:
    """What a kernel is made of, according to the back end that knows it. Else nothing."""
    if isinstance(value, type) or OWNERS[type(value)]:  # This also loads its library's plugin.
        return []
    return next(filter(None, (backend.parts_of(value) for backend in _BACKENDS)), [])


def is_internal(package: str) -> bool:
    """Whether a package is the tuner's or a back end's own machinery."""
    if package not in INTERNAL:
        _load_plugins([package])
    return package in INTERNAL


def resolve(option: BackendOption) -> type[Backend] | Backend:
    if isinstance(option, Backend) or (isinstance(option, type) and issubclass(option, Backend)):
        return option
    if all(backend.name != option for backend in _BACKENDS):
        _load_plugins(_plugins())
    for backend in _BACKENDS:
        if backend.name == option:
            return backend
    names = ", ".join(sorted({repr(backend.name) for backend in _BACKENDS}))
    raise ValueError(f"unknown back end {option!r}: give a Backend, or one of {names}")


def backends_using(modules: Iterable[str]) -> list[type[Backend]]:
    """The back ends to whose libraries any of the named modules belongs."""
    dotted = [f"{module}." for module in modules]
    _load_plugins(dotted)
    return [
        backend
        for backend in _BACKENDS
        if any(name.startswith(f"{library}.") for library in backend.libraries for name in dotted)
    ]


def likely_backend(modules: Iterable[str]) -> type[Backend]:
    """The back end that code using these modules runs on, as far as that can be told."""
    for backend in backends_using(modules):
        with contextlib.suppress(Exception):  # The library has no current device, or none at all.
            backend.current_device()
            return backend
    return HostBackend


def on_queue(kind: type[Backend], device: Any, queues: Collection[Any]) -> Backend:
    """Opens a back end, but that of the only one of `queues` if nothing has said more.

    OpenCL has no current device, and the host's clock would time only the enqueueing.
    """
    undecided = kind is HostBackend or (kind is OpenCLBackend and queue_of(device) is None)
    return OpenCLBackend(*queues) if undecided and len(queues) == 1 else kind(device)


def owner_of(array: Any, preferred: Backend) -> Backend:
    """The back end that saves and restores `array`: `preferred`, if it is able to."""
    if preferred.handles(type(array)):
        device = preferred.device_of(array)
        if device == preferred.device or isinstance(preferred, OpenCLBackend):
            return preferred
        return type(preferred)(device)
    owner = OWNERS[type(array)]
    assert owner is not None
    return owner(owner.device_of(array))
