"""Ufuncs of numbers."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import types
from numba.np import numpy_support

from numba_vulkan.arrays import DeviceArray
from numba_vulkan.base.records import element_type
from numba_vulkan.ufuncs.loops import Loop, apart_from, broadcast
from numba_vulkan.ufuncs.operands import (
    Call,
    Operand,
    choose,
    dtype_of,
    given_outputs,
    operand,
    shape_of,
)
from numba_vulkan.ufuncs.reduction import Reducer

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike


def as_dtype(numba_type: Any) -> np.dtype:
    """The dtype of a number's type, or of an array type's elements."""
    if isinstance(numba_type, types.Array | types.EnumMember):
        return as_dtype(numba_type.dtype)
    if numba_type == types.float16:
        return np.dtype(np.float16)
    return numpy_support.as_dtype(numba_type)


def apply(
    loop: Loop,
    inputs: Sequence[Operand],
    outs: Sequence[Any],
    dtypes: Sequence[np.dtype],
    stream: StreamLike = None,
    where: Any = True,
) -> Any:
    """Run `loop` as NumPy runs a ufunc. `dtypes` are those of the inputs and then the outputs."""
    masks = [] if where is True else [operand(where)]
    given = [operand(out) for out in outs if out is not None]
    shape = np.broadcast_shapes(*map(shape_of, (*inputs, *masks, *given)))
    call = Call([*inputs, *masks], given, stream)
    values = [call.input(value, dtype) for value, dtype in zip(inputs, dtypes, strict=False)]
    values += [call.upload(mask, np.dtype(bool)) for mask in masks]
    full = [value for value in values if value.shape == shape and len(shape) > 1]
    order = "F" if full and all(v.is_f_contiguous() for v in full) else "C"
    outputs = [
        call.output(out, shape, dtype, order)
        for out, dtype in zip(outs, dtypes[len(inputs) :], strict=True)
    ]
    values = [
        broadcast(apart_from(outputs, v, in_place=True), shape) if isinstance(v, DeviceArray) else v
        for v in values
    ]
    loop.run(shape, values[: len(inputs)], outputs, call.stream, *values[len(inputs) :])
    return call.results()


class UFunc:
    """A function of numbers, applied on the device to each element of broadcast arrays.

    Results are device arrays if an input is one, and otherwise NumPy arrays. Kernels can call it
    on numbers.
    """

    __name__: str
    nout = 1

    def __init__(self, core: Any, signatures: Sequence[Any], identity: Any = None) -> None:
        functools.update_wrapper(self, core.py_func, updated=())
        self.identity = identity
        self.nin = len(inspect.signature(core.py_func).parameters)
        self._core, self._signatures = core, list(signatures)
        self._dtypes = [tuple(map(as_dtype, argtypes)) for argtypes in signatures]
        self._loops: dict[tuple[np.dtype, ...], tuple[Loop, np.dtype]] = {}
        self._reducer = Reducer(core)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._core, self._signatures, self.identity)

    def __repr__(self) -> str:
        return f"<device ufunc {self.__name__!r}>"

    @property
    def _numba_type_(self) -> Any:
        return self._core._numba_type_

    def __call__(
        self, *args: Any, out: Any = None, where: Any = True, stream: StreamLike = None
    ) -> Any:
        if len(args) not in (self.nin, self.nin + 1):
            raise TypeError(f"{self.__name__} takes {self.nin} inputs, got {len(args)}")
        outs = given_outputs(args[self.nin :], out, 1)
        inputs = [operand(arg) for arg in args[: self.nin]]
        loop, result = self._select(inputs)
        if outs[0] is not None and not np.can_cast(result, dtype_of(operand(outs[0])), "same_kind"):
            raise TypeError(f"{self.__name__} gives {result}, which the output cannot hold")
        return apply(loop, inputs, outs, (*loop.dtypes, result), stream, where)

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        stream: StreamLike = None,
    ) -> Any:
        """Combine the elements along `axis`, in no fixed order. A lone result is a NumPy scalar."""
        if self.nin != 2:
            raise ValueError(f"reduce needs a function of two numbers, not {self.__name__}")
        array = operand(array)
        _, dtype = self._select([array, array])
        loop, again = self._select([np.empty(0, dtype), array])
        if again != dtype or set(loop.dtypes) != {dtype}:
            raise TypeError(f"to reduce, {self.__name__} needs a signature with only {dtype}")
        return self._reducer.reduce(
            array, axis, dtype, out, keepdims, initial, self.identity, stream
        )

    def _select(self, inputs: Sequence[Operand]) -> tuple[Loop, np.dtype]:
        """The loop for these inputs, and the dtype of its result."""
        dtypes = tuple(map(dtype_of, inputs))
        if self._dtypes:
            dtypes = self._dtypes[choose(self.__name__, self._dtypes, inputs, lossy=False)]
        if dtypes not in self._loops:
            signature = self._core.compile_device(tuple(map(element_type, dtypes))).signature
            loop = Loop(self._core, dtypes, returns=1)
            self._loops[dtypes] = loop, as_dtype(signature.return_type)
        return self._loops[dtypes]
