"""Measure, search, check and remember, for any GPU library."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nv_autotune import backends, forks
    from nv_autotune.arguments import by_magnitude
    from nv_autotune.decorator import autotune
    from nv_autotune.errors import TuningError, TuningWarning
    from nv_autotune.generated.autotuner import KernelAutotuner
    from nv_autotune.generated.opencl import OpenCLKernelAutotuner
    from nv_autotune.generated.tunable import (
        Combination,
        KernelGenerationError,
        KernelInfos,
        TunableKernel,
        TunedKernel,
    )
    from nv_autotune.measuring.statistics import KernelStatistics
    from nv_autotune.search.session import Result
    from nv_autotune.search.space import Space
    from nv_autotune.search.tuning import tune
    from nv_autotune.settings import cache_folder
    from nv_autotune.trial import Trial

#: Each name's module is imported on first use, so that a program pays only for what it calls.
_HOMES = {
    "Combination": "generated.tunable",
    "KernelAutotuner": "generated.autotuner",
    "KernelGenerationError": "generated.tunable",
    "KernelInfos": "generated.tunable",
    "KernelStatistics": "measuring.statistics",
    "OpenCLKernelAutotuner": "generated.opencl",
    "Result": "search.session",
    "Space": "search.space",
    "Trial": "trial",
    "TunableKernel": "generated.tunable",
    "TunedKernel": "generated.tunable",
    "TuningError": "errors",
    "TuningWarning": "errors",
    "autotune": "decorator",
    "by_magnitude": "arguments",
    "cache_folder": "settings",
    "tune": "search.tuning",
}
__all__ = [
    "Combination",
    "KernelAutotuner",
    "KernelGenerationError",
    "KernelInfos",
    "KernelStatistics",
    "OpenCLKernelAutotuner",
    "Result",
    "Space",
    "Trial",
    "TunableKernel",
    "TunedKernel",
    "TuningError",
    "TuningWarning",
    "autotune",
    "backends",
    "by_magnitude",
    "cache_folder",
    "forks",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
