"""The error of a kernel that cannot be compiled."""

from numba_vulkan.base.errors import Place, UnsupportedError  # noqa: F401 (pickles name both)

__all__ = ["UnsupportedError"]
