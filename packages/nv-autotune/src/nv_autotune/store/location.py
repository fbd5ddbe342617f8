"""The cache folder, which numba-vulkan finds without loading the rest of the store."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Where results are kept: ``NUMBA_VULKAN_CACHE_DIR``, or else the user's cache folder."""
    chosen = os.environ.get("NUMBA_VULKAN_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("numba-vulkan")
