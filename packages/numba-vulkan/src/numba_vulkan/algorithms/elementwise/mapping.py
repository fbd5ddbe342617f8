"""The kernel that computes an expression at each element of a target."""

from __future__ import annotations

import contextlib
import math
from typing import NamedTuple

from numba_vulkan.algorithms.elementwise import terms
from numba_vulkan.algorithms.elementwise.forms import Form, Operation
from numba_vulkan.algorithms.elementwise.frames import Frame
from numba_vulkan.algorithms.elementwise.recipes import Axis, Draft, Instruction, Pattern, Recipe
from numba_vulkan.algorithms.elementwise.routines import Launch, group_size
from numba_vulkan.algorithms.elementwise.terms import Value
from numba_vulkan.arrays import layout
from numba_vulkan.device.devices import Device

#: From this many elements on, the device is kept waiting by memory and not by the launch.
LARGE = 1 << 20
#: Where an operand is transposed, a group covers a tile of this width in place of part of a row.
#: On an H200, ``a + b.T`` takes 1.2 times as long as ``a + b``; with 8 or 32, 1.3 times or more.
TILE_WIDTH = 16
_TILED_FROM = 1 << 16
#: A heavier expression is bound by its arithmetic.
_LIGHT = 100


class Map(NamedTuple):
    recipe: Recipe
    target: Instruction
    value: int
    #: The instruction that says whether to compute and store an element, if there is one.
    mask: int | None
    #: The width of a tile, or 0.
    tile: int
    threads: int
    merge: int

    def operations(self) -> list[Operation]:
        return [step.operation for step in self.recipe.instructions]

    def write(self) -> str:
        frame = Frame(self.recipe, ("count", "width", "height"))
        b, extras, axes = frame.b, frame.extras, range(len(self.recipe.strides))
        with contextlib.ExitStack() as guards:
            linear = frame.group if self.tile else frame.group * self.threads + frame.thread
            guards.enter_context(b.when(linear < extras["count"]))
            at = frame.coordinates(linear, axes)
            if self.tile:
                x, y = axes[-2:]
                at[x] = at[x] * self.tile + frame.thread % self.tile
                at[y] = at[y] * (self.threads // self.tile) + frame.thread / self.tile
                guards.enter_context(b.when((at[x] < extras["width"]) & (at[y] < extras["height"])))
            offsets = frame.offsets(at)
            values: list[Value] = []
            if self.mask is not None:
                (wanted,) = terms.parts(frame.evaluate(self.mask, offsets, values))
                guards.enter_context(b.when(wanted))
            value = frame.evaluate(self.value, offsets, values)
            terms.write(b, frame.address(self.target, offsets), value, self.target.align)
        return frame.finish()


def plan(form: Form, target: Form, pattern: Pattern, device: Device) -> Launch:
    """The target's address comes after those of `form`, which may be "masked"(mask, value)."""
    draft, threads = Draft(target.shape, pattern), group_size(device)
    *mask, value = map(draft.add, form.operands if form.operation == "masked" else (form,))
    access = draft.access(target)
    # Neighbouring threads write neighbouring elements.
    axes = draft.walk(layout.by_stride(target))
    count, width, height, tile = target.size, 0, 0, 0
    groups = -(-count // threads)
    if count >= _TILED_FROM and (across := _transposed_axis(axes)) is not None:
        tile = TILE_WIDTH
        (width, *along), (height, *down) = axes.pop(), axes.pop(across)
        axes += [(-(-width // tile), *along), (-(-height // (threads // tile)), *down)]
        count = groups = math.prod(axis[0] for axis in axes)
    merge = 1 if target.size < LARGE or device.raw.features.is_cpu else _merged(form, target)
    recipe, figures = draft.finish(axes, target.size)
    design = Map(recipe, access, value, mask[0] if mask else None, tile, threads, merge)
    return Launch(design, device, groups, [*figures, count, width, height])


def _merged(form: Form, target: Form) -> int:
    """How many elements one invocation takes, to have enough bytes in flight.

    On an H200, float32 sums reach 75% of their best speed with 1, 97% with 2 and all of it with 4.
    """
    if form.weight > _LIGHT:
        return 2 if form.weight <= 2 * _LIGHT else 1
    sizes = [each.itemsize for each in (*form.loads, target)]
    return min(max(16 // min(sizes), 2), 8 if max(sizes) <= 4 else 4)


def _transposed_axis(axes: list[Axis]) -> int | None:
    """An axis along which some operand is contiguous, while the target is along the last."""
    if axes[-1][0] < TILE_WIDTH:
        return None
    for position, (extent, *strides) in enumerate(axes[:-1]):
        pairs = zip(strides, axes[-1][1:], strict=True)
        if extent >= TILE_WIDTH and any(abs(own) == 1 < abs(last) for own, last in pairs):
            return position
    return None
