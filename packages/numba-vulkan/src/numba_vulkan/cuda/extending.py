"""Numba's extension API. What is declared for ``target="cuda"`` resolves in these kernels."""

from numba.core import extending as _extending
from numba.core.extending import (
    make_attribute_wrapper,
    models,
    overload,
    overload_attribute,
    overload_method,
    register_jitable,
    register_model,
    type_callable,
    typeof_impl,
)

__all__ = [
    "intrinsic",
    "make_attribute_wrapper",
    "models",
    "overload",
    "overload_attribute",
    "overload_method",
    "register_jitable",
    "register_model",
    "type_callable",
    "typeof_impl",
]

intrinsic = _extending.intrinsic(target="cuda")
