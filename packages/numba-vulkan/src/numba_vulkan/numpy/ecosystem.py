"""Tells Dask and einops about ``ndarray``, whether a program imports them before it or after."""

from __future__ import annotations

import functools
import importlib
import math
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np

from numba_vulkan.algorithms.random import philox
from numba_vulkan.numpy.array import ndarray
from numba_vulkan.numpy.elementwise import indices_along, scalar_function

_hashed = scalar_function(philox.bits)


def _token(a: ndarray) -> tuple[object, ...]:
    """Dask names an array by its contents. Left to itself, it would download them for that."""
    words = a.ravel().view(f"u{math.gcd(a.itemsize, 8)}").astype(np.uint64, copy=False)
    place = indices_along(words.shape, 0, device=a.device)
    sums = [int(_hashed(np.uint64, words, np.uint64(half), place).sum()) for half in (0, 1)]
    return __name__, a.dtype.str, a.shape, *sums


def _tell_dask() -> None:
    """dask.array imports CuPy on its way, so under the stand-in it may be only half there."""
    importlib.import_module("dask.array.chunk_types").register_chunk_type(ndarray)
    importlib.import_module("dask.base").normalize_token.register(ndarray, _token)
    percentiles = importlib.import_module("dask.array.dispatch").percentile_lookup
    percentiles.register(ndarray, lambda *args: percentiles.dispatch(np.ndarray)(*args))
    # The scheduler keeps a task near its inputs by their sizes.
    importlib.import_module("dask.sizeof").sizeof.register(ndarray, lambda a: a.nbytes)


@functools.cache
def _tell_einops() -> type:
    """einops looks through the subclasses of its back ends, so the cache keeps this one alive."""
    members = {
        "framework_name": __package__,
        "is_appropriate_type": lambda _, tensor: isinstance(tensor, ndarray),
    }
    # The NumPy functions that it calls hand our arrays on to ours.
    return type(
        "VulkanBackend", (importlib.import_module("einops._backends").NumpyBackend,), members
    )


_LIBRARIES: dict[str, Callable[[], object]] = {"dask.array": _tell_dask, "einops": _tell_einops}


class _AfterImport:
    """A finder that leaves the finding to the others, and registers once the module has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _LIBRARIES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            run = spec.loader.exec_module

            def run_and_register(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:
                    _LIBRARIES[name]()

            spec.loader.exec_module = run_and_register  # type: ignore[method-assign]
        return spec


def register() -> None:
    """No library is imported for this: Dask would take longer than all the rest."""
    sys.meta_path.insert(0, _AfterImport())
    for name, tell in _LIBRARIES.items():
        if name in sys.modules:
            tell()
