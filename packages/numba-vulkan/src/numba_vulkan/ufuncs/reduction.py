"""Combining the elements along some axes of an array.

Each pass has every thread fold a few dozen elements, until one value is left. That needs neither
barriers nor shared memory, takes any dtype, and keeps a sum's rounding error near a pairwise one.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.arrays import DeviceArray
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.ufuncs.loops import apart_from, converter, kernel_around, start
from numba_vulkan.ufuncs.operands import Call, Operand, operand

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


FOLDED_PER_THREAD = 32


class Reducer:
    """Reduces by `function`, which a kernel can call. With `in_order`, strictly left to right."""

    def __init__(self, function: Any, in_order: bool = False) -> None:
        self.function, self.in_order = function, in_order
        self._kernels: dict[np.dtype, Any] = {}

    def reduce(
        self,
        array: Operand,
        axis: Any,
        dtype: np.dtype,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        identity: Any = None,
        stream: StreamLike = None,
    ) -> Any:
        """As ``numpy.ufunc.reduce``, computing in `dtype`."""
        call = Call([array], [] if out is None else [operand(out)], stream)
        source = call.upload(array)
        axes = _axes(axis, source.ndim)
        if self.in_order and len(axes) > 1:
            raise ValueError("this operation depends on the order, so it takes at most one axis")
        kept = [1 if i in axes else n for i, n in enumerate(source.shape)]
        shape = tuple(n for i, n in enumerate(kept) if keepdims or i not in axes)
        is_empty = any(source.shape[i] == 0 for i in axes)
        if is_empty and initial is None and identity is None:
            raise ValueError("zero-size array to a reduction that has no identity: give `initial`")
        result = call.output(out, shape, dtype)
        if is_empty:
            result[...] = np.asarray(identity if initial is None else initial).astype(dtype)
        elif result.size:
            source = _three_axes(apart_from([result], source, in_place=False), axes)
            direct = result.is_c_contiguous() and result.dtype == dtype
            target = result if direct else call.allocate(shape, dtype)
            self._fold(call, source, target.reshape(source.shape[0], 1, source.shape[2]), initial)
            if not direct:
                result[...] = target
        call.on_device = call.on_device and bool(shape)
        return call.results()

    def _fold(self, call: Call, source: DeviceArray, result: DeviceArray, initial: Any) -> None:
        """Reduce the middle axis of `source` into `result`."""
        dtype = result.dtype
        if dtype not in self._kernels:
            self._kernels.setdefault(dtype, kernel_around(self.function, self._write(dtype)))
        first = (np.zeros((), dtype) if initial is None else np.asarray(initial, dtype))[()]
        while source is not result:
            outer, length, inner = source.shape
            lanes = 1 if self.in_order else -(-length // FOLDED_PER_THREAD)
            target = result if lanes == 1 else call.allocate((outer, lanes, inner), dtype)
            arguments = (lanes == 1 and initial is not None, first, source, target)
            start(self._kernels[dtype], target.size, arguments, call.stream)
            source = target

    def _write(self, dtype: np.dtype) -> Any:
        function, convert = self.function, converter(dtype)

        def reduce(has_initial: bool, initial: Any, source: Any, target: Any) -> None:
            outer, lanes, inner = target.shape
            rest, k = divmod(global_id(0), inner)
            i, lane = divmod(rest, lanes)
            if i < outer:
                total = convert(source[i, lane, k])
                if has_initial:
                    total = convert(function(initial, total))
                for j in range(lane + lanes, source.shape[1], lanes):
                    total = convert(function(total, convert(source[i, j, k])))
                target[i, lane, k] = total

        return reduce


def _axes(axis: Any, ndim: int) -> list[int]:
    if axis is None or (ndim == 0 and axis in (0, -1)):
        return list(range(ndim))
    given = axis if isinstance(axis, tuple) else (axis,)
    for i in given:
        if not -ndim <= i < ndim:
            raise np.exceptions.AxisError(i, ndim)
    axes = sorted({i % ndim for i in given})
    if len(axes) < len(given):
        raise ValueError(f"an axis is named twice in {axis}")
    return axes


def _three_axes(array: DeviceArray, axes: list[int]) -> DeviceArray:
    """`array` as (kept, reduced, kept): a view where its strides allow, and otherwise a copy."""
    split = axes[0] if axes else 0
    before = list(range(split))
    after = [i for i in range(split, array.ndim) if i not in axes]
    reduced = sorted(axes, key=lambda i: -abs(array.strides[i]))
    order = before + reduced + after
    view = array._view(tuple(array.shape[i] for i in order), tuple(array.strides[i] for i in order))
    return view.reshape([math.prod(array.shape[i] for i in p) for p in (before, reduced, after)])
