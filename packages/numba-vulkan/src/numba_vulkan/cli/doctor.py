"""Find what is missing, say how to get it, and run a kernel on each device."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
import traceback
from typing import TYPE_CHECKING, Any

import numpy as np

import numba_vulkan as nv
from numba_vulkan.cli.info import as_facts, as_text

if TYPE_CHECKING:
    from numba_vulkan.runtime import Device
    from nv_runtime import DeviceInfo

_PACKAGES = (
    "numba-vulkan",
    "nv-compiler",
    "nv-runtime",
    "nv-autotune",
    "numba",
    "llvmlite",
    "numpy",
)
#: A forgotten variable that starts with one of these explains many a missing device.
_SETTINGS = ("NUMBA_VULKAN_", "NV_RUNTIME_", "VK_", "MVK_")
_GROUP = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also test the default device against the CPU, and print a report to paste into a bug",
    )
    parser.epilog = "The exit status is 0 if kernels run on the default device."


def execute(options: argparse.Namespace) -> int:
    import nv_runtime

    _say("ok", f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    _say("ok", ", ".join(f"{name} {_version(name)}" for name in _PACKAGES))
    for name, value in sorted(os.environ.items()):
        if name.startswith(_SETTINGS):
            _say("note", f"{name} is set to {value!r}")
    try:
        devices = nv.list_devices()
        default = nv.get_device()
    except nv_runtime.VulkanError as error:
        # The runtime tells a missing loader from a missing or old driver, and gives the remedy.
        _say("FAILED", str(error))
        return 1
    _say("ok", f"the loader and a driver are there; the default device is {default.name}")
    working = [device.index for device in devices if _examine(device)]
    if all(device.kind == "cpu" for device in devices):
        _say("note", "no GPU with Vulkan 1.2 was found, so kernels run slowly, on the CPU.")
        _say("note", "if there is a GPU, install or update its driver.")
    if default.index not in working:
        return 1
    return 0 if not options.thorough or _test_thoroughly(default) else 1


def _test_thoroughly(device: Device) -> bool:
    from numba_vulkan.cli.self_test import run_checks

    facts = {"index": device.index, "name": device.name, **as_facts(device.features)}
    print(f"\nAs kernels are compiled for it, after probing:\n{as_text(facts)}\n")
    passed = True
    for name, problem, seconds, skipped in run_checks():
        _say(
            "skipped" if skipped else "FAILED" if problem else "ok",
            f"{name} ({seconds:.1f} s){f': {problem}' * bool(problem)}",
        )
        passed &= skipped or not problem
    if not passed:
        _say(
            "note", "this device gives wrong results. Please paste all of the above into a report."
        )
    return passed


def _examine(device: DeviceInfo) -> bool:
    version = ".".join(map(str, device.api_version))
    title = f"{device.name} ({device.driver}, Vulkan {version})"
    values = np.arange(4 * _GROUP, dtype=np.float32)
    mirrored = np.zeros_like(values)
    try:
        _mirror.forall(values.size, device.index, _GROUP)(values, mirrored)
    except Exception as error:
        cause = "".join(traceback.format_exception_only(error)).strip()
        _say("FAILED", f"a kernel did not run on {title}: {cause}")
        return False
    if not np.array_equal(mirrored, values.reshape(-1, _GROUP)[:, ::-1].ravel() + 1):
        _say("FAILED", f"a kernel gave a wrong result on {title}. Update the driver.")
        return False
    _say("ok", f"a kernel ran on {title}")
    if not device.features.float64:
        _say("note", "it has no float64, which nv.jit kernels then compute in 32 bits")
    return True


@nv.jit
def _mirror(values: Any, mirrored: Any) -> None:
    group = nv.shared.array(_GROUP, np.float32)
    group[nv.local_id(0)] = values[nv.global_id(0)]
    nv.barrier()
    # The sum shows a driver on which all float arithmetic is refused.
    mirrored[nv.global_id(0)] = group[_GROUP - 1 - nv.local_id(0)] + np.float32(1)


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "(from source)"


def _say(verdict: str, message: str) -> None:
    # Flushed, so that the last line shows how far things got if a driver crashes.
    print(f"{verdict:8}{message}", flush=True)
