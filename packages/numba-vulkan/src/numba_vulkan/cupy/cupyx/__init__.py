"""``cupyx``: what CuPy has beyond NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan import numpy as xp
from numba_vulkan.arrays import pinned_array
from numba_vulkan.cupy.modules import missing_from

scatter_add: Callable[..., None] = xp.add.at
scatter_max: Callable[..., None] = xp.maximum.at
scatter_min: Callable[..., None] = xp.minimum.at


def rsqrt(x: ArrayLike, out: xp.ndarray | None = None) -> xp.ndarray:
    return xp.divide(1, xp.sqrt(x), out=out)


def empty_pinned(shape: Any, dtype: DTypeLike = float, order: str = "C") -> np.ndarray:
    """A NumPy array in memory that the device copies to and from directly."""
    return pinned_array(shape, dtype, order=order)


def empty_like_pinned(
    a: Any, dtype: DTypeLike | None = None, order: str = "K", subok: None = None, shape: Any = None
) -> np.ndarray:
    if order in "KA":
        order = "F" if a.flags.fnc else "C"
    return empty_pinned(
        a.shape if shape is None else shape, a.dtype if dtype is None else dtype, order
    )


def zeros_pinned(shape: Any, dtype: DTypeLike = float, order: str = "C") -> np.ndarray:
    return _zeroed(empty_pinned(shape, dtype, order))


def zeros_like_pinned(a: Any, *args: Any, **kwargs: Any) -> np.ndarray:
    return _zeroed(empty_like_pinned(a, *args, **kwargs))


def _zeroed(array: np.ndarray) -> np.ndarray:
    array.fill(0)
    return array


__getattr__ = missing_from("cupyx")
