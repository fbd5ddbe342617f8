"""Kernels that call a function once at each point of a broadcast shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing import Signature

from numba_vulkan.arrays import DeviceArray
from numba_vulkan.base.modes import Mode
from numba_vulkan.base.records import element_type
from numba_vulkan.frontend.intrinsics.declaring import intrinsic
from numba_vulkan.frontend.intrinsics.grid import global_id
from numba_vulkan.launch.dispatcher import VulkanDispatcher

if TYPE_CHECKING:
    from numba_vulkan.device.streams import StreamLike
    from numba_vulkan.frontend.target.builder import KernelBuilder
    from numba_vulkan.frontend.target.typing import TypingContext
    from numba_vulkan.frontend.translation.context import TargetContext
    from nv_compiler import Features


class LoopDispatcher(VulkanDispatcher):
    """Ufuncs promise their dtypes, so by default it narrows nothing."""

    def __init__(
        self, py_func: Callable[..., Any], targetoptions: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(py_func, {"soft_float64": True, **(targetoptions or {})})

    def kernel_mode(self, features: Features) -> Mode:
        if self.narrow is not None:
            return super().kernel_mode(features)
        return Mode(floats=not (features.float64 or self.soft_float64))


@functools.cache
def converter(dtype: np.dtype, widen: bool = False) -> Any:
    """An intrinsic that converts its argument to `dtype`. With `widen`, float16 goes on to 32."""
    first = element_type(dtype)
    wanted = types.float32 if widen and first == types.float16 else first

    def lower(
        context: TargetContext,
        builder: KernelBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> Any:
        value = context.cast(builder, args[0], signature.args[0], first)
        return context.cast(builder, value, first, wanted)

    @intrinsic
    def convert(typing_context: TypingContext, value: Any) -> Any:
        return wanted(types.unliteral(value)), lower

    return convert


def start(kernel: Any, threads: int, arguments: Sequence[Any], stream: StreamLike) -> None:
    """Launch `threads` threads on the device of the last argument."""
    device = arguments[-1].device
    group = min(256, device.features.max_invocations)
    kernel[-(-threads // group), group, stream or device.default_stream](*arguments)


class Loop:
    """Applies `function`, which a kernel can call, to operands that have been broadcast.

    The inputs' elements are converted to `dtypes`, if those are given. The function returns
    `returns` values, which are stored in the outputs; if it returns none, it takes views of the
    outputs as its last arguments.
    """

    def __init__(self, function: Any, dtypes: Sequence[np.dtype], returns: int) -> None:
        self.function, self.dtypes, self.returns = function, tuple(dtypes), returns
        self._kernels: dict[tuple[Any, ...], Any] = {}

    def run(
        self,
        shape: tuple[int, ...],
        inputs: Sequence[Any],
        outputs: Sequence[DeviceArray],
        stream: StreamLike,
        mask: DeviceArray | None = None,
    ) -> None:
        """Each array's first axes have `shape`; the function sees the others."""
        if size := math.prod(shape):
            operands = [*([] if mask is None else [mask]), *inputs, *outputs]
            ndim, operands = _merge_axes(shape, operands)
            key = (ndim, tuple(isinstance(x, DeviceArray) for x in operands), mask is not None)
            if key not in self._kernels:
                self._kernels.setdefault(key, kernel_around(self.function, self._write(*key)))
            start(self._kernels[key], size, operands, stream)

    def _write(self, ndim: int, are_arrays: tuple[bool, ...], masked: bool) -> Any:
        """The kernel as a Python function. Numba needs each arity spelled out."""
        names = [f"x{i}" for i in range(len(are_arrays))]
        index = ", ".join(f"i{axis}" for axis in range(ndim))
        values = [f"{x}[{index}]" if array else x for x, array in zip(names, are_arrays)]  # noqa: B905
        scope = {"__name__": __name__, "function": self.function, "global_id": global_id}
        condition = values.pop(0) if masked else "True"
        for i, dtype in enumerate(self.dtypes):
            if dtype.kind == "M":  # Numba cannot cast dates, but its functions take any units.
                continue
            # Like NumPy, evaluate its functions of float16 in float32.
            scope[f"convert{i}"] = converter(dtype, widen=not is_compiled(self.function))
            values[i] = f"convert{i}({values[i]})"
        split = len(values) - self.returns
        targets = ", ".join(values[split:]) or "_"
        shape = f"{names[-1]}.shape"
        lines = [
            f"def kernel({', '.join(names)}):",
            "    i0 = global_id(0)",
            *(f"    i0, i{axis} = divmod(i0, {shape}[{axis}])" for axis in range(ndim - 1, 0, -1)),
            f"    if i0 < {shape}[0] and {condition}:",
            f"        {targets} = function({', '.join(values[:split])})",
        ]
        exec(compile("\n".join(lines), "<ufunc loop>", "exec"), scope)
        kernel: Any = scope["kernel"]
        kernel.__name__ = kernel.__qualname__ = getattr(self.function, "__name__", "ufunc")
        return kernel


def is_compiled(function: Any) -> bool:
    return isinstance(function, VulkanDispatcher)


def kernel_around(function: Any, kernel: Any) -> Any:
    """A dispatcher for `kernel`, with the class and options of the `function` that it calls."""
    if not is_compiled(function):
        return LoopDispatcher(kernel)
    return type(function)(kernel, function.targetoptions)


def _merge_axes(shape: tuple[int, ...], operands: Sequence[Any]) -> tuple[int, list[Any]]:
    """Walk the operands in the last one's memory order, by as few axes as their strides allow."""
    arrays = [x for x in operands if isinstance(x, DeviceArray)]
    extents: list[int] = []
    steps: list[list[int]] = []
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(arrays[-1].strides[axis])):
        step = [array.strides[axis] for array in arrays]
        if shape[axis] == 1:
            continue
        if steps and steps[-1] == [stride * shape[axis] for stride in step]:
            extents[-1], steps[-1] = extents[-1] * shape[axis], step
        else:
            extents.append(shape[axis])
            steps.append(step)
    if not extents:
        extents, steps = [1], [[array.dtype.itemsize for array in arrays]]
    views = (
        array._view((*extents, *array.shape[len(shape) :]), (*own, *array.strides[len(shape) :]))
        for array, own in zip(arrays, zip(*steps, strict=True), strict=True)
    )
    return len(extents), [next(views) if isinstance(x, DeviceArray) else x for x in operands]


def broadcast(array: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    """A view of `array` that repeats it to fill `shape`."""
    own = (0 if n == 1 else step for n, step in zip(array.shape, array.strides, strict=True))
    strides = (*(0 for _ in shape), *own)[array.ndim :]
    return array if array.shape == shape else array._view(shape, strides)


def apart_from(outputs: Sequence[DeviceArray], array: DeviceArray, in_place: bool) -> DeviceArray:
    """`array`, or a copy of it if writing the outputs could change what is still to be read.

    With `in_place`, an output may be the very same view.
    """

    def layout(view: DeviceArray) -> tuple[Any, ...]:
        return view.address, view.shape, view.strides, view.dtype.itemsize

    shared = [out for out in outputs if array.overlaps(out)]
    harmless = all(in_place and layout(out) == layout(array) for out in shared)
    return array if harmless else array.copy()
