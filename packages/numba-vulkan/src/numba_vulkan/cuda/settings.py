"""The defaults of ``numba.config`` that differ under the drop-in."""

from __future__ import annotations

import os

from numba.core import config


def change_default(name: str, value: int) -> None:
    """Let a setting be `value` unless the user gives another."""
    variable, reloader = f"NUMBA_{name}", config._env_reloader
    if variable not in {*os.environ, *reloader.old_environ}:
        setattr(config, name, value)
    # Numba computes every setting anew when any of its variables changes.
    read = reloader.process_environ
    reloader.process_environ = lambda environ: read({variable: str(value), **environ})


# What counts as too few blocks is a figure of NVIDIA's cards, so that warning is opt-in here.
change_default("CUDA_LOW_OCCUPANCY_WARNINGS", 0)
