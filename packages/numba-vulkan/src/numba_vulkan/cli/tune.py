"""Time the variants of the array algorithms on this device, and keep the fastest."""

from __future__ import annotations

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="algorithms; by default, all")
    parser.add_argument("--list", action="store_true", help="show what is in use, and time nothing")
    parser.add_argument("--again", action="store_true", help="also time what was tuned before")
    parser.add_argument("-v", "--verbose", action="store_true", help="show every variant's time")
    parser.epilog = "NUMBA_VULKAN_DEVICE picks the device. An interrupted run resumes."


def execute(options: argparse.Namespace) -> int:
    from numba_vulkan import get_device
    from numba_vulkan.algorithms.choices import PREFIX, every_choice
    from numba_vulkan.tuning.backend import VulkanBackend
    from nv_autotune import TuningError
    from nv_autotune.progress import Progress
    from nv_autotune.settings import may_tune
    from nv_autotune.store.folder import open_store

    known = {choice.name: choice for choice in every_choice()}
    if unknown := [name for name in options.names if name not in known]:
        return _refuse(f"there is no algorithm {unknown[0]!r}. Choose from {', '.join(known)}.")
    names, device = options.names or list(known), get_device()
    work = [(known[name], case) for name in names for case in known[name].cases]
    if options.list:
        for choice, case in work:
            print(f"{choice.name} {case}: {choice.pick(device, *case)}")
        return 0
    if (store := open_store()) is None:
        return _refuse("NUMBA_VULKAN_CACHE=0 is set, so no result could be kept. Unset it.")
    if not may_tune():
        return _refuse("NV_AUTOTUNE=0 is set, which forbids timing. Unset it.")
    if options.again:
        titles, model = {PREFIX + name for name in names}, VulkanBackend(device).identity().name
        store.remove([r for r in store.records()[0] if r.name in titles and r.device.name == model])

    work = [(choice, case) for choice, case in work if len(choice.variants(device, *case)) > 1]
    failures = 0
    with Progress(f"tuning {device.name}", len(work)) as progress:
        for choice, case in work:
            title = f"{choice.name} {case}"
            try:
                timings = sorted(choice.tune(device, *case).items(), key=lambda item: item[1])
            except (MemoryError, TuningError) as error:
                failures += 1
                lines = [f"{title}: not tuned: {error}"]
            else:
                shown = timings if options.verbose else timings[:1]
                lines = [f"{title}: {name}, {seconds * 1e3:.3f} ms" for name, seconds in shown]
            progress.say("\n".join(lines) or f"{title}: tuned before")
            progress.advance(title)
    print(f"Tuned {len(work) - failures} of {len(work)} cases. The results are in {store.file}.")
    return 1 if failures else 0


def _refuse(message: str) -> int:
    print(f"numba-vulkan tune: {message}", file=sys.stderr)
    return 2
