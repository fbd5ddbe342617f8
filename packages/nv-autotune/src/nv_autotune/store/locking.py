"""A lock between processes and between threads, which dies with its holder."""

from __future__ import annotations

import contextlib
from pathlib import Path


def locked(path: Path) -> contextlib.AbstractContextManager[object]:
    # It is slow to import, and a process that only reads the store takes no lock.
    from filelock import FileLock

    return FileLock(path)
