"""Functions that were declared for another target, compiled afresh for this one."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from numba.core.target_extension import dispatcher_registry, target_registry
from numba.np.ufunc.dufunc import DUFunc

from numba_vulkan.frontend.target.descriptor import VulkanDescriptor
from numba_vulkan.frontend.target.options import FunctionOptions, active_options

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

_OWN_OPTIONS = ("fastmath", "boundscheck", "error_model")
_twins: weakref.WeakKeyDictionary[Any, dict[object, VulkanDispatcher]] = weakref.WeakKeyDictionary()


def as_callee(value: object) -> VulkanDispatcher | None:
    """The Vulkan dispatcher that stands for `value`, or None if it is no compiled function."""
    if isinstance(value, DUFunc):
        value = value._dispatcher
    if isinstance(value, type) or not hasattr(type(value), "targetdescr"):
        return None
    if isinstance(value.targetdescr, VulkanDescriptor):  # type: ignore[attr-defined]
        return cast("VulkanDispatcher", value)
    return _twin(value) if hasattr(value, "py_func") else None


def _twin(foreign: Any) -> VulkanDispatcher:
    caller = active_options() or FunctionOptions()
    key = (caller.target, *_inherited(caller).values())
    twins = _twins.setdefault(foreign, {})
    if key not in twins:
        twins[key] = twin = inheriting_jit(**foreign.targetoptions)(foreign.py_func)
        twin.locals = dict(getattr(foreign, "locals", None) or {})
        if not getattr(foreign, "_can_compile", True):
            # Its signatures convert the arguments and the result, here as on the host.
            twin._declared.extend(foreign.nopython_signatures)
            twin._can_compile = not twin._declared
    return twins[key]


def _inherited(caller: FunctionOptions) -> dict[str, Any]:
    return {
        "fastmath": caller.float_flags,
        "narrow_math": caller.narrow_math,
        "boundscheck": caller.boundscheck,
        "error_model": caller.error_model,
    }


def inheriting_jit(**options: Any) -> Callable[[Any], Any]:
    """The decorator for overloads and ``@njit`` helpers: an option left out is the caller's."""
    caller = active_options() or FunctionOptions()
    given = {name: options[name] for name in _OWN_OPTIONS if options.get(name) is not None}
    dispatcher = dispatcher_registry[target_registry[caller.target]]
    return functools.partial(dispatcher, targetoptions=_inherited(caller) | given)
