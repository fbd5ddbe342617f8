"""Tells Dask that ``ndarray`` can be a chunk, whichever of the two a program imports first."""

from __future__ import annotations

import importlib.util
import math
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np

from numba_vulkan.algorithms.random import philox
from numba_vulkan.numpy.array import ndarray
from numba_vulkan.numpy.elementwise import indices_along, scalar_function

_DASK = "dask.array"
_hashed = scalar_function(philox.bits)


def _token(a: ndarray) -> tuple[object, ...]:
    """Dask names an array by its contents. Left to itself, it would download them for that."""
    words = a.ravel().view(f"u{math.gcd(a.itemsize, 8)}").astype(np.uint64, copy=False)
    place = indices_along(words.shape, 0, device=a.device)
    sums = [int(_hashed(np.uint64, words, np.uint64(half), place).sum()) for half in (0, 1)]
    return __name__, a.dtype.str, a.shape, *sums


def _register() -> None:
    """dask.array imports CuPy on its way, so under the stand-in it may be only half there."""
    importlib.import_module("dask.array.chunk_types").register_chunk_type(ndarray)
    importlib.import_module("dask.base").normalize_token.register(ndarray, _token)
    percentiles = importlib.import_module("dask.array.dispatch").percentile_lookup
    percentiles.register(ndarray, lambda *args: percentiles.dispatch(np.ndarray)(*args))
    # The scheduler keeps a task near its inputs by their sizes.
    importlib.import_module("dask.sizeof").sizeof.register(ndarray, lambda a: a.nbytes)


class _AfterImport:
    """A finder that leaves the finding to the others, and registers once the module has run."""

    _finding = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != _DASK or self._finding:
            return None
        self._finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec is not None and spec.loader is not None:
            run = spec.loader.exec_module

            def run_and_register(module: ModuleType) -> None:
                run(module)
                if module.__name__ == _DASK:
                    _register()

            spec.loader.exec_module = run_and_register  # type: ignore[method-assign]
        return spec


def register() -> None:
    """Dask is never imported for this: that would take longer than all the rest."""
    if _DASK in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _AfterImport())
