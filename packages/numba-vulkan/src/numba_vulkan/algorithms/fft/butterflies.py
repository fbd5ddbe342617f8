"""Short transforms as straight code, for any length that is known when a kernel is compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.typing import Signature

from numba_vulkan.algorithms.fft.roots import primes_of, roots
from numba_vulkan.frontend.intrinsics.declaring import intrinsic

if TYPE_CHECKING:
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext

#: The real and the imaginary part.
Number = tuple[ir.Value, ir.Value]


@intrinsic
def butterfly(
    typing: TypingContext, values: types.Array, start: types.Integer, length: types.Integer
) -> tuple[Signature, Callable[..., None]]:
    """Transform ``values[start : start + length]`` of a contiguous complex array, in place."""
    if not isinstance(length, types.IntegerLiteral):
        raise errors.RequireLiteralValue("the length of a butterfly must be a constant.")

    def codegen(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> None:
        first = builder.gep(context.make_array(values)(context, builder, args[0]).data, [args[1]])
        places = [
            [cgutils.gep_inbounds(builder, first, index, part) for part in range(2)]
            for index in range(length.literal_value)
        ]
        given = [(builder.load(real), builder.load(imag)) for real, imag in places]
        for parts, result in zip(places, _Emitter(builder).transform(given), strict=True):
            for pointer, value in zip(parts, result, strict=True):
                builder.store(value, pointer)

    return types.none(values, types.intp, length), codegen


def _root(power: int, order: int) -> complex:
    return complex(roots(np.array(power), order))


class _Emitter:
    def __init__(self, builder: KernelBuilder) -> None:
        self.builder = builder

    def add(self, x: Number, y: Number) -> Number:
        return self.builder.fadd(x[0], y[0]), self.builder.fadd(x[1], y[1])

    def subtract(self, x: Number, y: Number) -> Number:
        return self.builder.fsub(x[0], y[0]), self.builder.fsub(x[1], y[1])

    def scale(self, x: Number, factor: float) -> Number:
        constant = x[0].type(factor)
        return self.builder.fmul(x[0], constant), self.builder.fmul(x[1], constant)

    def rotate(self, x: Number, root: complex) -> Number:
        if root == 1:
            return x
        quarter = x[1], self.builder.fneg(x[0])
        if root == -1j:
            return quarter
        return self.subtract(self.scale(x, root.real), self.scale(quarter, root.imag))

    def transform(self, xs: list[Number]) -> list[Number]:
        """By Cooley and Tukey's splitting, down to primes."""
        length = len(xs)
        if length <= 2:
            return xs if length == 1 else [self.add(*xs), self.subtract(*xs)]
        factor = 4 if length % 4 == 0 and length > 4 else primes_of(length)[0]
        if factor == length:
            return self._of_odd_prime(xs)
        parts = [self.transform(xs[first::factor]) for first in range(factor)]
        results = list(xs)
        for k, column in enumerate(zip(*parts, strict=True)):
            turned = [self.rotate(x, _root(k * i, length)) for i, x in enumerate(column)]
            results[k :: length // factor] = self.transform(turned)
        return results

    def _of_odd_prime(self, xs: list[Number]) -> list[Number]:
        """Results k and -k share their products, as points i and -i do."""
        length = len(xs)
        half = range(1, length // 2 + 1)
        sums = {i: self.add(xs[i], xs[-i]) for i in half}
        differences = {i: self.subtract(xs[i], xs[-i]) for i in half}
        results = [functools.reduce(self.add, sums.values(), xs[0])] * length
        for k in half:
            cosines = [self.scale(sums[i], _root(i * k, length).real) for i in half]
            sines = [self.scale(differences[i], -_root(i * k, length).imag) for i in half]
            even = functools.reduce(self.add, cosines, xs[0])
            odd = self.rotate(functools.reduce(self.add, sines), -1j)
            results[k], results[-k] = self.add(even, odd), self.subtract(even, odd)
        return results
