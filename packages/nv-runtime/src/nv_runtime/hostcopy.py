"""Copying host memory on several threads: one core moves a fraction of what the bus does."""

from __future__ import annotations

import functools
import os
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

#: Below this, waking a thread costs more than it saves.
SMALLEST_SHARE = 1 << 20
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(_CORES, 8)


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS - 1, "nv_runtime copier")


def copy_bytes(target: np.ndarray, source: np.ndarray) -> None:
    """Copy between flat byte arrays of one size."""
    shares = min(THREADS, source.size // SMALLEST_SHARE)
    if shares < 2 or np.may_share_memory(target, source):
        target[:] = source
        return
    step = (source.size // shares + 4096) & -4096
    futures: list[Future[None]] = []
    end = source.size
    try:
        for start in reversed(range(step, source.size, step)):
            try:
                futures.append(_workers().submit(np.copyto, target[start:end], source[start:end]))
            except RuntimeError:  # The interpreter is exiting, so this thread does the rest.
                break
            end = start
        target[:end] = source[:end]
    finally:
        wait(futures)
