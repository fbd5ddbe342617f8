"""NumPy's own ufuncs on device arrays, by way of ``__array_ufunc__``."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from numba_vulkan.arrays import DeviceArray
from numba_vulkan.ufuncs.elementwise import apply
from numba_vulkan.ufuncs.loops import Loop, LoopDispatcher, apart_from, broadcast, converter
from numba_vulkan.ufuncs.operands import Call, Operand, dtype_of, operand, shape_of
from numba_vulkan.ufuncs.reduction import Reducer
from numba_vulkan.ufuncs.scalars import absent, scalar_function

#: Ufuncs without an identity whose reductions may still take any order.
EXTREMA = (np.minimum, np.maximum, np.fmin, np.fmax)
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def array_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Run ``ufunc.method(*inputs, **kwargs)`` on the device, by NumPy's rules."""
    values = [operand(value) for value in inputs]
    if any(dtype_of(value).kind in "OSU" for value in values):
        return NotImplemented
    run = _matmul if (ufunc, method) == (np.matmul, "__call__") else METHODS.get(method)
    if run is None:
        raise absent(f"{ufunc.__name__}.{method}")
    if unknown := kwargs.keys() - _keywords(run):
        raise absent(f"{ufunc.__name__} with {', '.join(f'{name}=' for name in sorted(unknown))}")
    return run(ufunc, *values, **kwargs)


@functools.cache
def _keywords(method: Any) -> set[str]:
    return set(inspect.signature(_call if method is _outer else method).parameters)


def _computed_in(dtype: np.dtype) -> np.dtype:
    # As in NumPy, sums of float16 are kept in float32.
    return np.dtype(np.float32) if dtype == np.float16 else dtype


@functools.cache
def numpy_loop(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> Loop:
    return Loop(scalar_function(ufunc, dtypes[0]), dtypes, ufunc.nout)


def _resolve(
    ufunc: np.ufunc, inputs: Sequence[Operand], outs: Sequence[Any], dtype: Any, casting: Any
) -> tuple[np.dtype, ...]:
    """The dtypes of the loop that NumPy would choose."""
    weak = (int, float, complex)
    given: list[Any] = [type(v) if type(v) in weak else dtype_of(v) for v in inputs]
    given += [None if out is None else dtype_of(operand(out)) for out in outs]
    wanted = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    options: dict[str, Any] = {} if dtype is None else {"signature": wanted}
    return ufunc.resolve_dtypes(tuple(given), casting=casting, **options)


def _call(
    ufunc: np.ufunc,
    *inputs: Operand,
    out: tuple[Any, ...] = (),
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Any:
    outs = out or (None,) * ufunc.nout
    if ufunc in COMPARISONS and all(dtype_of(value).kind in "iu" for value in inputs):
        # These take a Python integer that the other side's dtype cannot hold.
        inputs = tuple(
            np.asarray(v, np.min_scalar_type(v)) if type(v) is int else v for v in inputs
        )
    dtypes = _resolve(ufunc, inputs, outs, dtype, casting)
    return apply(numpy_loop(ufunc, dtypes[: ufunc.nin]), inputs, outs, dtypes, where=where)


def _outer(ufunc: np.ufunc, a: Operand, b: Operand, **kwargs: Any) -> Any:
    a = a if isinstance(a, DeviceArray) else np.asarray(a)
    return _call(ufunc, a.reshape(a.shape + (1,) * len(shape_of(b))), b, **kwargs)


@functools.cache
def _reducer(ufunc: np.ufunc, dtype: np.dtype) -> Reducer:
    in_order = ufunc.identity is None and ufunc not in EXTREMA
    return Reducer(scalar_function(ufunc, dtype), in_order)


def _reduce(
    ufunc: np.ufunc,
    array: Operand,
    axis: Any = 0,
    dtype: Any = None,
    out: tuple[Any, ...] = (None,),
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    if dtype is None and out[0] is not None:
        dtype = dtype_of(operand(out[0]))
    dtype = ufunc.reduce(np.ones(1, dtype_of(array)), dtype=dtype).dtype
    reduce = functools.partial(
        _reducer(ufunc, dtype).reduce, keepdims=keepdims, initial=initial, identity=ufunc.identity
    )
    if _computed_in(dtype) == dtype:
        return reduce(array, axis, dtype, out[0])
    wide = reduce(array, axis, _computed_in(dtype))
    return _call(np.positive, operand(wide), out=out, dtype=dtype)


@functools.cache
def _dot_loop(dtype: np.dtype) -> Loop:
    convert = converter(_computed_in(dtype))

    def matmul(row: Any, column: Any) -> Any:
        total = convert(0)
        for k in range(len(row)):
            total = convert(total + convert(row[k]) * convert(column[k]))
        return total

    return Loop(LoopDispatcher(matmul), (), returns=1)


def _matmul(
    ufunc: np.ufunc, a: Operand, b: Operand, out: tuple[Any, ...] = (None,), dtype: Any = None
) -> Any:
    """One thread for each element of the product."""
    if not (shape_of(a) and shape_of(b)) or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"matmul cannot multiply the shapes {shape_of(a)} and {shape_of(b)}")
    dtype = _resolve(ufunc, (a, b), out, dtype, "same_kind")[-1]
    call = Call([a, b], [operand(o) for o in out if o is not None], None)
    rows, columns = call.upload(a), call.upload(b)
    if b.ndim > 1:
        columns = columns.swapaxes(-1, -2)
    if a.ndim > 1 and b.ndim > 1:
        rows, columns = rows[..., :, None, :], columns[..., None, :, :]
    shape = np.broadcast_shapes(rows.shape[:-1], columns.shape[:-1])
    result = call.output(out[0], shape, dtype)
    vectors = [apart_from([result], array, in_place=False) for array in (rows, columns)]
    vectors = [broadcast(array, (*shape, a.shape[-1])) for array in vectors]
    _dot_loop(dtype).run(shape, vectors, [result], call.stream)
    call.on_device = call.on_device and bool(shape)
    return call.results()


METHODS: dict[str, Any] = {"__call__": _call, "reduce": _reduce, "outer": _outer}
