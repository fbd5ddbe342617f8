"""What ``numba.vectorize`` and ``numba.guvectorize`` ask of a target."""

from __future__ import annotations

from typing import Any

from numba.core import sigutils, types

from numba_vulkan.launch.dispatcher import VulkanDispatcher
from numba_vulkan.ufuncs.elementwise import UFunc
from numba_vulkan.ufuncs.generalized import GUFunc
from numba_vulkan.ufuncs.loops import LoopDispatcher


class Builder:
    """Collects signatures for one function."""

    dispatcher: type[VulkanDispatcher] = LoopDispatcher

    def __init__(self, function: Any, cache: bool, targetoptions: dict[str, Any] | None) -> None:
        options = {"cache": cache, **(targetoptions or {})}
        # Numba's decorators pass these on; a generalized ufunc's arrays are all writable here.
        for name in ("target", "is_dynamic", "writable_args"):
            options.pop(name, None)
        self.core = self.dispatcher(getattr(function, "py_func", function), options)
        self.signatures: list[Any] = []

    def add(self, signature: Any) -> None:
        raise NotImplementedError

    def build_ufunc(self) -> Any:
        raise NotImplementedError

    def disable_compile(self) -> None:
        self.core.disable_compile()

    def of(self, signatures: Any) -> Any:
        """The ufunc with one signature, or a list of them."""
        single = isinstance(signatures, str) or hasattr(signatures, "return_type")
        for signature in [signatures] if single else signatures:
            self.add(signature)
        if self.signatures:
            self.disable_compile()
        return self.build_ufunc()


class UFuncBuilder(Builder):
    def __init__(
        self,
        function: Any,
        identity: Any = None,
        cache: bool = False,
        targetoptions: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(function, cache, targetoptions)
        self.identity = None if identity == "reorderable" else identity

    def add(self, signature: Any) -> None:
        argtypes, return_type = sigutils.normalize_signature(signature)
        self.core.declare(argtypes if return_type is None else return_type(*argtypes))
        self.signatures.append(argtypes)

    def build_ufunc(self) -> UFunc:
        return UFunc(self.core, self.signatures, self.identity)


class GUFuncBuilder(Builder):
    def __init__(
        self,
        function: Any,
        layout: str,
        identity: Any = None,
        cache: bool = False,
        targetoptions: dict[str, Any] | None = None,
        writable_args: Any = (),
    ) -> None:
        super().__init__(function, cache, targetoptions)
        self.layout = layout

    def add(self, signature: Any) -> None:
        argtypes, return_type = sigutils.normalize_signature(signature)
        if return_type not in (None, types.void):
            raise TypeError(
                f"guvectorized functions cannot return values, but {signature} specifies "
                f"{return_type} return type. Write results to the last arguments."
            )
        # The function gets views of broadcast arrays, which have strides of their own.
        argtypes = tuple(t.copy(layout="A") if isinstance(t, types.Array) else t for t in argtypes)
        self.core.declare(argtypes)
        self.signatures.append(argtypes)

    def build_ufunc(self) -> GUFunc:
        return GUFunc(self.core, self.signatures, self.layout)
