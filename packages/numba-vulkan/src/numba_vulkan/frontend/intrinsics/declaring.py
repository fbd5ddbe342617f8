"""How an intrinsic is declared."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba.core import errors, extending

from numba_vulkan.frontend.target.builder import call
from numba_vulkan.frontend.target.descriptor import vulkan_target

__all__ = ["call", "intrinsic", "named_intrinsic"]


class _KernelFunction(extending._Intrinsic):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{self._name} can only be called in a kernel, not on the host")

    def __repr__(self) -> str:
        return f"<function {self._name}>"

    def __reduce__(self) -> Any:
        return _find, (self.__module__, self.__name__)


def _find(module: str, name: str) -> Any:
    return getattr(__import__(module, fromlist=[name]), name)


def _check_arguments(name: str, signature: inspect.Signature, args: Any, kwargs: Any) -> None:
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        _, *parameters = signature.parameters  # The first is the typing context.
        raise errors.TypingError(f"{name}({', '.join(parameters)}): {error}.") from None


def named_intrinsic(name: str) -> Callable[[Callable[..., Any]], Any]:
    """Like `intrinsic`, under the name by which users know the function."""

    def declare(definition: Callable[..., Any]) -> Any:
        @functools.wraps(definition)
        def checked(*args: Any, **kwargs: Any) -> Any:
            try:
                return definition(*args, **kwargs)
            except TypeError:
                _check_arguments(name, inspect.signature(definition), args, kwargs)
                raise

        function = _KernelFunction(name, checked, prefer_literal=True, target=vulkan_target.name)
        function._register()
        return function

    return declare


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Numba's ``@intrinsic``, for the Vulkan targets alone, with literal types tried first."""
    return named_intrinsic(definition.__name__)(definition)
