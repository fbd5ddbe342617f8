"""The Vulkan loader, reached through raw cffi function pointers."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import itertools
import os
import sys
from collections.abc import Callable
from typing import Any

from nv_runtime.errors import DeviceLostError, NoDeviceError, OutOfMemoryError, VulkanError
from nv_runtime.settings import setting

LIBRARY_NAMES = {
    "win32": ("vulkan-1.dll",),
    # dyld searches neither Homebrew's prefix nor /usr/local. MoltenVK also works with no loader.
    "darwin": tuple(
        folder + name
        for name in ("libvulkan.1.dylib", "libvulkan.dylib", "libMoltenVK.dylib")
        for folder in ("", "/opt/homebrew/lib/", "/usr/local/lib/")
    ),
    "linux": ("libvulkan.so.1", "libvulkan.so"),
}

INSTALL_ADVICE = {
    "win32": "Install or update the driver from your GPU's vendor.",
    "darwin": "Install MoltenVK: 'brew install vulkan-loader molten-vk'.",
    "linux": (
        "Install your GPU's driver and the loader. On Debian and Ubuntu, 'apt install libvulkan1 "
        "mesa-vulkan-drivers' covers AMD, Intel and a driver that runs on the CPU."
    ),
}

DEVICE_LOST = (
    "the device was lost in {call}. The usual causes are a kernel that touched memory outside its "
    "arrays (numba-vulkan's boundscheck=True finds those) and the system's watchdog, which ends "
    "kernels that run for seconds. Its buffers are gone: close it and open it again."
)


def _declarations() -> Any:
    # Importing `vulkan` takes 30 ms and fails without a loader. Its declarations do neither.
    package = importlib.util.find_spec("vulkan")
    folders = list(package.submodule_search_locations or ()) if package else []
    spec = importlib.machinery.PathFinder.find_spec("_vulkancache", folders)
    if spec is None or spec.loader is None:
        raise ImportError("nv_runtime needs the package 'vulkan': pip install vulkan")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ffi


ffi = _declarations()
NULL = ffi.NULL


class _Constants:
    """Vulkan's enumerants, without their prefix."""

    def __getattr__(self, name: str) -> int:
        if not name.isupper():
            raise AttributeError(name)
        value: int = ffi.integer_const("VK_" + name)
        setattr(self, name, value)
        return value


VK = _Constants()


@functools.cache
def _structure_types() -> dict[str, int]:
    return {
        name.removeprefix("VK_STRUCTURE_TYPE_").replace("_", ""): value
        for name, value in ffi.typeof("VkStructureType").relements.items()
    }


def struct(name: str, /, **members: Any) -> Any:
    """A pointer to a new ``Vk<name>``, with its ``sType`` set and all it points to kept alive."""
    structure_type = _structure_types().get(name.upper())
    if structure_type is not None:
        members.setdefault("sType", structure_type)
    return ffi.gc(ffi.new(f"Vk{name}*", members), lambda _: members)


def chain(*structs: Any) -> Any:
    """Link structures through ``pNext``, and return the first."""
    for first, second in itertools.pairwise(structs):
        first.pNext = second
    return ffi.gc(structs[0], lambda _: structs)


def strings(texts: list[str]) -> Any:
    """An array of C strings."""
    items = [ffi.new("char[]", text.encode()) for text in texts]
    return ffi.gc(ffi.new("char*[]", items), lambda _: items)


def text(characters: Any) -> str:
    return str(ffi.string(characters).decode(errors="replace"))


def error_for(result: int, call: str) -> VulkanError:
    """The exception for a negative ``VkResult``."""
    if result == VK.ERROR_DEVICE_LOST:
        return DeviceLostError(DEVICE_LOST.format(call=call))
    name = ffi.string(ffi.cast("VkResult", result))
    if name.startswith("VK_ERROR_OUT_OF") or result == VK.ERROR_TOO_MANY_OBJECTS:
        return OutOfMemoryError(f"{call} ran out of memory ({name}). Free some buffers.")
    return VulkanError(f"{call} failed with {name}.")


class Functions:
    """The commands of an instance or a device, as attributes under their C names."""

    def __init__(self, lookup: Callable[[Any, bytes], Any], owner: Any) -> None:
        self._lookup = lookup
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("vk"):
            raise AttributeError(name)
        function = self.load(name)
        setattr(self, name, function)
        return function

    def load(self, name: str) -> Any:
        address = self._lookup(self._owner, name.encode())
        if not address:
            raise NoDeviceError(f"this Vulkan installation lacks {name}. {install_advice()}")
        return ffi.cast("PFN_" + name, address)

    def call(self, name: str, *arguments: Any) -> None:
        """Call a command that returns a ``VkResult``, and raise if it failed."""
        result = getattr(self, name)(*arguments)
        if result is not None and result < 0:
            raise error_for(result, name)

    def enumerate(self, name: str, item: str, *arguments: Any) -> Any:
        """The array of `item` that a command gives when it is called twice."""
        count = ffi.new("uint32_t*")
        self.call(name, *arguments, count, NULL)
        items = ffi.new(item + "[]", count[0])
        self.call(name, *arguments, count, items)
        return ffi.new(item + "[]", list(items[0 : count[0]]))


def install_advice() -> str:
    return INSTALL_ADVICE.get(sys.platform, INSTALL_ADVICE["linux"])


def open_library() -> Any:
    """The loader's shared library."""
    chosen = setting("NV_RUNTIME_LOADER")
    names = (chosen,) if chosen else LIBRARY_NAMES.get(sys.platform, LIBRARY_NAMES["linux"])
    for name in names:
        try:
            # Drivers leave threads and exit handlers behind, so the library is never unloaded.
            return ffi.dlopen(name, getattr(os, "RTLD_NODELETE", 0))
        except OSError:
            continue
    raise NoDeviceError(f"found no Vulkan loader (tried {', '.join(names)}). {install_advice()}")
