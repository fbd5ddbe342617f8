"""What the host's LAPACK computes: arrays are downloaded, and results uploaded."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from numba_vulkan.numpy.array import asarray, asnumpy, ndarray
from numba_vulkan.numpy.borrowing import warn_once


def _on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    name = function.__name__

    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def borrow(*args: Any, **kwargs: Any) -> Any:
        warn_once(f"linalg.{name}")
        arrays = [value for value in (*args, *kwargs.values()) if isinstance(value, ndarray)]
        upload = functools.partial(asarray, device=arrays[0].device if arrays else None)
        named = {key: _downloaded(value) for key, value in kwargs.items()}
        result = function(*map(_downloaded, args), **named)
        if not isinstance(result, tuple):
            return upload(result)
        return getattr(result, "_make", tuple)(map(upload, result))

    borrow.__doc__ = f"``numpy.linalg.{name}``, computed on the host, with a `HostWarning`."
    return borrow


def _downloaded(value: object) -> object:
    return asnumpy(value) if isinstance(value, ndarray) else value


eig = _on_host(np.linalg.eig)
eigh = _on_host(np.linalg.eigh)
eigvals = _on_host(np.linalg.eigvals)
eigvalsh = _on_host(np.linalg.eigvalsh)
lstsq = _on_host(np.linalg.lstsq)
matrix_rank = _on_host(np.linalg.matrix_rank)
pinv = _on_host(np.linalg.pinv)
qr = _on_host(np.linalg.qr)
svd = _on_host(np.linalg.svd)
svdvals = _on_host(np.linalg.svdvals)
