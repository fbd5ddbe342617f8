"""One call of a ufunc on `DeviceArray`s or host arrays. It is queued at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from numba_vulkan.algorithms.elementwise import forms, running
from numba_vulkan.algorithms.elementwise.calls import called
from numba_vulkan.algorithms.elementwise.expressions import Expression, Number, as_array, loaded
from numba_vulkan.algorithms.elementwise.promotion import BOOL, USUAL, Elementwise, Rules
from numba_vulkan.algorithms.reduce.requests import Axes, How, normalized, reduced
from numba_vulkan.arrays import DeviceArray
from numba_vulkan.ufuncs.operands import Call, Result, shape_of


def apply(
    operation: Elementwise,
    call: Call,
    rules: Rules = USUAL,
    dtypes: Sequence[np.dtype] | None = None,
) -> Result | tuple[Result, ...]:
    """Inputs on the host are first converted to `dtypes`, if those are given."""
    mask = _mask(call)
    others = [each for each in (call.where, *call.outs) if each is not None]
    shape = forms.broadcast([shape_of(each) for each in (*call.inputs, *others)])
    values = [call.input(x, dtypes[i] if dtypes else None) for i, x in enumerate(call.inputs)]
    operands = [loaded(x) if isinstance(x, DeviceArray) else x for x in values]
    results = [
        called(operation, operands, Expression, rules._replace(part=part) if part else rules)
        for part in range(len(call.outs))
    ]
    full = [x for x in values if isinstance(x, DeviceArray) and x.shape == shape and x.ndim > 1]
    order = "F" if full and all(x.is_f_contiguous() for x in full) else "C"
    targets = [call.output(i, shape, each._form.dtype, order) for i, each in enumerate(results)]
    if len(results) > 1 and any(out is not None for out in call.outs):
        # The first output may be an input, which the second still needs.
        results = [running.computed(result, call.stream) for result in results]
    for target, result in zip(targets, results, strict=True):
        running.store(loaded(target), result, call.stream, mask)
    return call.results()


def reduce(
    how: How,
    call: Call,
    axis: Axes,
    dtype: np.dtype | None = None,
    keepdims: bool = False,
    initial: Number | DeviceArray | None = None,
    identity: Number | None = None,
) -> Result:
    """As ``numpy.ufunc.reduce``. `identity` is what a user's function gives for no elements."""
    source, (out,) = call.upload(call.inputs[0]), call.outs
    axes = normalized(axis, source.ndim)
    if initial is None and any(source.shape[i] == 0 for i in axes):
        initial = identity
    if isinstance(initial, DeviceArray):
        initial = call.download(initial)[()]
    mask, wanted = _mask(call), None if out is None else out.dtype
    folded = reduced(how, loaded(source), axes, call.stream, dtype, wanted, initial, mask)
    kept = [1 if i in axes else n for i, n in enumerate(source.shape)]
    result = as_array(folded).reshape(kept if keepdims else folded._form.shape)
    if out is None and result.is_c_contiguous():
        call.adopt(result)
    else:
        target = call.output(0, result.shape, result.dtype)
        running.store(loaded(target), loaded(result), call.stream)
    (found,) = call.delivered(lone_on_host=True)
    return found


def _mask(call: Call) -> Expression | None:
    return None if call.where is None else loaded(call.converted(call.where, BOOL))
