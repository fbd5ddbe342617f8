"""NumPy's own ufuncs on device arrays, by way of ``__array_ufunc__``."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from numba_vulkan.algorithms.elementwise import assign, promotion, running
from numba_vulkan.algorithms.elementwise.calls import called
from numba_vulkan.algorithms.elementwise.expressions import Expression, Number, as_array, loaded
from numba_vulkan.algorithms.elementwise.promotion import not_on_device
from numba_vulkan.algorithms.matmul import matmul
from numba_vulkan.algorithms.reduce.requests import Axes
from numba_vulkan.arrays import DeviceArray, layout
from numba_vulkan.ufuncs import applying
from numba_vulkan.ufuncs.operands import (
    PYTHON_NUMBERS,
    Call,
    Operand,
    dtype_of,
    is_modern,
    operand,
    shape_of,
)

Outs = Sequence[object]


def array_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Run ``ufunc.method(*inputs, **kwargs)`` on the device, by NumPy's rules."""
    if method == "__call__" and not kwargs and (result := _quickly(ufunc, inputs)) is not None:
        return result
    if any(map(is_modern, (*inputs, *kwargs.get("out", ())))):
        return NotImplemented
    if ufunc in (np.equal, np.not_equal) and any(value is None for value in inputs):
        return _never_equal(ufunc, *(value for value in inputs if value is not None), **kwargs)
    values = [operand(value) for value in inputs]
    if any(not isinstance(value, int) and dtype_of(value).kind in "OSU" for value in values):
        return NotImplemented
    run = METHODS.get(f"{ufunc.__name__}.{method}" if ufunc.signature else method)
    if run is None:
        raise not_on_device(f"{ufunc.__name__}.{method}".removesuffix(".__call__"))
    if kwargs and (unknown := kwargs.keys() - _keywords(run)):
        raise not_on_device(
            f"{ufunc.__name__} with {', '.join(f'{name}=' for name in sorted(unknown))}"
        )
    return run(ufunc, *values, **kwargs)


def _quickly(ufunc: np.ufunc, inputs: Sequence[Any]) -> DeviceArray | None:
    """The everyday case of an operator, in a third of the time. None for any other."""
    arrays = [x for x in inputs if type(x) not in PYTHON_NUMBERS]
    first = arrays[0]
    for x in arrays:
        if type(x) is not DeviceArray or x.device is not first.device or x.dtype.kind in "SUV":
            return None
    if ufunc.nout > 1 or ufunc.signature:
        return None
    result = called(ufunc, [loaded(x) if type(x) is DeviceArray else x for x in inputs], Expression)
    form = result._form
    if len(form.shape) > 1 and not layout.is_packed(form.shape, form.strides, form.itemsize):
        return None
    array = as_array(running.computed(result, first._stream(0)))
    vars(array)["stream"] = first.stream
    return array


@functools.cache
def _keywords(method: Callable[..., object]) -> set[str]:
    return set(inspect.signature(_call if method is _outer else method).parameters)


class _Unanimous(DeviceArray):
    """Its elements are all alike, so ``if array == None:`` is not ambiguous."""

    verdict: bool

    def __bool__(self) -> bool:
        return self.verdict


def _never_equal(ufunc: np.ufunc, array: DeviceArray, **kwargs: Any) -> object:
    """No element is None."""
    result = _Unanimous(
        array.shape, layout.packed_strides(array.shape, 1), bool, array.stream, device=array.device
    )
    result.verdict = ufunc is np.not_equal
    result.fill(result.verdict)
    return _call(np.logical_or, result, False, **kwargs) if kwargs else result


def _call(
    ufunc: np.ufunc,
    *inputs: Operand,
    out: Outs = (),
    where: object = True,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> object:
    call = Call(inputs, out or (None,) * ufunc.nout, None, where)
    outs = tuple(None if each is None else dtype_of(each) for each in call.outs)
    return applying.apply(ufunc, call, promotion.rules_for(ufunc, dtype, None, casting, outs))


def _outer(ufunc: np.ufunc, a: Operand, b: Operand, **kwargs: Any) -> object:
    a = a if isinstance(a, DeviceArray) else np.asarray(a)
    return _call(ufunc, a.reshape(a.shape + (1,) * len(shape_of(b))), b, **kwargs)


def _reduce(
    ufunc: np.ufunc,
    array: Operand,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    out: Outs = (None,),
    keepdims: bool = False,
    initial: Number | None = None,
    where: object = True,
) -> object:
    wanted = None if dtype is None else np.dtype(dtype)
    return applying.reduce(ufunc, Call([array], out, None, where), axis, wanted, keepdims, initial)


def _matmul(
    ufunc: np.ufunc, a: Operand, b: Operand, out: Outs = (None,), dtype: DTypeLike | None = None
) -> object:
    left, right = shape_of(a), shape_of(b)
    if not (left and right) or left[-1] != right[-min(2, len(right))]:
        raise ValueError(f"matmul cannot multiply the shapes {left} and {right}")
    call = Call([a, b], out, None)
    kinds = dtype_of(a), dtype_of(b), None if call.outs[0] is None else dtype_of(call.outs[0])
    signature = None, None, None if dtype is None else np.dtype(dtype)
    common = promotion.check(ufunc.resolve_dtypes(kinds, signature=signature)[-1])
    rows, columns = call.converted(a, common), call.converted(b, common)
    product = matmul(
        rows if len(left) > 1 else rows[None],
        columns if len(right) > 1 else columns[:, None],
        call.stream,
    )
    product = product.reshape(product.shape[:-2] + left[-2:-1] + right[1:][-1:])
    if call.outs[0] is None:
        call.adopt(product)
    else:
        assign(call.output(0, product.shape, common), product, call.stream)
    return call.delivered(lone_on_host=True)[0]


METHODS: dict[str, Callable[..., object]] = {
    "__call__": _call,
    "reduce": _reduce,
    "outer": _outer,
    "matmul.__call__": _matmul,
}
