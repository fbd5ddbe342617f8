"""The version of NVIDIA's driver, which the CUDA libraries do not report."""

from __future__ import annotations

import ctypes
import functools
import sys


@functools.cache
def driver_version(fallback: str) -> str:
    """Such as "580.65.06", from the driver's own management library; else `fallback`."""
    try:
        nvml = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except OSError:
        return fallback
    if nvml.nvmlInit_v2() != 0:
        return fallback
    text = ctypes.create_string_buffer(80)
    failed = nvml.nvmlSystemGetDriverVersion(text, len(text))
    nvml.nvmlShutdown()
    return fallback if failed else text.value.decode()
