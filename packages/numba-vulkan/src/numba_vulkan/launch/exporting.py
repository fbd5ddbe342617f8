"""`kernel.export`: a kernel as one file, which nv-runtime alone can run."""

from __future__ import annotations

import builtins
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype
from numpy.lib.format import dtype_to_descr

from numba_vulkan.base import faults, printing
from numba_vulkan.base.bfloat import bfloat16, is_bfloat16
from numba_vulkan.base.errors import UnsupportedError, describe, places
from numba_vulkan.kernels.compiled import CompiledKernel
from numba_vulkan.kernels.compiling import compile_kernel
from numba_vulkan.kernels.specialization import DEFAULT_LOCAL_SIZES, Specialization
from numba_vulkan.launch import arguments, grid
from numba_vulkan.launch.export_levels import LEVELS, Level
from nv_compiler import Fault, Field
from nv_compiler.shader import LOCK_BYTES
from nv_runtime.exported import format

if TYPE_CHECKING:
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: The file's name for each value that the launch supplies.
_SUPPLIED = {
    **{f"nv.{name}": (name, 0) for name in ("status", "constants", "fault_base")},
    **{f"nv.{n}.{a}": (n, i) for n in ("groups", "first_group") for i, a in enumerate("xyz")},
    "nv.locks": ("zeros", 0),
}


def export(
    dispatcher: VulkanDispatcher,
    path: str | os.PathLike[str],
    examples: Sequence[Any],
    local_size: int | Sequence[int] | None,
) -> None:
    examples = dispatcher.fold_arguments(examples, {})
    argtypes = dispatcher.launch_types(tuple(map(_exported_type, examples)))
    mode = dispatcher.dialect.mode_for(dispatcher.narrow, True)
    declared = [
        _argument(dispatcher, index, examples[index], argtype, mode.ints)
        for index, argtype in enumerate(argtypes)
    ]
    # A signature may allow any strides, and the file's arrays always arrive contiguous.
    argtypes = tuple(
        t.copy(layout=argument.order) if isinstance(t, types.Array) else t
        for t, argument in zip(argtypes, declared, strict=True)
    )
    given = DEFAULT_LOCAL_SIZES[1] if local_size is None else local_size
    spec = Specialization(
        argtypes=argtypes,
        mode=mode,
        features=LEVELS[0].features,
        local_size=grid.triple(grid.axes("local_size", given, 1)),
        small=True,
        split_grid=True,
    )
    # Wherever the file runs, it gives the same results: a missing float64 is never narrowed.
    exact = type(dispatcher)(dispatcher.py_func, {**dispatcher.targetoptions, "soft_float64": True})
    builds, refusals = [], []
    for level in LEVELS:
        try:
            # The widths before one that is refused are kept.
            for build in _builds(exact, spec, level):
                builds.append(build)
        except UnsupportedError as error:
            refusals.append(error)
    if not builds:
        raise refusals[0]
    name, size = dispatcher.__name__, spec.local_size
    format.write(
        path, format.Contents(name=name, local_size=size, arguments=declared, builds=builds)
    )


def _exported_type(value: Any) -> types.Type:
    argtype = arguments.typeof(value)
    if not isinstance(argtype, types.Array):
        return argtype
    return types.Array(argtype.dtype, argtype.ndim, "F" if argtype.layout == "F" else "C")


def _argument(
    dispatcher: VulkanDispatcher, index: int, example: Any, argtype: types.Type, narrowed: bool
) -> format.Argument:
    name = list(dispatcher._pysig.parameters)[index]
    if isinstance(argtype, types.Array):
        return format.Argument(
            name=name,
            dtype=format.BFLOAT16 if is_bfloat16(example.dtype) else dtype_to_descr(example.dtype),
            ndim=argtype.ndim,
            order="F" if argtype.layout == "F" else "C",
            bounds=(0, 2**31 - 1),
        )
    if argtype == bfloat16:
        raise TypeError(
            f"{arguments.label(dispatcher, (index,))} is a bfloat16, which an exported kernel "
            "takes only in arrays. Pass a float32."
        )
    if not isinstance(argtype, types.Number | types.Boolean):
        raise TypeError(
            f"{arguments.label(dispatcher, (index,))} is a {type(example).__name__}, and an "
            "exported kernel takes only arrays and numbers. Make it a constant of the kernel."
        )
    dtype, bounds = as_dtype(argtype), None
    if dtype.kind in "iu":
        held = np.iinfo(f"{dtype.kind}4" if narrowed and dtype.itemsize == 8 else dtype)
        bounds = int(held.min), int(held.max)
    default = _default_bytes(dispatcher._pysig.parameters[name].default, dtype)
    return format.Argument(name=name, dtype=dtype_to_descr(dtype), bounds=bounds, default=default)


def _default_bytes(default: object, dtype: np.dtype) -> str | None:
    """A default that the exported type cannot hold is left out, and must then be given."""
    if not isinstance(default, int | float | complex | np.number | np.bool_):
        return None
    try:
        with np.errstate(all="ignore"):
            held = np.asarray(default).astype(dtype, casting="same_kind")
    except TypeError:
        return None
    return held.tobytes().hex() if dtype.kind in "fc" or held.item() == default else None


def _builds(
    dispatcher: VulkanDispatcher, spec: Specialization, level: Level
) -> Iterator[format.Build]:
    for width in level.widths:
        features = dataclasses.replace(
            level.features, subgroup_size=width, misreports_subgroups=width == 1
        )
        plain = compile_kernel(dispatcher, dataclasses.replace(spec, features=features))
        if level is LEVELS[0]:  # Merging has been measured on that driver alone.
            dense = dataclasses.replace(plain.specialization, merge=None)
            yield _build(dispatcher, compile_kernel(dispatcher, dense), level, grid.DENSE_THREADS)
        yield _build(dispatcher, plain, level, 0)
        if plain.shader.subgroup_size is None:
            break


def _build(
    dispatcher: VulkanDispatcher, kernel: CompiledKernel, level: Level, least_threads: int
) -> format.Build:
    shader, sources = kernel.shader, {field.source for field in kernel.shader.fields}
    if printing.SYMBOL in sources:
        raise UnsupportedError(
            f"kernel '{kernel.name}' cannot be exported, since it prints.",
            "Take out its calls of print.",
            [dispatcher._definition],
        )
    if shader.dynamic_shared or any(isinstance(s, str) and s not in _SUPPLIED for s in sources):
        raise UnsupportedError(
            f"kernel '{kernel.name}' cannot be exported, since it names a device array, "
            "synchronizes its grid, or has dynamic or very large shared or local arrays.",
            "Pass arrays as arguments, and give shared ones a fixed shape.",
            [dispatcher._definition],
        )
    return format.Build(
        spirv=shader.spirv,
        only_where=level.only_where,
        least_threads=least_threads,
        subgroup_size=shader.subgroup_size,
        groups_per_workgroup=shader.groups_per_workgroup,
        size=shader.size,
        slots=[_slot(kernel, field) for field in shader.fields],
        written=sorted({kernel.parameters[i].path[0] for i in shader.written}),
        constants=shader.constants,
        zeros=LOCK_BYTES if "nv.locks" in sources else 0,
        failures=[_failure(kernel, fault) for fault in shader.faults],
    )


def _slot(kernel: CompiledKernel, field: Field) -> format.Slot:
    if isinstance(field.source, str):
        argument, (part, axis) = None, _SUPPLIED[field.source]
    else:
        parameter = kernel.parameters[field.source]
        argument, part, axis = parameter.path[0], parameter.part, parameter.axis
    return format.Slot(
        part=part, argument=argument, axis=axis, offset=field.offset, format=field.format
    )


def _failure(kernel: CompiledKernel, fault: Fault) -> format.Failure:
    raised = faults.raised_by(fault, kernel.raises)
    # A class of the user's is code, so the file has the built-in one that it derives from.
    kind = next(c for c in raised.exception.__mro__ if getattr(builtins, c.__name__, None) is c)
    stands_for = "" if kind is raised.exception else f"It stands for {raised.exception.__name__}."
    return format.Failure(
        exception=kind.__name__,
        args=list(map(_stored, raised.args)),
        templated=raised.templated,
        note=describe("", places(fault.stack), stands_for),
    )


def _stored(arg: object) -> object:
    if isinstance(arg, faults.DeviceValue):
        return {"format": arg.format}
    plain = arg.item() if isinstance(arg, np.generic) else arg
    return plain if isinstance(plain, int | float | str | None) else repr(plain)
