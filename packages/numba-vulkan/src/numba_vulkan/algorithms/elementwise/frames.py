"""The part of a kernel that follows from its recipe: its parameters, offsets and values."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from numba_vulkan.algorithms.elementwise import rules, terms
from numba_vulkan.algorithms.elementwise.callees import Callee
from numba_vulkan.algorithms.elementwise.forms import Operation
from numba_vulkan.algorithms.elementwise.recipes import ONE, ZERO, Instruction, Recipe
from numba_vulkan.algorithms.elementwise.terms import I32, I64, U32, U64, Term, Value, Writer

ENTRY = "numba_vulkan.fused"


class Frame:
    """A kernel's parameters are the addresses, the numbers, each axis's figures, and `extras`."""

    def __init__(self, recipe: Recipe, extras: Sequence[str]) -> None:
        self.recipe = recipe
        self.index, self._offset = (U64, I64) if recipe.wide else (U32, I32)
        count = sum(3 + len(axis) for axis in recipe.strides) + len(extras) + 1
        types = [terms.POINTER] * recipe.addresses + [ir.IntType(8 * n) for n in recipe.numbers]
        signature = ir.FunctionType(ir.VoidType(), types + [terms.llvm_type(self.index)] * count)
        function = ir.Function(ir.Module(), signature, ENTRY)
        self.b = b = Writer(function.append_basic_block())
        # Variables are declared in the first block, which has to be complete for that.
        b.branch(body := function.append_basic_block())
        b.position_at_end(body)

        self.addresses = function.args[: recipe.addresses]
        self._numbers = function.args[recipe.addresses : len(types)]
        figures = (Term(b, arg, self.index) for arg in function.args[len(types) :])
        self._axes = [[next(figures) for _ in range(3 + len(axis))] for axis in recipe.strides]
        self.extras = {name: next(figures) for name in extras}
        self.thread = b.intrinsic("nv.local_id.x", U32).to(self.index)
        # Groups beyond the device's limit on x continue in rows along y.
        column, row = (b.intrinsic(f"nv.group_id.{axis}", U32).to(self.index) for axis in "xy")
        self.group = row * next(figures) + column

    def finish(self) -> str:
        self.b.ret_void()
        return str(self.b.module)

    def coordinates(self, linear: Term, axes: range) -> dict[int, Term]:
        """Where the element with this position in C order lies, along each of `axes`."""
        found = {}
        for axis in reversed(axes[1:]):
            extent, factor, shift = self._axes[axis][:3]
            if self.recipe.wide:
                above = linear / extent
            else:
                above = ((linear + linear).to(U64) * factor.to(U64) >> 32).to(U32) >> shift
            found[axis], linear = linear - above * extent, above
        return found | {axes[0]: linear}

    def offsets(self, coordinates: dict[int, Term], start: Sequence[Term] = ()) -> list[Term]:
        """For each track, `start` moved by these coordinates."""
        totals = list(start) or [self.b.term(0, self.index)] * len(self.recipe.strides[0])
        for axis, coordinate in coordinates.items():
            for track, known in enumerate(self.recipe.strides[axis]):
                if known != ZERO:
                    stride = self._axes[axis][3 + track]
                    totals[track] += coordinate if known == ONE else coordinate * stride
        return totals

    def address(self, access: Instruction, offsets: Sequence[Term]) -> ir.Value:
        start = self.addresses[access.argument]
        return terms.advanced(self.b, start, offsets[access.track], access.unit)

    def evaluate(self, last: int, offsets: Sequence[Term], values: list[Value]) -> Value:
        """Extend `values` as far as the instruction `last`, and return that one's."""
        for step in self.recipe.instructions[len(values) : last + 1]:
            value: Value
            if step.operation == "load":
                value = terms.read(self.b, self.address(step, offsets), step.dtype, step.align)
            elif step.operation == "index":
                value = offsets[step.track].to(self._offset).to(step.dtype)
            elif step.operation == "number":
                value = self._number(step)
            else:
                value = self.operate(step.operation, [values[i] for i in step.operands], step.dtype)
            values.append(value)
        return values[last]

    def operate(self, operation: Operation, operands: Sequence[Value], dtype: np.dtype) -> Value:
        if isinstance(operation, str):
            return rules.compute(operation, operands, dtype)
        assert isinstance(operation, Callee)
        return operation.call(self.b, operands)

    def _number(self, step: Instruction) -> Term:
        word = Term(self.b, self._numbers[step.argument], U64 if step.dtype.itemsize == 8 else U32)
        return word.to_bits_of(step.dtype)
