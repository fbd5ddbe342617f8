"""The CPU, with NumPy's arrays and Python's own buffers."""

from __future__ import annotations

import array as arrays
import functools
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from nv_autotune.backends.protocol import FLUSH_BYTES, Backend, Identity, derives_from
from nv_autotune.backends.tolerance import Tolerance


class HostBackend(Backend):
    """Times by the host's clock, so a launch must have finished when it returns."""

    name = "host"
    #: numba.cuda's kernels are among these.
    kernel_attributes: ClassVar = {
        "numba": ("py_func", "targetoptions", "dispatcher", "_dispatcher", "pyfunc", "name")
    }

    @classmethod
    def handles(cls, kind: type) -> bool:
        # A record, `np.void`, is a view of its array.
        return issubclass(kind, np.ndarray | np.void | bytearray | memoryview | arrays.array)

    def identity(self) -> Identity:
        return Identity(self.name, _processor(), f"{platform.system()} {platform.machine()}")

    def wait(self) -> None:
        pass

    def time(self, launch: Callable[[], object]) -> float:
        def finishing() -> None:
            returned: Any = launch()
            if derives_from(type(returned), "pyopencl", "Event"):  # From a queue that is not known.
                returned.wait()

        return super().time(finishing) if "pyopencl" in sys.modules else super().time(launch)

    def flush_cache(self) -> None:
        self._ballast += 1

    @functools.cached_property
    def _ballast(self) -> np.ndarray:
        return np.zeros(FLUSH_BYTES // 8, np.int64)

    def writable(self, array: Any) -> bool:
        return bool(np.asarray(array).flags.writeable)

    def to_host(self, array: Any) -> np.ndarray:
        return np.asanyarray(array).copy(order="K")

    def restore(self, array: Any, saved: Any) -> None:
        np.asanyarray(array)[...] = saved

    def compare(self, array: Any, saved: Any, tolerance: Tolerance) -> str | None:
        return tolerance.difference(np.asarray(array), np.asarray(saved))


@functools.cache
def _processor() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, platform.processor() or 'CPU')}, {os.cpu_count()} threads"
