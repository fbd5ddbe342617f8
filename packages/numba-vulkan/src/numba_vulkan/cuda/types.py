"""Numba's types, and those that numba.cuda adds."""

from numba.core.types import *  # noqa: F403
from numba.core.types import Array, Boolean, Complex, Float, Integer, Number, Record  # noqa: F401

from numba_vulkan.base.bfloat import bfloat16  # noqa: F401
from numba_vulkan.cuda.cg import GridGroup, grid_group  # noqa: F401
