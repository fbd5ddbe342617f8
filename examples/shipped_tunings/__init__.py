"""A small library that ships its tunings, so that its users' first call times nothing.

From the folder above this one, ``python -m shipped_tunings`` uses it. Its author ran that once on
each model of device, with an empty store, and gathered the results:

    python -m nv_autotune import shipped_tunings/tunings.json
    python -m nv_autotune export --format store -o shipped_tunings/tunings.json
"""

from pathlib import Path

import numpy as np

import numba_vulkan as nv
from nv_autotune import by_magnitude

TUNINGS = Path(__file__).with_name("tunings.json")


@nv.jit
def _saxpy(a, x, y):
    for i in range(nv.global_id(0), y.size, nv.global_size(0)):
        y[i] += a * x[i]


@nv.autotune(key=by_magnitude, defaults=TUNINGS)
def saxpy(a, x, y):
    """``y += a * x``, for device arrays of float32. Every candidate suits any length."""
    for each in (1, 4, 16):
        for local in (64, 128):
            launch = _saxpy.forall(-(-y.size // each), local_size=local)
            yield f"{each} each, groups of {local}", lambda: launch(np.float32(a), x, y)  # noqa: B023
