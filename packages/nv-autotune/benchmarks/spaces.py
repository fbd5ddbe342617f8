"""The CPU time of building constrained spaces, beside Kernel Tuner's if that is installed."""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Callable
from typing import Any

from nv_autotune import Space

SIZES = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
TILED = {
    **dict.fromkeys(("bx", "by"), SIZES),
    **{name: list(range(1, 11)) for name in ("tx", "ty", "unroll")},
    "depth": [4, 8, 16, 32, 64],
    "vector": [1, 2, 4, 8],
    "shared": [0, 1],
}
#: Each has 4 million combinations, of which about 80,000 are valid.
CASES = {
    "several constraints": (
        TILED,
        [
            "64 <= bx * by <= 256",
            "tx % vector == 0",
            "depth % unroll == 0",
            "shared == 0 or (bx * tx + by * ty) * depth <= 1024",
        ],
    ),
    "one product of all": (
        {name: list(range(1, 21)) for name in "abcd"} | {"e": list(range(1, 26))},
        ["a * b * c * d * e <= 820"],
    ),
    "the same, chained": (
        {name: list(range(1, 21)) for name in "abcd"} | {"e": list(range(1, 26))},
        ["32 <= a * b * c * d * e <= 840"],
    ),
}


def best_of_three(build: Callable[..., int], *args: Any) -> str:
    seconds = []
    for _ in range(3):
        start = time.process_time()
        size = build(*args)
        seconds.append(time.process_time() - start)
    return f"{min(seconds):6.3f} s, {size:,} valid"


def ours(values: dict[str, list[int]], texts: list[str]) -> int:
    named = [(", ".join(compile(text, "", "eval").co_names), text) for text in texts]
    return len(Space(values, [eval(f"lambda {names}: {text}") for names, text in named]))


def kernel_tuner(values: dict[str, list[int]], texts: list[str]) -> int:
    from kernel_tuner.searchspace import Searchspace

    return Searchspace(values, texts, max_threads=1 << 30).size


def main() -> None:
    for name, case in CASES.items():
        print(f"{name:20} nv-autotune  {best_of_three(ours, *case)}")
        if importlib.util.find_spec("kernel_tuner"):
            print(f"{name:20} Kernel Tuner {best_of_three(kernel_tuner, *case)}")


if __name__ == "__main__":
    main()
