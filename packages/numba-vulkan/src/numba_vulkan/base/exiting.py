"""The end of a worker process, which multiprocessing brings about without `atexit` if it forked."""

from __future__ import annotations

import sys
from collections.abc import Callable


def at_worker_exit(duty: Callable[[], object]) -> None:
    """If this process is a worker of multiprocessing's, call `duty` when it ends."""
    if (module := sys.modules.get("multiprocessing")) and module.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, duty, exitpriority=0)
