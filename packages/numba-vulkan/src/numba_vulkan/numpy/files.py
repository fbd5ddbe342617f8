"""Files, buffers and text. These live on the host, so NumPy does the work and we do the copy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import ParamSpec, TypeVar

import numpy as np
from numpy import (
    errstate,
    format_float_positional,
    format_float_scientific,
    get_printoptions,
    geterr,
    printoptions,
    set_printoptions,
    seterr,
)

from numba_vulkan.numpy.arguments import on_host
from numba_vulkan.numpy.array import asarray, ndarray

__all__ = [
    "array2string", "array_repr", "array_str", "errstate", "format_float_positional",
    "format_float_scientific", "frombuffer", "fromfile", "fromiter", "fromstring", "genfromtxt",
    "get_printoptions", "geterr", "load", "loadtxt", "printoptions", "save", "savetxt", "savez",
    "savez_compressed", "set_printoptions", "seterr",
]  # fmt: skip

P = ParamSpec("P")
T = TypeVar("T")


class _Archive(Mapping[str, ndarray]):
    """An open ``.npz`` file. Each array is read and uploaded when it is asked for."""

    def __init__(self, archive: np.lib.npyio.NpzFile) -> None:
        self._archive = archive
        self.files, self.close = archive.files, archive.close

    def __getitem__(self, name: str) -> ndarray:
        return asarray(self._archive[name])

    def __contains__(self, name: object) -> bool:
        return name in self._archive

    def __iter__(self) -> Iterator[str]:
        return iter(self._archive)

    def __len__(self) -> int:
        return len(self._archive)

    def __enter__(self) -> _Archive:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _reading(read: Callable[P, object]) -> Callable[P, ndarray | _Archive]:
    @functools.wraps(read, assigned=("__name__", "__qualname__"))
    def upload(*args: P.args, **kwargs: P.kwargs) -> ndarray | _Archive:
        found = read(*args, **kwargs)
        if isinstance(found, np.memmap) and found.mode in ("r+", "w+"):
            raise ValueError(
                f"mmap_mode={found.mode!r} asks that writes reach the file, but the array is a "
                "copy on the device. Load it without mmap_mode, and save it when it has changed."
            )
        return _Archive(found) if isinstance(found, np.lib.npyio.NpzFile) else asarray(found)

    return upload


def _writing(write: Callable[..., T]) -> Callable[..., T]:
    @functools.wraps(write, assigned=("__name__", "__qualname__"), updated=())
    def download(*args: object, **kwargs: object) -> T:
        return on_host(write, *args, **kwargs)

    return download


load, loadtxt, genfromtxt = _reading(np.load), _reading(np.loadtxt), _reading(np.genfromtxt)
fromfile, frombuffer = _reading(np.fromfile), _reading(np.frombuffer)
fromiter, fromstring = _reading(np.fromiter), _reading(np.fromstring)
save, savetxt = _writing(np.save), _writing(np.savetxt)
savez, savez_compressed = _writing(np.savez), _writing(np.savez_compressed)
array2string = _writing(np.array2string)
array_repr, array_str = _writing(np.array_repr), _writing(np.array_str)
