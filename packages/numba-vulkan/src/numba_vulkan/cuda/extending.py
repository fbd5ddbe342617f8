"""Numba's extension API. What is declared for ``target="cuda"`` resolves in these kernels."""

from numba.core import extending as _extending
from numba.core.datamodel import models as core_models
from numba.core.extending import (
    as_numba_type,
    infer,
    infer_getattr,
    make_attribute_wrapper,
    models,
    overload,
    overload_attribute,
    overload_classmethod,
    overload_method,
    register_jitable,
    register_model,
    type_callable,
    typeof_impl,
)

from numba_vulkan.frontend.target.descriptor import lowering_registry as _registry
from numba_vulkan.launch.dispatcher import VulkanDispatcher as _Dispatcher

__all__ = [
    "as_numba_type", "core_models", "infer", "infer_getattr", "intrinsic", "is_jitted",
    "lower_builtin", "lower_cast", "lower_getattr", "lower_getattr_generic", "lower_setattr",
    "lower_setattr_generic", "make_attribute_wrapper", "models", "overload", "overload_attribute",
    "overload_classmethod", "overload_method", "register_jitable", "register_model",
    "type_callable", "typeof_impl",
]  # fmt: skip

intrinsic = _extending.intrinsic(target="cuda")
lower_builtin, lower_cast = _registry.lower, _registry.lower_cast
lower_getattr, lower_getattr_generic = _registry.lower_getattr, _registry.lower_getattr_generic
lower_setattr, lower_setattr_generic = _registry.lower_setattr, _registry.lower_setattr_generic


def is_jitted(function: object) -> bool:
    """Whether `function` is compiled by Numba, for a device or for the CPU."""
    return isinstance(function, _Dispatcher) or _extending.is_jitted(function)
