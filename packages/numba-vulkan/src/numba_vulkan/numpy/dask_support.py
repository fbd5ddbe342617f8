"""Tells Dask that ``ndarray`` can be a chunk, whichever of the two a program imports first."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from numba_vulkan.numpy.array import ndarray

_DASK = "dask.array"


def _register(dask_array: ModuleType) -> None:
    dask_array.register_chunk_type(ndarray)
    # The scheduler keeps a task near its inputs by their sizes.
    sys.modules["dask.sizeof"].sizeof.register(ndarray, lambda a: a.nbytes)


class _AfterImport:
    """A finder that leaves the finding to the others, and registers once the module has run."""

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
                    _register(module)

            spec.loader.exec_module = run_and_register  # type: ignore[method-assign]
        return spec

    _finding = False


def register() -> None:
    """Dask is never imported for this: that would take longer than all the rest."""
    if _DASK in sys.modules:
        _register(sys.modules[_DASK])
    else:
        sys.meta_path.insert(0, _AfterImport())
