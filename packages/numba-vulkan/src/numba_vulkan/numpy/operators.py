"""Python's operators on arrays."""

from __future__ import annotations

import datetime
import functools
import numbers
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from numba_vulkan.algorithms.elementwise import forms
from numba_vulkan.algorithms.elementwise.promotion import Rules
from numba_vulkan.arrays.array import DeviceArray
from numba_vulkan.arrays.interop.views import is_masked
from numba_vulkan.device.backlog import lock
from numba_vulkan.numpy import deferral, services, temporaries
from numba_vulkan.numpy.deferrable import Deferrable
from numba_vulkan.numpy.deferral import defer, defer_again, fused_again

if TYPE_CHECKING:
    from numba_vulkan.numpy.array import ndarray

Binary = Callable[["ndarray", Any], "ndarray"]

_KNOWN = (
    Deferrable,
    int,
    float,
    complex,
    np.number,
    np.bool_,
    np.datetime64,
    DeviceArray,
    list,
    tuple,
    range,
)
#: What NumPy compares with each element, though it is no operand here.
_HOST_VALUES = (str, bytes, numbers.Number, datetime.date, datetime.timedelta)


def is_operand(value: object) -> bool:
    """Whether an operation with `value` is ours to do. Arrays that wrap ours get their turn."""
    if isinstance(value, _KNOWN):
        return True
    if isinstance(value, np.ndarray):
        return not is_masked(value) and value.dtype.kind not in "OSU"
    return hasattr(type(value), "__cuda_array_interface__")


def _forward(ufunc: np.ufunc) -> Binary:
    def method(self: ndarray, other: Any) -> ndarray:
        kind = self._family
        if (result := defer_again(kind, ufunc, self, other)) is not None:
            return result
        return defer(kind, ufunc, (self, other)) if is_operand(other) else NotImplemented

    return method


def _reflected(ufunc: np.ufunc) -> Binary:
    def method(self: ndarray, other: Any) -> ndarray:
        kind = self._family
        if (result := defer_again(kind, ufunc, other, self)) is not None:
            return result
        return defer(kind, ufunc, (other, self)) if is_operand(other) else NotImplemented

    return method


@functools.cache
def _rules_into(dtype: np.dtype) -> Rules:
    return Rules(outs=(dtype,))


def _in_place(ufunc: np.ufunc) -> Binary:
    def method(self: ndarray, other: Any) -> ndarray:
        references = sys.getrefcount(other)
        kind, form, temporary = self._family, self._form, None
        if type(other) is kind:
            if self._spoils(other) and temporaries.signs(references) in temporaries.TEMPORARY:
                temporary = other
        elif type(other) is not float and not is_operand(other):
            return NotImplemented
        if not self._writeable:
            self._require_writeable()
        rules = _rules_into(form.dtype)
        with lock:
            found = fused_again(kind, ufunc, self, other, rules)
            if found is not None and found[0]._form.shape == form.shape:
                result, stream, parts, unwatched = found
                deferral.overwrite(self, result, parts, stream, temporary, unwatched)
                return self
        operands, stream = deferral.admitted(kind, (self, other))
        with lock:
            result, parts = deferral.fused(kind, ufunc, operands, stream, rules)
            forms.check_output(result._form.shape, form.shape)
            deferral.overwrite(self, result, parts, stream, temporary)
        return self

    return method


def _arithmetic(ufunc: np.ufunc) -> tuple[Binary, Binary, Binary]:
    return _forward(ufunc), _reflected(ufunc), _in_place(ufunc)


def _power(usual: Binary) -> Binary:
    square = _unary(np.square)

    def method(self: ndarray, other: Any) -> ndarray:
        # As in NumPy. For booleans that gives another dtype than `power` does.
        squared = type(other) is int and other == 2 and self._form.dtype.kind in "biufc"
        return square(self) if squared else usual(self, other)

    return method


def _unary(ufunc: np.ufunc) -> Callable[[ndarray], ndarray]:
    def method(self: ndarray) -> ndarray:
        kind = self._family
        if (result := defer_again(kind, ufunc, self)) is not None:
            return result
        return defer(kind, ufunc, (self,))

    return method


def _equality(ufunc: np.ufunc) -> Binary:
    compare = _forward(ufunc)

    def method(self: ndarray, other: Any) -> ndarray:
        if other is None or (isinstance(other, (str, bytes)) and self.dtype.kind not in "SU"):
            return self._constant(ufunc is np.not_equal, forms.packed(np.dtype(bool), self.shape))
        result = compare(self, other)
        # Python would go on to compare the two objects' identities, and give one bool.
        if result is NotImplemented and isinstance(other, _HOST_VALUES):
            raise TypeError(
                f"a device cannot compare {self.dtype} with {type(other).__name__}. Convert that "
                "to one of NumPy's numbers or times, or compare on the host, with asnumpy(array)."
            )
        return result

    return method


class Operators:
    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _power(_forward(np.power)), *_arithmetic(np.power)[1:]
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __hash__ = None  # type: ignore[assignment]

    def __divmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return services.namespace.value.divmod(self, other) if is_operand(other) else NotImplemented

    def __rdivmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return services.namespace.value.divmod(other, self) if is_operand(other) else NotImplemented

    def __matmul__(self, other: Any) -> ndarray:
        return services.namespace.value.matmul(self, other) if is_operand(other) else NotImplemented

    def __rmatmul__(self, other: Any) -> ndarray:
        return services.namespace.value.matmul(other, self) if is_operand(other) else NotImplemented

    def __imatmul__(self, other: Any) -> ndarray:
        if not is_operand(other):
            return NotImplemented
        if np.ndim(other) < 2:
            raise ValueError("in-place matrix multiplication needs a second operand with two axes")
        return services.namespace.value.matmul(self, other, out=self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # NumPy's arrays and indices of any kind may follow the first input of `at` and `reduceat`.
        operands = inputs if method in ("__call__", "outer") else inputs[:1]
        if not all(map(is_operand, (*operands, *filter(_is_given, kwargs.get("out", ()))))):
            return NotImplemented
        name = ufunc.__name__
        ours = getattr(services.namespace.value, name, None)
        if ours is None or getattr(np, name, None) is not ufunc:
            raise TypeError(
                f"{name} does not run on the device. Apply it to asnumpy(array) instead."
            )
        if len(kwargs.get("out", ())) == 1:
            (kwargs["out"],) = kwargs["out"]
        return (ours if method == "__call__" else getattr(ours, method))(*inputs, **kwargs)


def _is_given(out: object) -> bool:
    return out is not None
