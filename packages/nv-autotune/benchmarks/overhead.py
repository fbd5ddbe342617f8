"""What a tuned call adds to its generator, its key and the winner's launch."""

from __future__ import annotations

import importlib
import os
import time
import timeit
from typing import Any

import numpy as np

from nv_autotune import autotune

os.environ["NUMBA_VULKAN_CACHE"] = "0"
UPLOADS = {
    "numpy": lambda numpy, a: a,
    "numba_vulkan": lambda nv, a: nv.to_device(a),
    "cupy": lambda cupy, a: cupy.asarray(a),
    "torch": lambda torch, a: torch.tensor(
        a, device="cuda" if torch.cuda.is_available() else "cpu"
    ),
    "numba.cuda": lambda cuda, a: cuda.to_device(a),
}


def candidates(a: Any, b: Any, c: Any) -> Any:
    yield "only", lambda: None


def key(a: Any, b: Any, c: Any) -> Any:
    return a.shape, b.shape


def microseconds(call: Any) -> float:
    return min(timeit.repeat(call, timer=time.thread_time, number=2000, repeat=40)) / 2000 * 1e6


def report(library: str, decorate: Any, a: Any, b: Any, c: Any) -> None:
    keyed, plain = decorate(candidates, key=key), decorate(candidates)
    generator = microseconds(lambda: next(candidates(a, b, c))[1]())
    with_key = microseconds(lambda: (key(a, b, c), next(candidates(a, b, c))[1]()))
    print(
        f"{library:14} own key {microseconds(lambda: keyed(a, b, c)) - with_key:.2f} µs,",
        f"by keyword {microseconds(lambda: keyed(a, b, c=c)) - with_key:.2f} µs,",
        f"default key {microseconds(lambda: plain(a, b, c)) - generator:.2f} µs",
        flush=True,
    )


def main() -> None:
    for library, upload in UPLOADS.items():
        try:
            module = importlib.import_module(library)
            arrays = [upload(module, np.zeros((4, 4), "f4")) for _ in range(3)]
        except Exception as error:
            print(f"{library:14} not available: {type(error).__name__}")
        else:
            report(library, module.autotune if library == "numba_vulkan" else autotune, *arrays)


if __name__ == "__main__":
    main()
