"""Show or clear what is kept on disk: compiled kernels, probed devices and tunings."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

_DIGEST = "[0-9a-f]" * 32
#: Only files of these forms are ever removed, since the user may have chosen a folder in use.
_REMADE = {
    "kernels": (f"kernels/*/{_DIGEST}.*",),
    "devices": (f"devices/{_DIGEST}",),
}
_PARTS = {**_REMADE, "tunings": ("autotune.json", "autotune-searches/*.jsonl")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument(
        "--tunings", action="store_true", help="clear tunings too, which may have taken hours"
    )
    parser.epilog = "'python -m nv_autotune' lists, exports and clears single tunings."


def execute(options: argparse.Namespace) -> int:
    from nv_autotune import cache_folder
    from nv_autotune.reporting.cli import main as tunings

    folder = cache_folder()
    try:
        if options.action == "show":
            _show(folder)
            return 0
        _clear(folder)
    except OSError as error:
        print(f"numba-vulkan cache: {error}", file=sys.stderr)
        return 1
    return tunings(["clear", "--all"]) if options.tunings else 0


def _files(folder: Path, part: str) -> list[Path]:
    return [path for pattern in _PARTS[part] for path in folder.glob(pattern)]


def _show(folder: Path) -> None:
    print(folder)
    for part in _PARTS:
        sizes = [path.stat().st_size for path in _files(folder, part)]
        print(f"  {part:8}{len(sizes):6,} files{sum(sizes):14,} bytes")


def _clear(folder: Path) -> None:
    files = [path for part in _REMADE for path in _files(folder, part)]
    for path in files:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # It is not empty yet.
            path.parent.rmdir()
    print(f"Removed {len(files):,} files of kernels and devices from {folder}.")
