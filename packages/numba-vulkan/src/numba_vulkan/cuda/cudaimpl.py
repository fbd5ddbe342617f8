"""Where extensions of numba.cuda register their lowerings."""

from numba_vulkan.frontend.target.descriptor import lowering_registry as registry

__all__ = ["lower", "lower_attr", "lower_constant", "registry"]

lower = registry.lower
lower_attr = registry.lower_getattr
lower_constant = registry.lower_constant
