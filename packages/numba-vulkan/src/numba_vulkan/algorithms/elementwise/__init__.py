"""Operations on each element, fused into one kernel for a whole expression.

`forms` and `expressions` describe what to compute, with `promotion` for the dtypes. `recipes` keeps
what a kernel depends on, `frames`, `rules` and `mapping` write it as LLVM IR, `routines` compiles
it, and `running` launches it. Each step is done once for a pattern, and then looked up.
"""

from __future__ import annotations

import numpy as np

from numba_vulkan.algorithms.elementwise import forms, promotion, running
from numba_vulkan.algorithms.elementwise.calls import called
from numba_vulkan.algorithms.elementwise.expressions import (
    Expression,
    Number,
    as_array,
    constant,
    loaded,
)
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.device.streams import Stream

__all__ = ["apply", "assign"]


def apply(
    ufunc: np.ufunc, *operands: DeviceArray | Number, out: DeviceArray | None = None, stream: Stream
) -> DeviceArray:
    """``ufunc(*operands, out=out)``, queued at once."""
    given = [loaded(x) if isinstance(x, DeviceArray) else x for x in operands]
    result = called(ufunc, given, Expression)
    if out is None:
        return as_array(running.computed(result, stream))
    forms.check_output(result._form.shape, out.shape)
    running.store(loaded(out), result, stream)
    return out


def assign(target: DeviceArray, source: DeviceArray | Number, stream: Stream) -> None:
    """``target[...] = source``, broadcast and converted, whatever the two have in common."""
    if not isinstance(source, DeviceArray):
        value = constant(source, promotion.check(target.dtype))
    else:
        value = loaded(source._view(target.shape, layout.broadcast_strides(source, target.shape)))
    running.store(loaded(target), value, stream)
