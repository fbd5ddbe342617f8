"""Copying host memory on several threads: one core moves a fraction of what the bus does."""

from __future__ import annotations

import functools
import os
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

#: What a thread copies at a time. Much less, and waking it costs more than it saves.
SHARE = 4 << 20
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = min(_CORES, 12)


@functools.cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "nv_runtime copier")


class HostCopy:
    """A copy between flat byte arrays of one size, in the background if it is large."""

    def __init__(self, target: np.ndarray, source: np.ndarray) -> None:
        self._shares: list[Future[None]] = []
        if source.size <= SHARE or np.may_share_memory(target, source):
            target[:] = source
            return
        for start in range(0, source.size, SHARE):
            share = target[start : start + SHARE], source[start : start + SHARE]
            try:
                self._shares.append(_workers().submit(np.copyto, *share))
            except RuntimeError:  # The interpreter is exiting.
                np.copyto(*share)

    def done(self) -> bool:
        return all(share.done() for share in self._shares)

    def wait(self) -> None:
        for share in reversed(self._shares):
            share.result()
