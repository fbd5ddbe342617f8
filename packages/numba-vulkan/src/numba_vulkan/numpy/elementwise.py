"""Elementwise work that is no ufunc of NumPy's."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import ArrayLike, DTypeLike

from numba_vulkan.algorithms.elementwise import forms, promotion, running
from numba_vulkan.algorithms.elementwise.callees import Callee
from numba_vulkan.algorithms.elementwise.expressions import Expression, Number, applied, made
from numba_vulkan.algorithms.elementwise.terms import is_opaque
from numba_vulkan.algorithms.library import kernel
from numba_vulkan.device.backlog import lock
from numba_vulkan.device.devices import Which, get_device
from numba_vulkan.numpy import deferral, ufuncs
from numba_vulkan.numpy.array import asarray, described_form, empty_array, filled, ndarray

_ANYWHERE = contextlib.nullcontext()


def where(condition: ArrayLike, x: ArrayLike, y: Any, /) -> ndarray:
    """`x` where the condition holds, and `y` elsewhere."""
    return deferral.defer(ndarray, "where", (condition, x, y))


def clip(
    a: ArrayLike, low: Any = None, high: Any = None, out: Any = None, **options: Any
) -> ndarray:
    """`a`, held between the bounds. None is no bound."""
    a = asarray(a)
    if a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None and high is None:
        return a.copy("K") if out is None and not options else ufuncs.maximum(a, a, out, **options)
    if low is None or high is None:
        bound, extremum = (high, ufuncs.minimum) if low is None else (low, ufuncs.maximum)
        return extremum(a, bound, out, **options)
    (_, low, high), _ = deferral.admitted(ndarray, (a, low, high))
    kinds = (x.dtype if isinstance(x, ndarray) else x for x in (a, low, high))
    if options.get("dtype") is None and a.dtype.kind not in "mM":
        options["dtype"] = np.result_type(*kinds)
    typing = {name: options[name] for name in ("dtype", "casting") if name in options}
    return ufuncs.minimum(ufuncs.maximum(a, low, **typing), high, out, **options)


def full(
    shape: Any, value: Number, dtype: DTypeLike, order: str = "C", device: Which = None
) -> ndarray:
    """An array that holds one number throughout."""
    place = get_device(device)
    form = described_form(shape, dtype, order, place)
    if not is_opaque(form.dtype):
        return filled(value, form, place)
    result = empty_array(shape, dtype, order, place)
    result[...] = value
    return result


def indices_along(
    shape: Any, axis: int, dtype: DTypeLike = np.int64, device: Which = None
) -> ndarray:
    """An array whose every element is its own index along `axis`."""
    place = get_device(device)
    form = _indices(described_form(shape, dtype, "C", place), axis)
    return deferral.generate(ndarray, made(form), place)


@functools.lru_cache(maxsize=256)
def _indices(like: forms.Form, axis: int) -> forms.Form:
    steps = tuple(int(each == axis % len(like.shape)) for each in range(len(like.shape)))
    whole = forms.packed(like.dtype if like.dtype.kind in "iuf" else np.dtype(np.int64), like.shape)
    index = forms.node("index", (), whole.dtype, whole.shape, whole.strides, steps)
    return forms.cast(index, promotion.check(like.dtype))


def scalar_function(function: Callable[..., Any]) -> Callable[..., ndarray]:
    """Make a function of numbers, in the language of kernels, into ``f(dtype, *operands)``.

    It is applied to each element at once, in one kernel with its deferred operands.
    """
    compiled = kernel(getattr(function, "py_func", function), narrow=False)

    @functools.cache
    def callee(result: np.dtype, *dtypes: np.dtype) -> Callee:
        return Callee(compiled, dtypes, result)

    def call(dtype: DTypeLike, *given: Any, device: Which = None) -> ndarray:
        with _ANYWHERE if device is None else get_device(device):
            operands, stream = deferral.admitted(ndarray, given)
        dtypes = (x.dtype if isinstance(x, ndarray) else np.asarray(x).dtype for x in operands)
        # Compiling a kernel that names a deferred array takes the locks in this order too.
        with global_compiler_lock._lock, lock:
            taken = [deferral.taken(x, stream) if isinstance(x, ndarray) else x for x in operands]
            expression = applied(callee(np.dtype(dtype), *dtypes), taken, Expression)
            return ndarray._of(running.computed(expression, stream), stream.device)

    return call
