"""What the host's LAPACK computes: arrays are downloaded, and results uploaded."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_vulkan.numpy.arguments import on_host
from numba_vulkan.numpy.array import asarray, ndarray
from numba_vulkan.numpy.borrowing import warn_once


def _borrowed(function: Callable[..., Any]) -> Callable[..., Any]:
    name = function.__name__

    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def borrow(*args: Any, **kwargs: Any) -> Any:
        warn_once(f"linalg.{name}")
        arrays = [value for value in (*args, *kwargs.values()) if isinstance(value, ndarray)]
        upload = functools.partial(asarray, device=arrays[0].device if arrays else None)
        result = on_host(function, *args, **kwargs)
        if not isinstance(result, tuple):
            return upload(result)
        return getattr(result, "_make", tuple)(map(upload, result))

    borrow.__doc__ = f"``numpy.linalg.{name}``, computed on the host, with a `HostWarning`."
    return borrow


eig = _borrowed(np.linalg.eig)
eigh = _borrowed(np.linalg.eigh)
eigvals = _borrowed(np.linalg.eigvals)
eigvalsh = _borrowed(np.linalg.eigvalsh)
lstsq = _borrowed(np.linalg.lstsq)
matrix_rank = _borrowed(np.linalg.matrix_rank)
pinv = _borrowed(np.linalg.pinv)
qr = _borrowed(np.linalg.qr)
svd = _borrowed(np.linalg.svd)
svdvals = _borrowed(np.linalg.svdvals)
