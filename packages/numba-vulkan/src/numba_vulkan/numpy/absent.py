"""What a program hears when it asks for a name of NumPy's that is not here."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import NoReturn


def explanation(name: str) -> str:
    """For a name as NumPy spells it, such as ``numpy.busday_count``."""
    return (
        f"numba_vulkan.{name} does not exist, and nothing goes through the host in silence. "
        f"To compute it there, call {name} on arrays from asnumpy()."
    )


def refusing(original: ModuleType) -> Callable[[str], NoReturn]:
    """The ``__getattr__`` of the module that stands for `original`."""

    def __getattr__(name: str) -> NoReturn:
        if not name.startswith("_") and name in dir(original):
            raise AttributeError(explanation(f"{original.__name__}.{name}"))
        raise AttributeError(f"module 'numba_vulkan.{original.__name__}' has no attribute {name!r}")

    return __getattr__
