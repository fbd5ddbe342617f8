"""Numbering the connected regions of an image."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from numba_vulkan import numpy as xp
from numba_vulkan.algorithms.images.regions import find_roots
from numba_vulkan.arrays.kinds import INDEX_LIMIT
from numba_vulkan.numpy import ndarray
from numba_vulkan.numpy.array import stream_of, unwrap
from numba_vulkan.scipy.ndimage.arguments import Output, dtype_of, filled


def _neighbourhood(rank: int, connectivity: int) -> np.ndarray:
    return abs(np.indices((3,) * rank) - 1).sum(0) <= max(connectivity, 1)


def generate_binary_structure(rank: int, connectivity: int) -> ndarray:
    """Marks the neighbours that differ from the centre along at most `connectivity` axes."""
    return xp.asarray(_neighbourhood(rank, connectivity))


def label(
    input: ArrayLike, structure: ArrayLike | None = None, output: Output = None
) -> tuple[ndarray, int] | int:
    """The regions of nonzero elements, numbered from 1 in the order met, and how many there are.

    Given an array as `output`, it returns just the count.
    """
    image = xp.asarray(input)
    near = _neighbourhood(image.ndim, 1) if structure is None else np.asarray(structure, bool)
    if near.shape != (3,) * image.ndim or (near != np.flip(near)).any():
        raise ValueError(f"structure must be symmetric, and of shape {(3,) * image.ndim}")
    if image.size >= INDEX_LIMIT:
        raise ValueError(f"label takes fewer than 2**31 elements, not {image.size:,}")
    own = xp.arange(image.size, dtype=np.int32, device=image.device)
    roots = xp.where(image.reshape(-1) != 0, own, -1)
    steps = [tuple(step) for step in (np.argwhere(near) - 1).tolist() if step < [0] * image.ndim]
    find_roots(unwrap(roots), image.shape, steps, stream_of(image))
    numbers = xp.cumsum(roots == own, dtype=np.int32)
    count, dtype = int(numbers[-1]) if image.size else 0, dtype_of(output, numbers.dtype)
    if dtype.kind in "iu" and count > np.iinfo(dtype).max:
        raise RuntimeError(f"insufficient bit-depth in requested output type, for {count} regions")
    labels = filled(output, xp.where(roots < 0, 0, numbers[roots]).reshape(image.shape), dtype)
    return count if isinstance(output, ndarray) else (labels, count)
