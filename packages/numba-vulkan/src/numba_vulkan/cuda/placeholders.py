"""Names of Numba's own ``numba.cuda`` that we lack, which can be imported and not used.

Libraries import parts of NVIDIA's tool chain for paths that a program may never take. Without the
drop-in those imports succeed, so they must with it. Numba's files are read, and never run.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numba

from numba_vulkan.cuda.nvidia_only import refusal

FOLDER = Path(numba.__file__).with_name("cuda")


def source_of(submodule: str) -> Path | None:
    """The file of a module such as ``.cudadrv.nvvm`` in Numba's own package."""
    path = FOLDER.joinpath(*submodule.split(".")[1:])
    return next((p for p in (path / "__init__.py", path.with_suffix(".py")) if p.is_file()), None)


@functools.cache
def _definitions(submodule: str) -> frozenset[str]:
    source = source_of(submodule)
    names: set[str] = set()
    for node in ast.parse(source.read_bytes()).body if source else ():
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign):
            names.update(target.id for target in node.targets if isinstance(target, ast.Name))
    return frozenset(names)


@functools.cache
def placeholder(submodule: str, name: str) -> Any:
    """A class, so that it can be subclassed, caught and tested for, but not called."""
    if name == "is_available":
        return lambda: False

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(f"numba.cuda{submodule}.{name}", "CUDA's driver or compiler")

    return (
        type(name, (Exception,), {})
        if name.endswith("Error")
        else type(name, (), {"__new__": refuse})
    )


def lookup_in(*submodules: str) -> Callable[[str], Any]:
    """A module's ``__getattr__``, for what these modules of Numba's define."""

    def lookup(name: str) -> Any:
        # Python and its tools ask every module for such names, which must stay cheap.
        for submodule in () if name.startswith("__") else submodules:
            if name in _definitions(submodule):
                return placeholder(submodule, name)
        # Python would look for a submodule under the package's real name, which is ours.
        inner, stand_in = f"{submodules[0]}.{name}", sys.modules.get("numba.cuda")
        if (
            getattr(stand_in, "__name__", None) == __package__
            and name[0] != "_"
            and source_of(inner)
        ):
            with contextlib.suppress(ModuleNotFoundError):
                return importlib.import_module("numba.cuda" + inner)
        raise AttributeError(f"module 'numba.cuda{submodules[0]}' has no attribute {name!r}")

    return lookup
