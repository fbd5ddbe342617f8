"""Timing a function on the host and on the device."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from numba_vulkan.cupy.cuda import Device, Event, get_elapsed_time
from numba_vulkan.cupy.modules import missing_from


@dataclass(frozen=True, repr=False)
class Timings:
    name: str
    #: The seconds of each run on the host, and on each device.
    cpu_times: np.ndarray
    gpu_times: np.ndarray
    devices: tuple[int, ...]

    def to_str(self, show_gpu: bool = False) -> str:
        rows = {"CPU": self.cpu_times}
        if show_gpu:
            rows |= {
                f"GPU-{n}": times for n, times in zip(self.devices, self.gpu_times, strict=True)
            }
        parts = (
            f"{where}: {1e6 * t.mean():.3f} us +/- {1e6 * t.std():.3f} "
            f"(min: {1e6 * t.min():.3f} / max: {1e6 * t.max():.3f}) us"
            for where, t in rows.items()
        )
        return f"{self.name:20}: " + "    ".join(parts)

    def __repr__(self) -> str:
        return self.to_str(show_gpu=True)


def benchmark(
    func: Callable[..., object],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    n_repeat: int = 10000,
    *,
    name: str | None = None,
    n_warmup: int = 10,
    max_duration: float = math.inf,
    devices: Sequence[int] | None = None,
) -> Timings:
    """Time `n_repeat` calls, or as many as `max_duration` seconds allow.

    Only what the function returns or stores is computed: an expression that it drops never runs.
    """
    watched = [Device(number) for number in devices] if devices else [Device()]

    def marks() -> list[Event]:
        events = [Event() for _ in watched]
        for device, event in zip(watched, events, strict=True):
            with device:
                event.record()
        return events

    def run() -> list[float]:
        starts, began = marks(), time.perf_counter()
        result = func(*args, **kwargs or {})
        ends = marks()  # They start the work of the result, which is still referenced.
        host = time.perf_counter() - began
        del result
        return [host, *(get_elapsed_time(*pair) / 1e3 for pair in zip(starts, ends, strict=True))]

    for _ in range(n_warmup):
        run()
    rows, deadline = [run()], time.perf_counter() + max_duration
    while len(rows) < n_repeat and time.perf_counter() < deadline:
        rows.append(run())
    seconds, numbers = np.array(rows).T, tuple(device.id for device in watched)
    return Timings(name or func.__name__, seconds[0], seconds[1:], numbers)


@contextlib.contextmanager
def time_range(*args: Any, sync: bool = False, **kwargs: Any) -> Iterator[None]:
    """A mark for NVIDIA's profilers, which does nothing here."""
    yield
    if sync:
        Device().synchronize()


profile = time_range
__getattr__ = missing_from("cupyx.profiler")
