"""``cache=True``: finds a kernel on disk, or compiles it and leaves it there."""

from __future__ import annotations

import dataclasses
import json
import operator
from typing import TYPE_CHECKING

import numba

from numba_vulkan.base import cache, settings
from numba_vulkan.kernels.caching.encoding import Uncacheable, decode, encode
from numba_vulkan.kernels.caching.fingerprint import Fingerprint
from numba_vulkan.kernels.caching.lowered import packed, unpacked
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.compiling import compile_kernel
from numba_vulkan.kernels.specialization import Specialization

if TYPE_CHECKING:
    from numba_vulkan.arrays import DeviceArray
    from numba_vulkan.frontend.translation.pipeline import VulkanCompileResult
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

_STORED = ("shader", "symbols", "raises", "lines", "cautions")


@dataclasses.dataclass
class Capture:
    """A kernel for one tuple of argument types, with the values that it captured at first use."""

    digest: str
    #: What entries refer to by position.
    device_arrays: list[DeviceArray]
    classes: list[type]
    files: list[str]
    #: Those of `files` whose code the digest does not cover. See `Fingerprint.doubtful`.
    doubtful: set[str]
    result: VulkanCompileResult | None = None
    #: Numba's output as `lowered` packs it, and `files` as the process that made it knew them.
    lowered: tuple[str, list[str]] | None = None

    @classmethod
    def now(cls, dispatcher: VulkanDispatcher, spec: Specialization) -> Capture | None:
        """None if the kernel reaches something that another process could not recognise."""
        numba.config.reload_config()
        key = Fingerprint()
        key.note(cache.toolchain(), numba.config.BOUNDSCHECK, dispatcher.targetdescr.name)
        try:
            key.add((dispatcher, spec.argtypes))
        except Uncacheable:
            return None
        return cls(key.hexdigest(), key.device_arrays, key.classes, key.files, key.doubtful)

    def holds(self, now: Capture | None) -> bool:
        """Whether the kernel would still capture the same values."""
        if now is None or now.digest != self.digest:
            return False
        return all(map(operator.is_, now.device_arrays, self.device_arrays))


def cached_kernel(dispatcher: VulkanDispatcher, spec: Specialization) -> CompiledKernel:
    """Like `compile_kernel`. What cannot be cached is compiled each time."""
    known = dispatcher._captures
    if (which := (spec.mode, spec.argtypes)) not in known:
        known[which] = Capture.now(dispatcher, spec) if settings.cache_folder() else None
    if (capture := known[which]) is None:
        return compile_kernel(dispatcher, spec)

    key = Fingerprint()
    key.add((capture.digest, dataclasses.replace(spec, argtypes=())))
    path = cache.entry(key.hexdigest(), "kernel")
    if path and (kernel := _load(cache.load(path), key, capture, dispatcher, spec)):
        return kernel

    try:
        result = _result(capture, dispatcher, spec)
    except BaseException:
        del known[which]  # The user may now mend a global, and try again.
        raise
    kernel = compile_kernel(dispatcher, spec, result)
    try:
        data = _entry(key, capture, result, kernel)
    except Uncacheable:
        return kernel
    if capture.lowered and capture.lowered[1] != capture.files:  # Its lines are of another folder.
        kernel = _load(data, key, capture, dispatcher, spec) or kernel
    if path:
        cache.store(path, data)
    return kernel


def _result(
    capture: Capture, dispatcher: VulkanDispatcher, spec: Specialization
) -> VulkanCompileResult:
    """Numba's output, with the values that the key stands for."""
    if capture.result is None:
        if capture.lowered is None or capture.holds(Capture.now(dispatcher, spec)):
            capture.result = dispatcher.compile_from_scratch(spec.mode, spec.argtypes)
            capture.lowered = None
        else:
            found = capture.device_arrays, capture.classes
            capture.result = unpacked(capture.lowered[0], dispatcher, spec, *found)
    return capture.result


def _load(
    data: bytes | None,
    key: Fingerprint,
    capture: Capture,
    dispatcher: VulkanDispatcher,
    spec: Specialization,
) -> CompiledKernel | None:
    try:
        if data is None or (entry := json.loads(data))["key"] != key.hexdigest():
            return None
        moved = dict(zip(entry["files"], capture.files, strict=True))
        parts = {name: decode(entry[name], capture.classes, moved) for name in _STORED}
        parts["captured"] = {k: capture.device_arrays[at] for k, at in entry["captured"].items()}
        if capture.result is None:
            capture.lowered = entry["lowered"], entry["files"]
    except (ValueError, TypeError, LookupError, AttributeError):
        return None
    return CompiledKernel.registered(dispatcher, specialization=spec, **parts)


def _entry(
    key: Fingerprint, capture: Capture, result: VulkanCompileResult, kernel: CompiledKernel
) -> bytes:
    libraries = result.library.closure()
    positions = {id(array): at for at, array in enumerate(capture.device_arrays)}
    if any(id(a) not in positions for library in libraries for a in library.captured.values()):
        raise Uncacheable("no name in the kernel leads to one of its device arrays")
    if any(library.user_files - (set(capture.files) - capture.doubtful) for library in libraries):
        raise Uncacheable("the kernel uses code that the key does not cover")
    capture.lowered = capture.lowered or (packed(result, positions), capture.files)
    entry = {
        "key": key.hexdigest(),
        "lowered": capture.lowered[0],
        "files": capture.lowered[1],
        "captured": {name: positions[id(array)] for name, array in kernel.captured.items()},
        **{name: encode(getattr(kernel, name)) for name in _STORED},
    }
    return json.dumps(entry).encode()
