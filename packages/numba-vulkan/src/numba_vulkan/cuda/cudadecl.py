"""Where extensions of numba.cuda register their typing templates."""

from numba_vulkan.frontend.target.descriptor import typing_registry as registry

__all__ = ["register", "register_attr", "register_global", "registry"]

register = registry.register
register_attr = registry.register_attr
register_global = registry.register_global
