"""Implementations that replace Numba's own, which would be slow or impossible on a device.

Importing a module registers what it holds.
"""

from numba_vulkan.frontend.lowering import (  # noqa: F401
    assignment,
    bfloats,
    bundles,
    complex_numbers,
    constants,
    floats,
    format_strings,
    guards,
    halves,
    indexing,
    integers,
    linear_algebra,
    more_math,
    named_values,
    output,
    ranges,
    reductions,
    vectors,
    views,
)
