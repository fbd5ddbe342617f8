"""What a kernel for some forms depends on, apart from what it takes as arguments.

Shapes and strides are arguments, so one kernel serves arrays of every size. A *track* is the
strides, counted in elements, that some of the arrays share: each track's offset is worked out once.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from numba_vulkan.algorithms.elementwise import forms
from numba_vulkan.algorithms.elementwise.forms import Form, Operation
from numba_vulkan.arrays import layout
from numba_vulkan.arrays.layout import Shape

#: From here on, indices take 64 bits. The margin is for the threads that a grid has in excess.
WIDE_FROM = 2**31 - 2**26
#: What a kernel knows of a stride.
ZERO, ONE, ANY = range(3)


class Instruction(NamedTuple):
    operation: Operation
    dtype: np.dtype
    #: Earlier instructions.
    operands: tuple[int, ...] = ()
    #: For a leaf: its place among the addresses, or among the numbers.
    argument: int = 0
    track: int = 0
    #: The bytes that one step of the track stands for, and what each address is a multiple of.
    unit: int = 0
    align: int = 0


class Recipe(NamedTuple):
    instructions: tuple[Instruction, ...]
    #: For each axis, for each track: `ZERO`, `ONE` or `ANY`.
    strides: tuple[tuple[int, ...], ...]
    addresses: int
    #: The bytes of each number.
    numbers: tuple[int, ...]
    wide: bool


#: For each address, and for each number, the position of the first that is the same.
Pattern = tuple[tuple[int, ...], tuple[int, ...]]
#: An axis as a kernel walks it: its extent, and then each track's stride.
Axis = tuple[int, ...]


class Draft:
    """Collects the forms that one kernel computes over `shape`. Equal parts are computed once."""

    def __init__(self, shape: Shape, pattern: Pattern) -> None:
        self._shape, (self._same_address, self._same_number) = shape, pattern
        self._instructions: dict[Instruction, int] = {}
        self._tracks: dict[Shape, int] = {}
        self._addresses = iter(self._same_address)
        self._numbers: list[int] = []

    def add(self, form: Form) -> int:
        """The position of the instruction that gives `form`. Leaves come in the order of adding."""
        operation, dtype = form.operation, form.dtype
        if operation == "load":
            instruction = self.access(form)
        elif operation == "index":
            track = self._track(forms.spread_over(self._shape, form.shape, form.steps))
            instruction = Instruction(operation, dtype, track=track)
        elif operation == "number":
            instruction = Instruction(operation, dtype, (), self._same_number[len(self._numbers)])
            self._numbers.append(max(form.itemsize, 4))
        elif operation == "cast" and form.operands[0].dtype == dtype:
            return self.add(form.operands[0])
        else:
            instruction = Instruction(operation, dtype, tuple(map(self.add, form.operands)))
        return self._instructions.setdefault(instruction, len(self._instructions))

    def access(self, load: Form) -> Instruction:
        """How to reach the memory that the next address points to."""
        strides = forms.spread_over(self._shape, load.shape, load.strides)
        unit = math.gcd(load.itemsize, *strides)
        track = self._track(tuple([stride // unit for stride in strides]))
        align = math.gcd(unit, load.dtype.alignment) if load.aligned else 1
        return Instruction("load", load.dtype, (), next(self._addresses), track, unit, align)

    def _track(self, strides: Shape) -> int:
        return self._tracks.setdefault(strides, len(self._tracks))

    def walk(self, axes: Sequence[int]) -> list[Axis]:
        """The fewest axes, and at least one, that visit the elements as these do."""
        if len(axes) == 1 and (extent := self._shape[axes[0]]) > 1:
            return [(extent, *[track[axes[0]] for track in self._tracks])]
        tracks = [layout.pick(track, axes) for track in self._tracks]
        return layout.merged(layout.pick(self._shape, axes), *tracks) or [(1,) * (1 + len(tracks))]

    def finish(self, axes: Sequence[Axis], count: int) -> tuple[Recipe, list[int]]:
        """The recipe, and the arguments that describe `axes` to its kernel.

        Its indices can number `count` elements, which is at least those of the shape.
        """
        wide = count >= WIDE_FROM
        for track in self._tracks:
            wide |= sum(map(operator.mul, map(abs, track), self._shape)) >= WIDE_FROM
        strides = tuple([tuple([s if 0 <= s <= ONE else ANY for s in a[1:]]) for a in axes])
        recipe = Recipe(
            tuple(self._instructions),
            strides,
            len(self._same_address),
            tuple(self._numbers),
            wide,
        )
        return recipe, described(axes)


def described(axes: Sequence[Axis]) -> list[int]:
    """The arguments that tell a kernel of its axes."""
    figures: list[int] = []
    for axis in axes:
        figures += (axis[0], *_inverse(axis[0]), *axis[1:])
    return figures


def _inverse(divisor: int) -> tuple[int, int]:
    """A factor and a shift: below 2**31, ``n // divisor`` is ``2 * n * factor >> 32 >> shift``."""
    shift = (divisor - 1).bit_length()
    return -(-(1 << 31 + shift) // divisor), shift
