"""Files that are whole or absent. A cache is never a reason to fail, so nothing here raises."""

from __future__ import annotations

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` wrote, or None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else None


def write_checked(path: Path, data: bytes) -> None:
    """Replace the file in one step, so that other processes see the old one or the new."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(data).digest() + data)
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
