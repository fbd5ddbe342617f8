"""NumPy's rules for ``ufunc.reduce`` and ``argmax``: the axes, the dtypes and the initial value."""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

import numpy as np

from numba_vulkan.algorithms.elementwise import forms, promotion
from numba_vulkan.algorithms.elementwise.expressions import (
    Expression,
    Number,
    applied,
    constant,
    reformed,
)
from numba_vulkan.algorithms.elementwise.forms import Form
from numba_vulkan.algorithms.elementwise.promotion import Rules, Typed
from numba_vulkan.algorithms.reduce.folding import fold
from numba_vulkan.algorithms.reduce.passes import Reduction
from numba_vulkan.base.bfloat import is_bfloat16
from numba_vulkan.device.streams import Stream

Axes = int | tuple[int, ...] | None
#: A ufunc, a function of the user's, "argmin", "argmax", or "mean" of floats.
How = np.ufunc | Typed | str

#: Ufuncs without an identity whose reductions may still take any order.
_EXTREMA = (np.minimum, np.maximum, np.fmin, np.fmax)
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


class Request(NamedTuple):
    reduction: Reduction
    #: The dtype that the operand is converted to, and that in which it is then combined.
    loop: np.dtype
    #: The operand in the dtype in which it is combined.
    form: Form
    #: The identity, or else any number of that dtype.
    identity: Expression


def normalized(axis: Axes, ndim: int) -> tuple[int, ...]:
    if axis is None:
        return _in_order(None, ndim)
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    given = tuple(map(operator.index, axis)) if isinstance(axis, tuple) else (operator.index(axis),)
    if ndim == 0 and not isinstance(axis, tuple) and axis in (0, -1):
        return ()
    return _in_order(given, ndim)


@functools.lru_cache(maxsize=256)
def _in_order(given: tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    if given is None:
        return tuple(range(ndim))
    for each in given:
        if not -ndim <= each < ndim:
            raise np.exceptions.AxisError(each, ndim)
    axes = tuple(sorted({each % ndim for each in given}))
    if len(axes) < len(given):
        raise ValueError("duplicate value in 'axis'")
    return axes


def reduced(
    how: How,
    source: Expression,
    axes: tuple[int, ...],
    stream: Stream,
    dtype: np.dtype | None = None,
    out: np.dtype | None = None,
    initial: Number | None = None,
    mask: Expression | None = None,
    without_identity: bool = False,
) -> Expression:
    """The result without `axes`, in new memory. `out` is the dtype of its destination."""
    key = how, source._form, axes, dtype, out
    reduction, loop, form, start = _requests.get(key) or forms.remember(
        _requests, key, _request(*key)
    )
    identity = start
    if without_identity:
        reduction = reduction._replace(seeded=False)
    if initial is not None:
        start = constant(np.array(initial, loop)[()], form.dtype)
    unseeded = not reduction.seeded and initial is None
    if unseeded and 0 in form.shape and any(form.shape[axis] == 0 for axis in axes):
        raise ValueError(
            f"attempt to get {how} of an empty sequence"
            if isinstance(how, str)
            else f"zero-size array to reduction operation {_name(how)} which has no identity"
        )
    source = source if form is source._form else reformed(source, form)
    if mask is not None:
        if unseeded or reduction.in_order:
            raise ValueError(
                f"reduction operation '{_name(how)}' does not have an identity, so to use a where "
                "mask one has to specify 'initial', and its order must not matter"
            )
        forms.check_output(mask._form.shape, form.shape)
        # An extremum may meet its initial value any number of times.
        source = applied(
            "where", (mask, source, identity if reduction.seeded else start), Expression
        )
        source = reformed(source, forms.arranged(source._form, form))
    return fold(
        source, reduction if initial is None else reduction._replace(seeded=True), start, stream
    )


def _name(how: How) -> str:
    return how if isinstance(how, str) else how.__name__ if isinstance(how, np.ufunc) else how.name


_requests: dict[object, Request] = {}


def _request(
    how: How, form: Form, axes: tuple[int, ...], dtype: np.dtype | None, out: np.dtype | None
) -> Request:
    identity = None
    if how == "mean":
        loop = form.dtype if dtype is None else dtype
        work, identity = np.promote_types(loop, _SINGLE), 0
        reduction = Reduction("add", axes, loop, seeded=True, averaged=True)
    elif isinstance(how, str):
        loop = work = _SINGLE if is_bfloat16(form.dtype) else promotion.check(form.dtype)
        reduction = Reduction(how, axes, np.dtype(np.intp))
    elif isinstance(how, np.ufunc):
        loop = loop_dtype(how, form.dtype, dtype, out)
        # As in NumPy, sums and products of float16 are kept in float32.
        widens = is_bfloat16(loop) or (loop == _HALF and how in (np.add, np.multiply))
        work = _SINGLE if widens else loop
        identity, in_order = how.identity, how.identity is None and how not in _EXTREMA
        if in_order and len(axes) > 1:
            raise ValueError(
                f"reduction operation '{how.__name__}' is not reorderable, so at most one axis may "
                "be specified"
            )
        reduction = Reduction(how.__name__, axes, loop, identity is not None, in_order)
    else:
        loop = work = how.result
        reduction = Reduction(how, axes, loop)
    start = constant(np.array(identity or 0).astype(work)[()], work)
    return Request(reduction, loop, forms.cast(forms.cast(form, loop), work), start)


@functools.cache
def loop_dtype(
    ufunc: np.ufunc, given: np.dtype, dtype: np.dtype | None, out: np.dtype | None
) -> np.dtype:
    """That in which elements of the `given` dtype are combined, for a call's two keywords."""
    if ufunc.nin != 2 or ufunc.nout != 1:
        raise ValueError("reduce only supported for binary functions with a single result")
    promotion.check(given)
    loop = ufunc.resolve_dtypes(
        (out if dtype is None else None, given, None),
        signature=(None if dtype is None else type(dtype), None, None),  # type: ignore[arg-type]
        casting="unsafe",
        reduction=True,
    )[0]
    name, inputs, result = promotion.resolve(ufunc, (loop, loop), Rules())
    if {*inputs, result} != {loop}:
        raise promotion.not_on_device(f"{name}.reduce of {given}")
    return loop
