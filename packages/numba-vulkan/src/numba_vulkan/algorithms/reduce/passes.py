"""How a reduction is laid over the grid, in one pass or several.

The order in which elements are combined follows from the shape and strides that the operand would
have if it were stored. So it is the same whether or not its expression is fused.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from numba_vulkan.algorithms.elementwise import forms
from numba_vulkan.algorithms.elementwise.forms import Form, Operation
from numba_vulkan.algorithms.elementwise.recipes import Draft, Pattern
from numba_vulkan.algorithms.elementwise.routines import Launch, group_size
from numba_vulkan.algorithms.reduce.kernel import BLOCK, SEARCHES, Figures, Fold
from numba_vulkan.arrays import layout
from numba_vulkan.device.devices import Device

#: The threads that fill a large device. A lane takes more elements only once there are these.
ENOUGH_THREADS = 1 << 18
#: The most elements that a lane takes, which also bounds the growth of rounding errors. On an H200,
#: 32 to 128 are equally quick, and 16 takes a sixth longer.
MOST_PER_LANE = 64
#: Where neighbouring items lie side by side, a group takes at least this many.
LEAST_WIDTH = 32
#: A smaller reduction gets the plainest kernel, which is the quickest to compile.
_BLOCKS_FROM = 1 << 16
_UNROLLED_WEIGHT = 64
_POSITIONS = np.dtype(np.int64)


class Reduction(NamedTuple):
    """What is asked for."""

    #: An operation of two numbers, or one of `SEARCHES`.
    how: Operation
    axes: tuple[int, ...]
    #: That of the result. The operand has the dtype in which to compute.
    dtype: np.dtype
    seeded: bool = False
    #: Strictly from left to right, along one axis.
    in_order: bool = False
    #: The result is divided by the number of elements.
    averaged: bool = False


class Pass(NamedTuple):
    """It takes the addresses that it reads, its targets and an echo. The initial value is first."""

    launch: Launch
    #: The bytes of each target.
    sizes: tuple[int, ...]


def result_form(form: Form, reduction: Reduction) -> Form:
    """The axes that are kept stay in the operand's order in memory."""
    kept = [axis for axis in range(len(form.shape)) if axis not in reduction.axes]
    order = [kept.index(axis) for axis in _memory_order(form) if axis in kept]
    shape = layout.pick(form.shape, kept)
    strides = layout.strides_in_order(shape, reduction.dtype.itemsize, order)
    return forms.load(reduction.dtype, shape, strides)


def _memory_order(form: Form) -> list[int]:
    return forms.memory_order(form.shape, [form])


def plan(form: Form, reduction: Reduction, pattern: Pattern, device: Device) -> list[Pass]:
    """`pattern` is that of the initial value's numbers followed by the leaves of `form`."""
    order, searching = _memory_order(form), reduction.how in SEARCHES
    kept = [axis for axis in order if axis not in reduction.axes]
    folded = sorted(reduction.axes) if searching else [a for a in order if a in reduction.axes]
    long = [axis for axis in order if form.shape[axis] > 1]
    by_rows = not long or long[-1] in folded
    blocked = form.size >= _BLOCKS_FROM and not reduction.in_order
    sources, passes, threads = [form], [], group_size(device)
    addresses, numbers = pattern
    while True:
        shape = sources[0].shape
        items, length = (math.prod(layout.pick(shape, axes)) for axes in (kept, folded))
        figures = _figures(items, length, by_rows, threads, blocked, reduction)
        chunks = -(-length // figures.chunk)
        if chunks == 1:
            figures = figures._replace(divisor=form.size // items, echoed=items == 1)
        dtypes = [reduction.dtype] if chunks == 1 else [form.dtype, _POSITIONS][: 1 + searching]

        targets = range(len(addresses), len(addresses) + len(dtypes) + 1)
        draft = Draft(shape, ((*addresses, *targets), numbers))
        initial, roots = draft.add(forms.number(form.dtype)), tuple(map(draft.add, sources))
        outer, inner = draft.walk(kept), draft.walk(folded)
        # A later pass has few elements, but its positions and its divisor count all of them.
        recipe, described = draft.finish([*outer, *inner], form.size)
        light = sources[0].weight <= _UNROLLED_WEIGHT
        fold = Fold(
            recipe,
            len(outer),
            reduction.how,
            initial,
            roots,
            tuple(dtypes),
            "none" if not blocked else "unrolled" if light else "looped",
            reduction.averaged,
            threads,
        )
        launch = Launch(fold, device, figures.tiles * chunks, [*described, *figures])
        passes.append(Pass(launch, tuple(items * chunks * dtype.itemsize for dtype in dtypes)))
        if chunks == 1:
            return passes

        sources = [
            forms.packed(dtype, (items, chunks), "C" if by_rows else "F") for dtype in dtypes
        ]
        addresses, numbers = tuple(range(len(dtypes))), numbers[: 1 + (form.dtype.kind == "c")]
        kept, folded = [0], [1]


def _power_above(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _figures(
    items: int, length: int, by_rows: bool, threads: int, blocked: bool, asked: Reduction
) -> Figures:
    each = min(max(_power_above(-(-items * length // ENOUGH_THREADS)), BLOCK), MOST_PER_LANE)
    # What one group can take in a single step is over soonest that way.
    wanted = _power_above(length if items * length <= threads else -(-length // each))
    if asked.in_order:
        lanes = 1
    elif by_rows:
        # Lanes read side by side, so a row needs enough of them to fill a line of the cache.
        lanes = min(max(wanted, min(_power_above(-(-length // BLOCK)), LEAST_WIDTH)), threads)
    else:
        lanes = min(wanted, threads // min(_power_above(items), LEAST_WIDTH))
    width = threads // lanes
    # A second pass costs more than a few further turns of the loop.
    most = MOST_PER_LANE if blocked else MOST_PER_LANE // 2
    chunk = length if asked.in_order or length <= lanes * most else lanes * each
    chunks = -(-length // chunk)
    return Figures(
        items=items,
        length=length,
        chunk=chunk,
        tiles=-(-items // width),
        lanes=lanes,
        width=width,
        lane_shift=0 if by_rows else width.bit_length() - 1,
        item_shift=lanes.bit_length() - 1 if by_rows else 0,
        item_step=chunks if by_rows else 1,
        chunk_step=1 if by_rows else items,
        seeded=asked.seeded and chunks == 1,
    )
