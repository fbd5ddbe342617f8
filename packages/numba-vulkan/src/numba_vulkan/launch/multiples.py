"""How a launch's arrays are aligned, which lets the compiler join neighbouring accesses.

A kernel is compiled for the alignment of its first arguments. It says for which arrays that
mattered, and only a change in those has it compiled again.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from numba.core import types

from numba_vulkan.arrays import DeviceArray
from numba_vulkan.arrays.kinds import WIDEST_ACCESS
from numba_vulkan.base.parameters import Parameter
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.launch.arguments import Path, at


def _inner_axis(array: DeviceArray) -> int | None:
    """The axis whose extent gives the distance between rows, if there are rows."""
    if array.ndim < 2:
        return None
    return {"C": array.ndim - 1, "F": 0}.get(getattr(array._kind.type, "layout", "A"))


def row_alignment(array: DeviceArray) -> int:
    """The power of 2, up to 16, that divides the address of each row."""
    axis = _inner_axis(array)
    row = 0 if axis is None else array.shape[axis] * array.dtype.itemsize
    return math.gcd(array.address, row, WIDEST_ACCESS)


def multiples(arrays: Mapping[Path, DeviceArray]) -> Iterator[tuple[Parameter, int]]:
    """What the kernel's parameters are multiples of."""
    for path, array in arrays.items():
        if (bytes_ := row_alignment(array)) > array.dtype.alignment:
            yield Parameter(path, "data"), bytes_
            if (axis := _inner_axis(array)) is not None:
                elements = bytes_ // math.gcd(bytes_, array.dtype.itemsize)
                yield Parameter(path, "shape", axis), elements


def contiguous(
    arrays: Mapping[Path, DeviceArray], argtypes: Sequence[types.Type]
) -> Iterator[Path]:
    """The arrays whose strides follow from their shapes, though their declared types hide it."""
    for path, array in arrays.items():
        layouts = (getattr(each, "layout", "") for each in (array._kind.type, at(argtypes, path)))
        if tuple(layouts) == ("C", "A"):
            yield path


def that_matter(kernel: CompiledKernel, arrays: Mapping[Path, DeviceArray]) -> dict[Path, int]:
    """The `row_alignment` that other arrays must have to be served by `kernel` as well."""
    paths = {kernel.parameters[position].path for position in kernel.shader.alignment_matters}
    return {path: row_alignment(array) for path, array in arrays.items() if path in paths}
