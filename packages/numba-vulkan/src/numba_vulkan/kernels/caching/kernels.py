"""Finds a kernel on disk, or compiles it and leaves it there."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import llvmlite
import numba
import numpy as np

import nv_compiler
from numba_vulkan.base import settings
from numba_vulkan.base.files import read_checked, write_checked
from numba_vulkan.kernels.caching.encoding import decode, encode
from numba_vulkan.kernels.caching.fingerprint import Fingerprint, Uncacheable
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.compiling import compile_kernel
from numba_vulkan.kernels.specialization import Specialization

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: For each function. Every edit leaves entries behind, and the oldest make way.
_MAX_FILES = 256
_STORED = ("shader", "symbols", "raises", "lines", "cautions")


def cached_kernel(dispatcher: VulkanDispatcher, spec: Specialization) -> CompiledKernel:
    """Like `compile_kernel`. What cannot be cached is compiled each time."""
    if (cache := settings.cache_folder()) is None:
        return compile_kernel(dispatcher, spec)
    numba.config.reload_config()
    key = Fingerprint()
    key.note(_toolchain(), numba.config.BOUNDSCHECK)
    try:
        key.add((dispatcher, spec))
    except Uncacheable:
        return compile_kernel(dispatcher, spec)

    path = cache / "kernels" / _folder(dispatcher) / f"{key.hexdigest()[:32]}.kernel"
    kernel = _load(path, key, dispatcher, spec)
    if kernel is None:
        # The key holds the present values of globals, so the code must too.
        result = dispatcher.compile_from_scratch(spec.mode, spec.argtypes)
        kernel = compile_kernel(dispatcher, spec, result)
        files = {file for library in result.library.closure() for file in library.user_files}
        try:
            _store(path, key, kernel, sorted(files))
        except Uncacheable:
            return kernel
    return dataclasses.replace(kernel, pipeline_cache=path.with_suffix(".pipeline"))


@functools.cache
def _toolchain() -> tuple[object, ...]:
    """The versions of what compiles. Ours go by their files, so that a checkout's edits count."""
    stamps = sorted(
        (name, (status := os.stat(os.path.join(folder, name))).st_size, status.st_mtime_ns)
        for package in (Path(__file__).parents[2], nv_compiler.__path__[0])
        for folder, _, names in os.walk(package)
        for name in names
        if name.endswith(".py")
    )
    return sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__, stamps


def _folder(dispatcher: VulkanDispatcher) -> str:
    code = dispatcher.py_func.__code__
    home = hashlib.sha256(os.fsencode(f"{code.co_filename}:{code.co_qualname}")).hexdigest()
    name = re.sub(r"\W", "", code.co_name, flags=re.ASCII)[:64]
    return f"{name}-{home[:12]}"


def _digest_of_files(files: Iterable[str]) -> str:
    """Covers what only compiling reveals, such as the overload that an operator resolved to."""
    fingerprint = Fingerprint()
    for file in files:
        fingerprint.add_file(file)
        fingerprint.add_overloads_in(file)
    return fingerprint.hexdigest()


def _load(
    path: Path, key: Fingerprint, dispatcher: VulkanDispatcher, spec: Specialization
) -> CompiledKernel | None:
    if (data := read_checked(path)) is None:
        return None
    try:
        entry = json.loads(data)
        if entry["key"] != key.hexdigest() or entry["digest"] != _digest_of_files(entry["files"]):
            return None
        parts = {name: decode(entry[name], key.classes) for name in _STORED}
        captured = {name: key.device_arrays[at] for name, at in entry["captured"].items()}
        return CompiledKernel.registered(
            dispatcher, specialization=spec, captured=captured, **parts
        )
    except (Uncacheable, ValueError, TypeError, LookupError, AttributeError):
        return None


def _store(path: Path, key: Fingerprint, kernel: CompiledKernel, files: list[str]) -> None:
    positions = {id(array): at for at, array in enumerate(key.device_arrays)}
    if any(id(array) not in positions for array in kernel.captured.values()):
        raise Uncacheable("no name in the kernel leads to one of its device arrays")
    entry = {
        "key": key.hexdigest(),
        "files": files,
        "digest": _digest_of_files(files),
        "captured": {name: positions[id(array)] for name, array in kernel.captured.items()},
        **{name: encode(getattr(kernel, name)) for name in _STORED},
    }
    write_checked(path, json.dumps(entry).encode())
    with contextlib.suppress(OSError):
        oldest_first = sorted(path.parent.iterdir(), key=lambda file: file.stat().st_mtime_ns)
        for stale in oldest_first[:-_MAX_FILES]:
            stale.unlink()
