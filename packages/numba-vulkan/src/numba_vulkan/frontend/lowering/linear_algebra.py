"""NumPy's products, norm, determinant and inverse, for small vectors and matrices.

Each is a formula over NumPy arrays of `_Scalar`. Run on types alone it gives the result's type, and
run on values it writes the code.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate

from numba_vulkan.frontend.target.bundles import Small, unpack
from numba_vulkan.frontend.target.descriptor import lowering_registry, typing_registry

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext


@dataclass(frozen=True, eq=False)
class _Scalar:
    typing: TypingContext
    type: types.Type
    #: While the code is written: where, and the number's value there.
    place: tuple[TargetContext, KernelBuilder] | None = None
    value: ir.Value | None = None

    def to(self, type: types.Type) -> _Scalar:
        if self.place is None:
            return replace(self, type=type)
        context, builder = self.place
        return replace(self, type=type, value=context.cast(builder, self.value, self.type, type))

    def apply(self, function: Any, *others: _Scalar) -> _Scalar:
        callee, operands = self.typing.resolve_value_type(function), (self, *others)
        signature = self.typing.resolve_function_type(callee, tuple(x.type for x in operands), {})
        if self.place is None:
            return replace(self, type=signature.return_type)
        context, builder = self.place
        args = [x.to(wanted).value for x, wanted in zip(operands, signature.args, strict=True)]
        value = context.get_function(callee, signature)(builder, args)
        return replace(self, type=signature.return_type, value=value)

    def __add__(self, other: _Scalar) -> _Scalar:
        return self.apply(operator.add, other)

    def __sub__(self, other: _Scalar) -> _Scalar:
        return self.apply(operator.sub, other)

    def __mul__(self, other: _Scalar) -> _Scalar:
        return self.apply(operator.mul, other)

    def __neg__(self) -> _Scalar:
        return self.apply(operator.neg)


def _inexact(numbers: np.ndarray) -> np.ndarray:
    """As in NumPy, integers become float64. Floats of 16 bits would overflow: they widen."""
    first = numbers.flat[0]
    is_whole = isinstance(first.type, types.Integer | types.Boolean)
    type = types.float64 if is_whole else first.typing.unify_pairs(first.type, types.float32)
    return np.frompyfunc(lambda x: x.to(type), 1, 1)(numbers)


def _dot(x: np.ndarray, y: np.ndarray) -> Any:
    if x.shape[-1] != y.shape[0]:
        raise errors.TypingError(f"shapes {x.shape} and {y.shape} cannot be multiplied.")
    return x @ y


def _cross(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if not x.shape == y.shape == (3,):
        raise errors.TypingError(f"np.cross takes two vec3, not shapes {x.shape} and {y.shape}.")
    return x[[1, 2, 0]] * y[[2, 0, 1]] - x[[2, 0, 1]] * y[[1, 2, 0]]


def _outer(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.ndim != 1 or y.ndim != 1:
        raise errors.TypingError("np.outer takes two vectors.")
    return np.outer(x, y)


def _norm(x: np.ndarray) -> _Scalar:
    sizes = [n.apply(abs) if isinstance(n.type, types.Complex) else n for n in _inexact(x).flat]
    return functools.reduce(operator.add, (size * size for size in sizes)).apply(math.sqrt)


def _square(matrix: np.ndarray) -> np.ndarray:
    if matrix.shape != (len(matrix), len(matrix)):
        raise errors.TypingError(f"this needs a square matrix, not one of shape {matrix.shape}.")
    return _inexact(matrix)


def _cofactor(matrix: np.ndarray, row: int, column: int) -> _Scalar:
    rest = np.delete(np.delete(matrix, row, 0), column, 1)
    minor = rest[0, 0] if len(rest) == 1 else _expanded(rest)
    return -minor if (row + column) % 2 else minor


def _expanded(matrix: np.ndarray) -> _Scalar:
    terms = (x * _cofactor(matrix, 0, column) for column, x in enumerate(matrix[0]))
    return functools.reduce(operator.add, terms)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    matrix = _square(matrix)
    cofactors = np.empty_like(matrix)
    for at in np.ndindex(matrix.shape):
        cofactors[at] = _cofactor(matrix, *at)
    determinant = matrix[0] @ cofactors[0]
    return np.frompyfunc(lambda x: x.apply(operator.truediv, determinant), 1, 1)(cofactors.T)


_FORMULAS: dict[Any, tuple[int, Callable[..., Any]]] = {
    **dict.fromkeys((np.dot, operator.matmul, operator.imatmul), (2, _dot)),
    np.cross: (2, _cross),
    np.outer: (2, _outer),
    np.linalg.norm: (1, _norm),
    np.linalg.det: (1, lambda matrix: _expanded(_square(matrix))),
    np.linalg.inv: (1, _inverse),
}


def _declare(function: Any, arity: int, formula: Callable[..., Any]) -> None:
    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Any, kws: Any) -> Signature | None:
            if kws or len(args) != arity or not all(isinstance(arg, Small) for arg in args):
                return None
            found = formula(*(np.full(x.shape, _Scalar(self.context, x.dtype)) for x in args))
            if isinstance(found, _Scalar):
                return found.type(*args)
            return Small(found.flat[0].type, found.shape)(*args)

    @lowering_registry.lower(function, *[Small] * arity)
    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> ir.Value:
        def numbers(small: Small, value: ir.Value) -> np.ndarray:
            scalar = functools.partial(
                _Scalar, context.typing_context, small.dtype, (context, builder)
            )
            return np.array([scalar(x) for x in unpack(builder, small, value)]).reshape(small.shape)

        found = formula(*map(numbers, signature.args, args))
        if isinstance(found, _Scalar):
            return found.value
        return cgutils.pack_array(builder, [x.value for x in found.flat])

    typing_registry.register_global(function, types.Function(Template))


for _function, _row in _FORMULAS.items():
    _declare(_function, *_row)
