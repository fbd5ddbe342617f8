"""The environment variables of this package. Each is read anew whenever it is asked for."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Setting:
    name: str

    def text(self) -> str | None:
        """The value, or None if the variable is unset or empty."""
        return os.environ.get(self.name) or None

    def is_set(self) -> bool:
        """Whether it is set, even to nothing."""
        return self.name in os.environ

    def is_on(self) -> bool:
        """Whether it is set, to anything but a spelling of "no"."""
        if self.text() is None:
            return False
        # The tuner shares variables with us, and importing this package must not load it.
        from nv_autotune.settings import switch

        return switch(self.name, default=False)


CACHE_SIZE = Setting("NUMBA_VULKAN_CACHE_SIZE")
#: Turns the checker on. With "warn", a program goes on after a finding.
CHECK = Setting("NUMBA_VULKAN_CHECK")
#: CUDA's own, which only the drop-in heeds.
CUDA_VISIBLE_DEVICES = Setting("CUDA_VISIBLE_DEVICES")
DEVICE = Setting("NUMBA_VULKAN_DEVICE")
INT64 = Setting("NUMBA_VULKAN_INT64")
NARROW_FLOATS = Setting("NUMBA_VULKAN_NARROW_FLOATS")
NARROW_INTS = Setting("NUMBA_VULKAN_NARROW_INTS")
#: Names the folder in which each process of a profiled program leaves its spans.
PROFILE_FOLDER = Setting("NUMBA_VULKAN_PROFILE_FOLDER")
SIMULATE = Setting("NUMBA_VULKAN_SIMULATE")
#: ``run --share-allocator`` sets it for `cli/startup`, which cannot import this module so early.
SHARE_ALLOCATOR = Setting("NUMBA_VULKAN_SHARE_ALLOCATOR")


def cache_bytes() -> int:
    """How much compiled code may be kept on disk."""
    text = CACHE_SIZE.text() or "512"
    if not text.strip().isdecimal():
        raise ValueError(f"{CACHE_SIZE.name} must be a whole number of MiB, not {text!r}")
    return int(text) << 20


def cache_folder() -> Path | None:
    """Where to keep things for later processes, or None if the user wants nothing kept."""
    from nv_autotune import settings

    return settings.cache_folder() if settings.keeps_files() else None
