"""Calls the library on a few lengths, and says where each choice came from."""

import numpy as np

import numba_vulkan as nv
from shipped_tunings import saxpy

for length in (1_000, 50_001, 50_002, 1_000_000):
    x, y = (nv.to_device(np.full(length, value, np.float32)) for value in (1, 2))
    saxpy(3, x, y)
    assert (y.copy_to_host() == 5).all()

for key, choice in saxpy.choices.items():
    (length,), _ = key[0]
    print(f"up to {length:>9,}: {choice} ({saxpy.origins[key]})")
