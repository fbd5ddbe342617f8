"""The arguments that most functions of `ndimage` have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from numba_vulkan import numpy as xp
from numba_vulkan.numpy import ndarray

#: An array to fill, the dtype of a new one, or None for the input's.
Output = ndarray | DTypeLike | None
Meaning = TypeVar("Meaning")


def for_each(value: Any, count: int) -> list[Any]:
    """A value for each of `count` axes, from one for all or a sequence."""
    value = value.tolist() if isinstance(value, ndarray) else value
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    if len(values := list(value)) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values


def meaning_of(mode: str, modes: Mapping[str, Meaning]) -> Meaning:
    if not isinstance(mode, str) or mode not in modes:
        raise RuntimeError(
            f"boundary mode {mode!r} not supported; the modes are {', '.join(modes)}"
        )
    return modes[mode]


def inexact(dtype: np.dtype) -> np.dtype:
    """The dtype in which such elements are summed."""
    return np.promote_types(dtype, np.float32 if dtype.kind in "fc" else np.float64)


def dtype_of(output: Output, default: np.dtype) -> np.dtype:
    if isinstance(output, ndarray):
        return output.dtype
    return default if output is None else np.dtype(output)


def filled(output: Output, result: ndarray, default: np.dtype, *, rounds: bool = False) -> ndarray:
    """The result as `output` asks. Integers are cut toward 0, or with `rounds` are the nearest."""
    dtype = dtype_of(output, default)
    if result.dtype.kind == "c" and dtype.kind != "c":
        if isinstance(output, ndarray):
            raise RuntimeError("output must have complex dtype")
        dtype = np.promote_types(dtype, np.complex64)
    if dtype.kind in "iu" and result.dtype.kind == "f":
        if rounds:
            limits = np.iinfo(dtype)
            result = xp.clip(result + xp.copysign(0.5, result), limits.min, limits.max)
        elif dtype.kind == "u" and dtype.itemsize < 8:
            result = result.astype(np.int64)  # What is negative wraps, as in SciPy.
    if not isinstance(output, ndarray):
        return result.astype(dtype, copy=False)
    if output.shape != result.shape:
        raise RuntimeError(f"output shape not correct: it is {output.shape}, not {result.shape}")
    output[...] = result
    return output
